"""`pl.split` halves the vector work of a mixed kernel along one axis, which its ops must then leave alone."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding
from pypto.language import SplitMode
from pypto.ops import control
from pypto_core import Op

from ..problems import Problem, refused
from .kernels import Kernel
from .uses import COLUMN_REDUCTIONS, CUBE_OPS, ROW_REDUCTIONS, VECTOR_OPS

_AXES = {SplitMode.UP_DOWN: 0, SplitMode.LEFT_RIGHT: 1}
_REDUCTIONS = (COLUMN_REDUCTIONS.split(), ROW_REDUCTIONS.split())
"""By the axis that they reduce."""
_FIX = "split the other axis, or leave the split out"


def unsplittable(kernel: Kernel) -> Iterator[Finding]:
    mode = kernel.function.attributes.get("split") if kernel.function else kernel.launch["split"]
    if mode not in _AXES or kernel.is_written_by_core:
        return
    note = (kernel.launch.span, f"the kernel is split {mode.name}")
    if regions := [op for op in kernel.ops if op.definition is control.split_aiv]:
        yield refused("pl.split_aiv in a kernel that has pl.split", "keep one of them").at(regions[0].span, note)
    elif kernel.uses_cube:
        is_reshaped = any(op.name == "reshape" for op in kernel.ops)
        for op in kernel.ops:
            if problem := _problem(op, _AXES[mode], is_reshaped):
                yield problem.at(op.span, note)


def misplaced(kernel: Kernel) -> Iterator[Finding]:
    """In a kernel that has a `split_aiv` region, the regions hold all the vector work, and nothing of the cube's."""
    regions = [op for op in kernel.ops if op.definition is control.split_aiv]
    inside = {op: region for region in regions for op in region.regions[0].walk()}
    # A helper's ops stand wherever it is called.
    own = set(kernel.block.walk())
    for op in kernel.ops if regions else ():
        axis = _AXES.get(inside[op]["mode"]) if op in inside else None
        if op in inside and op.name in CUBE_OPS:
            yield refused("a matmul in a pl.split_aiv region", "move it out, and use pl.aiv_shard").at(op.span)
        elif axis is not None and op.name in _REDUCTIONS[axis]:
            yield refused(f"pl.{op.name} along the axis that its region is split on", _FIX).at(op.span)
        elif op in own and op not in inside and op.name in VECTOR_OPS and op.result.is_tile:
            fix = "put it under `for _ in pl.split_aiv(2, mode=pl.SplitMode.NONE):`"
            yield refused("vector work outside the pl.split_aiv regions of a kernel", fix).at(op.span)


def _problem(op: Op, axis: int, is_reshaped: bool) -> Problem | None:
    """After a reshape, upstream may follow the split to the other axis."""
    if op.name == "transpose" and len(op["input"].shape) == 2 and op["input"].shape[axis] != 1:
        return refused("a transpose in a split kernel", "leave the split out, or transpose in another kernel")
    if op.name in _REDUCTIONS[axis] and not is_reshaped:
        return refused(f"pl.{op.name} along the axis that the kernel is split on", _FIX)
    if op.name in ("arange", "random", "tile.random") and len(op.result.shape) == 2 and op.result.shape[axis] != 1:
        return refused(f"pl.{op.name} along the axis that the kernel is split on", _FIX)
    return None
