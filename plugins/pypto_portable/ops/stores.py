"""Tiles and single numbers reach a tensor by different paths, which nothing orders within one kernel."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding
from pypto.ops import control, primitives
from pypto.ops.chips import BLOCK_BYTES
from pypto_core import Aliases, Block, Op, Operand, Program, Value

from ..problems import refused
from .kernels import Kernel

_TARGETS = {"store": "output_tensor", "assemble": "target", "op.assign": "target", "write": "dst"}


def mixed(kernel: Kernel) -> Iterator[Finding]:
    if kernel.is_written_by_core:  # the pass that checks this skips such functions
        return
    tile_stores: dict[Value, list[Op]] = {}
    scalar_stores: dict[Value, Op] = {}
    fills = {write for op in kernel.ops if _is_constant_fill(op) for write in op.regions[0].ops}
    for tensor, op in _stores(kernel.block, kernel.program, {}):
        if op.name != "write":
            tile_stores.setdefault(tensor, []).append(op)
        elif op not in fills:
            scalar_stores.setdefault(tensor, op)
    for tensor, op in scalar_stores.items():
        if tensor in tile_stores and not _is_staged(tensor, tile_stores[tensor]):
            fix = "write the numbers into the tile before it is stored, or move one of the two to another kernel"
            problem = refused(f"a kernel that writes both tiles and single numbers to `{tensor.name}`", fix)
            yield problem.at(op.span, (tile_stores[tensor][0].span, "a tile is stored here"))


def _is_constant_fill(op: Op) -> bool:
    """Upstream turns a loop that only writes constants, each along whole blocks of a row, into stores of tiles."""
    if op.definition is not control.for_ or (op["start"], op["step"]) != (0, 1) or type(op["stop"]) is not int:
        return False
    moving = set(op.index_params)
    for inner in op.regions[0].ops:
        if inner.definition is primitives.scalar:
            moving.update(inner.results if moving.intersection(inner.operands) else ())
        elif inner.name != "write" or isinstance(inner["value"], Value) or not _fills_a_row(inner, moving, op["stop"]):
            return False
    return True


def _fills_a_row(write: Op, moving: set[Value], count: int) -> bool:
    """`moving` holds the scalars that change from one iteration to the next."""
    tensor = write["dst"]
    axes = [axis for axis, index in enumerate(write["offset"]) if index in moving]
    is_contiguous = bool(axes) and all(extent == 1 for extent in tensor.shape[axes[0] + 1 :])
    return is_contiguous and count * tensor.dtype.bits % (8 * BLOCK_BYTES) == 0


def _is_staged(tensor: Value, stores: list[Op]) -> bool:
    """If the one tile is a `pl.full` of the whole tensor, upstream writes the numbers into that, and stores it last."""
    source = stores[0].args.get("source")
    is_full = source is not None and source.producer is not None and source.producer.name == "full"
    return len(stores) == 1 and is_full and source is not None and source.shape == tensor.shape


def _stores(block: Block, program: Program, passed: dict[Value, list[Value]]) -> Iterator[tuple[Value, Op]]:
    """Each store, with the kernel's tensor that it goes to. `passed` has those that a helper's parameters may be."""
    aliases = Aliases(block)

    def tensors(operand: Operand) -> list[Value]:
        if not (isinstance(operand, Value) and operand.is_tensor):
            return []
        return [tensor for root in aliases.roots(operand) for tensor in passed.get(root, [root])]

    for op in block.walk():
        if op.definition is control.call:
            callee = program.functions[op["callee"]]
            yield from _stores(callee.body, program, dict(zip(callee.params, map(tensors, op["args"]), strict=True)))
        elif op.name in _TARGETS:
            yield from ((tensor, op) for tensor in tensors(op[_TARGETS[op.name]]))
