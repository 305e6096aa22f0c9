"""ExpandComposites: ops become primitives, and valid boxes become the scalars that those take.

A tile's box lives in the builder while its op is expanded. Where a loop or a branch changes a box, the extents
that change are carried beside the tile.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.boxes import as_tile, boxed, converted, valid
from pypto.ops.externals import external_of
from pypto.ops.meanings import tile_type
from pypto.ops.standard import masks
from pypto_core import (
    ArrayType,
    Block,
    Builder,
    Composite,
    DataType,
    Op,
    Operand,
    Program,
    ProgramError,
    Rewriter,
    Span,
    Target,
    Value,
    current_builder,
    values_in,
)

from .marking import with_marks
from .mask_kinds import holding_bits
from .queries import forbid
from .saturation import with_saturation
from .scale_order import with_packed_scales

_ONLY_IN_KERNELS = (
    *(prim.block_idx, prim.block_num, prim.barrier, prim.pipe_free),
    *(prim.rank_in, prim.rank_count, prim.signal_add, prim.signal_set, prim.signal_wait),
)
_ONLY_ON_HOST = (prim.world_size, prim.window_buffer, prim.window_view)
_ONLY_IN_ORCHESTRATION = (prim.allocate, control.join)

Axis = tuple[int, int]
"""A place among an op's results, and an axis of that tile."""


def _boxes(items: Sequence[Operand]) -> dict[Axis, Value | int]:
    tiles = [(n, item) for n, item in enumerate(items) if isinstance(item, Value) and item.is_tile]
    return {(n, axis): extent for n, tile in tiles for axis, extent in enumerate(valid(tile))}


def _apply_boxes(values: Sequence[Value], extents: dict[Axis, Value | int]) -> None:
    for n, value in enumerate(values):
        if value.is_tile:
            boxed(value, [extents[n, axis] for axis in range(len(value.shape))])


def _extents(count: int) -> list[Value]:
    return [Value(control.INDEX, "valid") for _ in range(count)]


def _is_work_of_kernel(op: Op) -> bool:
    tiles = [v for v in (*op.operands, *op.results) if v.is_tile and not isinstance(v.type, ArrayType)]
    return op.definition in _ONLY_IN_KERNELS or bool(tiles)


