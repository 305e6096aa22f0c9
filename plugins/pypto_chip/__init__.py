"""Makes machine code for a chip: instructions, addresses, the split between cube and vector cores, and flags."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from pypto.ops import properties as p
from pypto_core import OpDef, Pass, Property, Rule, Stage, hookimpl
from pypto_machine import ADDRESSES_PLANNED, CORES_SPLIT, FLAGS_PLACED, KERNELS_PLANNED
from pypto_machine.contexts import context_of

from . import sorting

PYPTO_API_VERSION = 1

_SORTS_SELECTED = "sorts-selected"


def _late(module: str, name: str) -> Callable[..., Any]:
    return lambda *args: getattr(importlib.import_module(f"{__name__}.{module}"), name)(*args)


@hookimpl
def pypto_ops() -> list[OpDef[..., Any]]:
    return [*sorting.OPS, context_of]


@hookimpl
def pypto_rules(backend: str) -> Sequence[Rule]:
    if backend != "ascend":
        return ()
    from .rules import RULES

    return RULES


@hookimpl
def pypto_passes() -> list[Pass | Property]:
    return [
        Pass(
            "SelectSorts",
            sorting.run,
            Stage.TILE,
            "Keep sorts, merges and lookups of rows as the chip's own instructions",
            provides=(_SORTS_SELECTED,),
            before=(p.PRIMITIVE,),
        ),
        Property(_SORTS_SELECTED, sorting.verify),
        Pass(
            "PlanKernels",
            _late("launches", "run"),
            Stage.OPTIMIZE,
            "Select instructions whose buffers fit the chip, and allocate the kernels' workspaces",
            requires=(_SORTS_SELECTED, p.OUTLINED, p.PRIMITIVE, p.SIMPLIFIED, p.SELF_CONTAINED),
            provides=(KERNELS_PLANNED,),
            invalidates=(ADDRESSES_PLANNED, CORES_SPLIT, FLAGS_PLACED),
            before=(p.GRAPH_BOUNDARY, p.SCOPES_PLACED, p.DIRECTIONS),
        ),
        Property(KERNELS_PLANNED, _late("machine_passes", "verify_kernels")),
        Pass(
            "PlanMemory",
            _late("machine_passes", "plan_memory"),
            Stage.TARGET,
            "Give pipelined loops their sets of buffers, and each buffer an address",
            requires=(KERNELS_PLANNED,),
            provides=(ADDRESSES_PLANNED,),
        ),
        Property(ADDRESSES_PLANNED, _late("machine_passes", "verify_addresses")),
        Pass(
            "SplitCores",
            _late("machine_passes", "split_cores"),
            Stage.TARGET,
            "Split machine code between the cube and the vector lanes",
            requires=(ADDRESSES_PLANNED,),
            provides=(CORES_SPLIT,),
        ),
        Property(CORES_SPLIT, _late("machine_passes", "verify_cores")),
        Pass(
            "PlaceFlags",
            _late("machine_passes", "place_flags"),
            Stage.TARGET,
            "Order the pipes of each core with flags",
            requires=(CORES_SPLIT,),
            provides=(FLAGS_PLACED,),
        ),
        Property(FLAGS_PLACED, _late("machine_passes", "verify_flags")),
        Pass(
            "MeasureMemory",
            _late("measure", "run"),
            Stage.TARGET,
            "Work out how much of each on-chip buffer a kernel needs",
            requires=(p.OUTLINED, p.PRIMITIVE, p.SIMPLIFIED, p.SELF_CONTAINED),
            provides=(p.MEMORY_MEASURED,),
        ),
        Property(p.MEMORY_MEASURED, _late("measure", "verify")),
    ]
