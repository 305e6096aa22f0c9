"""The standard passes. Backends and runtimes ask for the properties, and the pipeline is planned from that."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from pypto.ops import properties as p
from pypto.ops.casts import SATURATE_CASTS
from pypto_core import Option, Pass, Property, Stage, hookimpl

PYPTO_API_VERSION = 1

_COPIES_PLACED = "copies-placed"
_GROUPS_MERGED = "groups-merged"
_LANES_LOWERED = "lanes-lowered"


def _late(module: str, name: str) -> Callable[..., Any]:
    """A function that is imported when it is first called: a run from the disk cache needs no pass."""
    return lambda *args: getattr(importlib.import_module(f"{__name__}.{module}"), name)(*args)


def _define(name: str, module: str, stage: Stage, provides: str, summary: str, **order: Any) -> list[Pass | Property]:
    step = Pass(name, _late(module, "run"), stage, summary, provides=(provides,), **order)
    return [step, Property(provides, _late(module, "verify"))]


@hookimpl
def pypto_options() -> list[Option[bool]]:
    return [SATURATE_CASTS]


@hookimpl
def pypto_passes() -> list[Pass | Property]:
    return [
        *_define("InlineFunctions", "inline", Stage.NORMALIZE, p.INLINED, "Splice helpers into their callers"),
        *_define(
            "CheckScopes",
            "check_scopes",
            Stage.NORMALIZE,
            p.SCOPES_CHECKED,
            "Check where scopes stand and how they nest",
            requires=(p.INLINED,),
        ),
        *_define(
            "PlaceCopies",
            "copies",
            Stage.OUTLINE,
            _COPIES_PLACED,
            "Redirect the producer of an orchestration assemble, or make the copy a task",
            requires=(p.INLINED,),
        ),
        *_define(
            "OutlineKernels",
            "outline",
            Stage.OUTLINE,
            p.OUTLINED,
            "Turn pl.at and pl.spmd blocks into kernels, and infer their directions",
            requires=(p.SCOPES_CHECKED, _COPIES_PLACED),
        ),
        *_define(
            "MergeGroups",
            "groups",
            Stage.OUTLINE,
            _GROUPS_MERGED,
            "Make the kernels of a Group the members of one kernel, and connect their pipes",
            requires=(p.OUTLINED,),
        ),
        *_define(
            "LowerPredicates",
            "predicates",
            Stage.OUTLINE,
            p.SELF_CONTAINED,
            "Move each launch's predicate into its kernel",
            requires=(_GROUPS_MERGED,),
        ),
        *_define(
            "LowerLanes",
            "lanes",
            Stage.TILE,
            _LANES_LOWERED,
            "Run both lanes of each split_aiv region on one strand",
            requires=(p.OUTLINED,),
        ),
        *_define(
            "ExpandComposites",
            "expand",
            Stage.TILE,
            p.PRIMITIVE,
            "Expand the ops that the backend does not take whole, and make valid boxes explicit",
            requires=(_LANES_LOWERED,),
            invalidates=(p.SIMPLIFIED,),
        ),
        *_define(
            "Simplify",
            "simplify",
            Stage.OPTIMIZE,
            p.SIMPLIFIED,
            "Fold constants, share equal scalars and drop dead ops",
            requires=(p.PRIMITIVE,),
        ),
        *_define(
            "LegalizeGraphBoundary",
            "graph_boundary",
            Stage.OPTIMIZE,
            p.GRAPH_BOUNDARY,
            "Move what varies between calls of a Graph function to its call sites",
            requires=(p.SIMPLIFIED,),
            before=(p.SCOPES_PLACED, p.DIRECTIONS),
        ),
        *_define(
            "PlaceScopes",
            "place_scopes",
            Stage.OPTIMIZE,
            p.SCOPES_PLACED,
            "Put AUTO scopes around function, loop and branch bodies",
            requires=(p.SIMPLIFIED,),
        ),
        *_define(
            "DeriveDirections",
            "directions",
            Stage.OPTIMIZE,
            p.DIRECTIONS,
            "Decide how each task argument takes part in the chip's edges",
            requires=(p.SIMPLIFIED,),
        ),
    ]