class _Expander(Rewriter):
    """Expands the composites of one function, and carries the boxes that its loops and branches change."""

    def __init__(self, whole_ops: frozenset[str], in_kernel: bool | None, bit_masks: Container[Op] = ()) -> None:
        super().__init__()
        self._whole = whole_ops
        self._in_kernel = in_kernel
        self._changing: dict[Block, list[Axis]] = {}
        self._bit_masks = bit_masks
        self.number_masks: dict[Op, Value] = {}
        """The selections whose mask could hold either bits or numbers, and was read as numbers."""

    def expanded(self, block: Block, span: Span | None = None) -> Block:
        with Builder(span, isolated=True) as builder:
            builder.expanding = builder.knows_boxes = True
            builder.whole_ops = self._whole
            return self.block(block)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.is_loop:
            return self._loop(op)
        if op.definition is control.if_:
            return self._branch(op)
        if op.regions:
            return self.keep(op)
        emitted = current_builder().ops
        start = len(emitted)
        if masks.is_ambiguous(op) and self.original(op) not in self._bit_masks:
            mask = self.number_masks[self.original(op)] = as_tile(op["mask"])
            op = op.with_args(mask=converted(mask, DataType.BOOL))
        results = op.definition.lower(op) if isinstance(op.definition, Composite) else self._primitive(op)
        for new in emitted[start:]:
            self._check_place(op, new)
        for new in Block(ops=tuple(emitted[start:])).walk():
            for tile in (result for result in new.results if result.is_tile):
                tile_type(tile.shape, tile.dtype)  # which refuses one that is past the limit
        return results

    def _primitive(self, op: Op) -> Sequence[Operand]:
        """A primitive's tiles are valid throughout, unless its type rule gives them a box."""
        if not any(result.is_tile for result in op.results):
            return self.keep(op)
        stated = values_in(op.definition.function(**{name: op[name] for name in op.definition.signature.parameters}))
        results = self.keep(op)
        for result, model in zip(results, stated, strict=False):
            if result.is_tile and result.shape == model.shape:
                boxed(result, valid(model))
        return results

    def _check_place(self, written: Op, op: Op) -> None:
        if self._in_kernel is None:
            return
        if op.definition in _ONLY_ON_HOST:
            raise ProgramError(
                f"{written.definition!r} stands only on the host",
                fix="call it in a @pl.jit.host function, and pass its result; a kernel counts ranks with pld.nranks",
                code="misplaced",
            )
        if self._in_kernel:
            if op.definition in _ONLY_IN_ORCHESTRATION:
                raise ProgramError(f"pl.{written.name} cannot stand in a kernel", fix="move it to orchestration")
            return
        if any(map(_is_work_of_kernel, Block(ops=(op,)).walk())):
            raise ProgramError(
                "this is a kernel's work, and it stands in orchestration",
                fix="put it inside `with pl.at(level=pl.Level.CORE_GROUP):`, or in a @pl.jit.incore function",
                code="misplaced",
            )

    def _loop(self, op: Op) -> Sequence[Operand]:
        (old,), inits = op.regions, op.initial_values
        initial, changing = _boxes(inits), self._changing.setdefault(old, [])
        while True:
            params, extents = [param.fresh() for param in old.params], _extents(len(changing))
            at_start = initial | dict(zip(changing, extents, strict=True))
            _apply_boxes(params[len(op.index_params) :], at_start)
            with Builder() as body:
                yielded = self.splice(old, params)
            at_end = _boxes(yielded)
            missed = [axis for axis in initial if at_end[axis] != at_start[axis] and axis not in changing]
            if not missed:
                break
            changing += missed
        results, final = [result.fresh() for result in op.results], _extents(len(changing))
        _apply_boxes(results, initial | dict(zip(changing, final, strict=True)))
        args = op.with_initial_values([*inits, *(initial[axis] for axis in changing)]).args
        region = body.block([*params, *extents], [*yielded, *(at_end[axis] for axis in changing)])
        op.definition.emit(args, results + final, [region])
        return results

    def _branch(self, op: Op) -> Sequence[Operand]:
        arms = [self.block(region) for region in op.regions]
        boxes = [_boxes(arm.results) for arm in arms]
        differing = [axis for axis in boxes[0] if boxes[0][axis] != boxes[1][axis]]
        results, merged = [result.fresh() for result in op.results], _extents(len(differing))
        _apply_boxes(results, boxes[0] | dict(zip(differing, merged, strict=True)))
        regions = [
            Block((), arm.ops, (*arm.results, *(box[axis] for axis in differing)))
            for arm, box in zip(arms, boxes, strict=True)
        ]
        control.if_.emit(op.args, results + merged, regions)
        return results


def expanded_block(block: Block, target: Target) -> Block:
    """The primitives of a block that may hold both orchestration and kernels, for an analysis to look at."""
    return _Expander(target.backend.whole_ops, in_kernel=None).expanded(block)


def _expanded(program: Program, target: Target, bit_masks: Container[Op]) -> tuple[Program, dict[Op, Value]]:
    functions, number_masks = [], {}
    for function in program.functions.values():
        # A stand-in never runs on the chip, so nothing in it is kept whole for that.
        whole_ops = frozenset() if external_of(function) else target.backend.whole_ops
        expander = _Expander(whole_ops, function.func_type.is_kernel, bit_masks)
        functions.append(function.with_body(expander.expanded(function.body, function.span)))
        number_masks.update(expander.number_masks)
    return program.with_functions(functions), number_masks


def run(program: Program, target: Target) -> Program:
    """Only the expansion shows where a mask comes from. So it is made again if some mask turns out to hold bits."""
    program = program.with_functions(
        [with_packed_scales(with_saturation(with_marks(f, target), target)) for f in program.functions.values()]
    )
    result, number_masks = _expanded(program, target, ())
    bit_masks = holding_bits(result, number_masks) if number_masks else set()
    return _expanded(program, target, bit_masks)[0] if bit_masks else result


def verify(program: Program, target: Target) -> None:
    whole = target.backend.whole_ops
    forbid(program, lambda op: isinstance(op.definition, Composite) and op.name not in whole, "is not expanded")
