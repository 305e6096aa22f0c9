"""Parts of the primitives' NumPy forms that a backend can share, so that it gives their numbers and their errors."""

from .primitives.access import places
from .primitives.arithmetic import cast_number, evaluate, number_of, works_in_floats, wrap
from .primitives.bounds import OFF_AXIS, check_place, clip, corner, outside, warn_clipped
from .primitives.compute import ON_FLOATS, ON_INTEGERS, element
from .primitives.tiles import padded, tile_type
from .primitives.views import not_a_view
from .rounding import ROUND_MODES, convert

__all__ = [
    "OFF_AXIS",
    "ON_FLOATS",
    "ON_INTEGERS",
    "ROUND_MODES",
    "cast_number",
    "check_place",
    "clip",
    "convert",
    "corner",
    "element",
    "evaluate",
    "not_a_view",
    "number_of",
    "outside",
    "padded",
    "places",
    "tile_type",
    "warn_clipped",
    "works_in_floats",
    "wrap",
]
