"""The chip's rule for each op. A new primitive gets its rule in one of these modules, and a place in its `RULES`."""

from . import access, compute, control, hints, indexing, ranks, scalars, sorts, tensor_views, tile_views, updates

RULES = [
    rule
    for module in (access, compute, control, hints, indexing, ranks, scalars, sorts, tensor_views, tile_views, updates)
    for rule in module.RULES
]
