"""`pl.split` and `pl.split_aiv` halve a kernel's vector work along one axis, which its ops must then leave alone."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding
from pypto.language import SplitMode
from pypto.ops import control
from pypto_core import Op, Value

from ..problems import Problem, refused
from .alignment import misaligned
from .kernels import Kernel
from .uses import COLUMN_REDUCTIONS, CUBE_OPS, ROW_REDUCTIONS, VECTOR_OPS

_AXES = {SplitMode.UP_DOWN: 0, SplitMode.LEFT_RIGHT: 1}
_REDUCTIONS = (COLUMN_REDUCTIONS.split(), ROW_REDUCTIONS.split())
"""By the axis that they reduce."""
_CHANGE_THE_SPLIT = ("aiv_shard", "aic_gather", "reshape")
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
        elif axis is not None and _transposes(op, axis):
            yield refused("a transpose in a region that is split", "use mode NONE for it").at(op.span)
        elif op in own and op not in inside and op.name in VECTOR_OPS and op.result.is_tile:
            fix = "put it under `for _ in pl.split_aiv(2, mode=pl.SplitMode.NONE):`"
            yield refused("vector work outside the pl.split_aiv regions of a kernel", fix).at(op.span)
        elif problem := _unnamed_crossing(op, is_inside=op in inside):
            yield problem.at(op.span)


def _unnamed_crossing(op: Op, *, is_inside: bool) -> Problem | None:
    """For an op in a kernel that has regions."""
    makers = {_maker(value) for value in op.operands if value.is_tile}
    if is_inside and op.name in VECTOR_OPS and makers & CUBE_OPS:
        return refused("a product that enters a pl.split_aiv region as it is", "take it with pl.aiv_shard(product)")
    if op.name in CUBE_OPS and makers & VECTOR_OPS:
        return refused("a tile that leaves its pl.split_aiv region as it is", "hand it over there: pl.aic_gather(tile)")
    return None


def _maker(value: Value) -> str:
    """The name of the op that computes a value, within its region if it comes out of one."""
    op = value.producer
    if op and op.definition is control.split_aiv:
        yielded = op.regions[0].results[op.results.index(value)]
        return _maker(yielded) if isinstance(yielded, Value) else ""
    return op.name if op else ""


def narrow_halves(kernel: Kernel) -> Iterator[Finding]:
    """A tile that is aligned as a whole need not be so once it is halved."""
    for region in kernel.ops:
        if region.definition is not control.split_aiv or region["mode"] not in _AXES:
            continue
        ops, axis = list(region.regions[0].walk()), _AXES[region["mode"]]
        if any(op.name.endswith(_CHANGE_THE_SPLIT) for op in ops):
            continue
        for op in ops:
            if op.name in ("load", *VECTOR_OPS) and "cmp" not in op.name and len(op.result.shape) == 2:
                whole, dtype = op.result.shape, op.result.dtype
                half = tuple(-(-extent // 2) if n == axis else extent for n, extent in enumerate(whole))
                if not misaligned(whole, dtype) and (problem := misaligned(half, dtype)):
                    yield problem.at(op.span, (region.span, f"each lane has half of {list(whole)} here"))
                    break


def _transposes(op: Op, axis: int) -> bool:
    return op.name == "transpose" and len(op["input"].shape) == 2 and op["input"].shape[axis] != 1


def _problem(op: Op, axis: int, is_reshaped: bool) -> Problem | None:
    """After a reshape, upstream may follow the split to the other axis."""
    if _transposes(op, axis):
        return refused("a transpose in a split kernel", "leave the split out, or transpose in another kernel")
    if op.name in _REDUCTIONS[axis] and not is_reshaped:
        return refused(f"pl.{op.name} along the axis that the kernel is split on", _FIX)
    if op.name in ("arange", "random", "tile.random") and len(op.result.shape) == 2 and op.result.shape[axis] != 1:
        return refused(f"pl.{op.name} along the axis that the kernel is split on", _FIX)
    return None
