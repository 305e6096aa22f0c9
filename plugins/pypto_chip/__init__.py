"""Fits kernels to a chip: memory spaces, matmul tiling, the cube/vector split, buffering and addresses."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from pypto.ops import properties as p
from pypto_core import OpDef, Pass, Property, Stage, hookimpl
from pypto_machine import KERNELS_PLANNED

from . import sorting

PYPTO_API_VERSION = 1

_SORTS_SELECTED = "sorts-selected"


def _late(module: str, name: str) -> Callable[..., Any]:
    return lambda *args: getattr(importlib.import_module(f"{__name__}.{module}"), name)(*args)


@hookimpl
def pypto_ops() -> list[OpDef[..., Any]]:
    return sorting.OPS


@hookimpl
def pypto_passes() -> list[Pass | Property]:
    return [
        Pass(
            "SelectSorts",
            sorting.run,
            Stage.TILE,
            "Keep sorts and merges as the chip's own instructions",
            provides=(_SORTS_SELECTED,),
            before=(p.PRIMITIVE,),
        ),
        Property(_SORTS_SELECTED, sorting.verify),
        Pass(
            "PlanKernels",
            _late("launches", "run"),
            Stage.OPTIMIZE,
            "Lower kernels to the chip's instructions, plan their memory, and allocate their workspaces",
            requires=(_SORTS_SELECTED, p.OUTLINED, p.PRIMITIVE, p.SIMPLIFIED, p.SELF_CONTAINED),
            provides=(KERNELS_PLANNED,),
            before=(p.GRAPH_BOUNDARY, p.SCOPES_PLACED, p.DIRECTIONS),
        ),
        Property(KERNELS_PLANNED, _late("launches", "verify")),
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
