"""Vector loops. Each is a C function of its own, which keeps compile time linear and lets equal loops be shared."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import attrs

from pypto_core import DataType, Shape

from . import lanes
from .spelling import literal, width
from .tiles import Counter, Formula, Number, Stored, Tile, Uniform, parts_of, product, stored_parts

MOST_LANES = 16
_COMBINERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}
_COSTS = {"div": 6, "sqrt": 6, "exp": 14, "log": 24, "sin": 40, "cos": 40, "convert": 3}
_LEAST_STREAM_BYTES = 2048
_LONG_ROW = 128
"""From this length on, a reduction along a row keeps four totals, so that it need not wait for each step."""


@attrs.frozen
class Reduction:
    fn: str
    axis: int
    target: Stored


@attrs.frozen
class _Axis:
    size: int
    count: Number
    strides: dict[Stored | Counter, Number]
    is_reduced: bool = False

    def absorbs(self, inner: _Axis) -> bool:
        """Whether this axis and the next one can be walked as one."""
        if self.is_reduced or inner.is_reduced or not isinstance(inner.count, int):
            return False
        return all(self.strides[part] == product(stride, inner.count) for part, stride in inner.strides.items())


@attrs.frozen(eq=False)
class LoopCall:
    """Compute `source` over a box, and write the elements to `target`, or their reduction, or both."""

    source: Tile
    shape: Shape
    extent: Sequence[Number]
    target: Stored | None
    reduction: Reduction | None

    @property
    def work(self) -> int:
        """A rough count of its instructions."""
        steps = sum(_COSTS.get(part.fn, 1) for part in parts_of(self.source) if isinstance(part, Formula))
        return math.prod(self.shape) * (1 + steps)

    @property
    def streams(self) -> list[Stored]:
        """Its operands that lie in tensors and are large enough to be worth prefetching."""
        views = [tile for tile in (*stored_parts(self.source), self.target) if tile and tile.buffer.is_view]
        return [tile for tile in dict.fromkeys(views) if tile.buffer.size >= _LEAST_STREAM_BYTES and not tile.borrowed]

    def lead(self, stream: Stored) -> Number:
        """How far ahead to fetch within a tile, while nothing is known of the next. Long rows need no help."""
        rows = _LEAST_STREAM_BYTES // (self.shape[-1] * width(stream.dtype))
        return product(rows, stream.strides[-2]) if len(self.shape) > 1 else 0


class Loop:
    """The C function for a call. `next_tiles` has, for each operand to prefetch, the bytes to its successor."""

    def __init__(self, call: LoopCall, address: Callable[[Stored], str], next_tiles: Mapping[Stored, str]) -> None:
        reduction = call.reduction
        self._source, self._target, self._reduction = call.source, call.target, reduction
        self._address, self._next_tiles = address, next_tiles
        self._parameters: dict[tuple[str, str], str] = {}
        self._lines: list[str] = []
        self._depth = 1
        self._vectors: dict[Tile, str] = {}
        self._open_axes: list[tuple[str, _Axis]] = []
        *outer, inner = self._arrange(call.shape, call.extent)
        self._inner = inner
        for axis in outer:
            if not axis.is_reduced:
                self._open(axis)
        if reduction is None:
            self._read_row_constants()
            self._compute(self._open_vectors())
        elif inner.is_reduced:
            self._reduce_along_row(reduction)
        else:
            self._reduce_across_rows(reduction, next(axis for axis in outer if axis.is_reduced))
        while self._open_axes:
            self._close()

    @property
    def definition(self) -> str:
        """The C function, from after its name."""
        parameters = ", ".join(f"{c_type}{name}" for (c_type, _), name in self._parameters.items())
        return "\n".join([f"({parameters}) {{", *self._lines, "}"])

    @property
    def arguments(self) -> str:
        return ", ".join(argument for _, argument in self._parameters)

    def _arrange(self, shape: Shape, extent: Sequence[Number]) -> list[_Axis]:
        """The fewest axes that cover the box. Vectors lie along the last."""
        reduced, total = (self._reduction.axis, self._reduction.target) if self._reduction else (None, None)
        strided = [
            part for part in (*parts_of(self._source), self._target, total) if isinstance(part, Stored | Counter)
        ]
        axes: list[_Axis] = []
        for n in sorted(range(len(shape)), key=lambda n: shape[n] > 1):
            axis = _Axis(shape[n], extent[n], {part: part.strides[n] for part in strided}, n == reduced)
            if axes and axis.size > 1 and axes[-1].size > 1 and axes[-1].absorbs(axis):
                outer = axes.pop()
                axes.append(_Axis(outer.size * axis.size, product(outer.count, axis.count), axis.strides))
            elif axis.count != 1 or axis.is_reduced:
                axes.append(axis)
        if not axes or axes[-1].size == 1:
            axes.append(_Axis(1, 1, dict.fromkeys(strided, 0)))
        return axes

    def _pass(self, c_type: str, argument: str) -> str:
        return self._parameters.setdefault((c_type, argument), f"p{len(self._parameters)}")

    def _number(self, number: Number) -> Number:
        return number if isinstance(number, int) else self._pass("pt_int ", number)

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def _open(self, axis: _Axis, step: str = "1") -> str:
        index = f"i{len(self._open_axes)}"
        self._line(f"for (pt_int {index} = 0; {index} < {self._number(axis.count)}; {index} += {step}) {{")
        self._open_axes.append((index, axis))
        self._depth += 1
        return index

    def _open_vectors(self) -> str:
        """Returns how many lanes of the current vector count."""
        index, count = self._open(self._inner, lanes.WHOLE), self._number(self._inner.count)
        if isinstance(count, int) and (count % MOST_LANES == 0 or count == 1):
            return "1" if count == 1 else lanes.WHOLE
        is_whole = f"{count} % PT_LANES == 0 ? PT_LANES : " if isinstance(count, int) else ""
        self._line(f"const int lanes = {is_whole}pt_lanes_left({count} - {index});")
        return "lanes"

    def _close(self) -> None:
        self._open_axes.pop()
        self._depth -= 1
        self._line("}")

    def _position(self, part: Stored | Counter) -> str:
        base = self._pass("char *", self._address(part)) if isinstance(part, Stored) else "0"
        steps = [
            f"{index} * {self._number(stride)}" for index, axis in self._open_axes if (stride := axis.strides[part])
        ]
        return " + ".join([base, *steps])

    def _evaluate(self, part: Tile, count: str) -> None:
        if isinstance(part, Formula):
            text = lanes.computed(part, [self._vectors[arg] for arg in part.args])
        elif isinstance(part, Uniform):
            c_type = "float " if part.dtype is DataType.FP32 else "pt_int "
            text = lanes.splat(self._pass(c_type, part.lane), part.dtype)  # even a literal, so that loops are shared
        elif isinstance(part, Counter):
            text = f"PT_IOTA * {self._inner.strides[part]} + (int)({self._position(part)})"
        else:
            text = lanes.load(self._position(part), part.dtype, self._number(self._inner.strides[part]), count)
        name = self._vectors[part] = f"x{len(self._vectors)}"
        self._line(f"const {lanes.vector_type(part.dtype)} {name} = {text};")

    def _read_row_constants(self) -> None:
        """The compiler cannot move these reads out of the inner loop: it takes the stores to overlap them."""
        for part in parts_of(self._source):
            if isinstance(part, Stored) and self._inner.strides[part] == 0:
                self._evaluate(part, "1")

    def _compute(self, count: str) -> str:
        for tile, distance in self._next_tiles.items():
            if self._inner.strides[tile] == width(tile.dtype):
                guard = f"if (!{self._bypasses(tile)}) " if tile.buffer.may_bypass else ""
                self._line(f"{guard}pt_prefetch({self._position(tile)}, {self._pass('pt_int ', distance)});")
        for part in parts_of(self._source):
            if part not in self._vectors:
                self._evaluate(part, count)
        if self._target:
            self._store(self._target, count, self._vectors[self._source])
        return self._vectors[self._source]

    def _store(self, target: Stored, count: str, vector: str) -> None:
        stride = self._number(self._inner.strides[target])
        if target.buffer.may_bypass and count == lanes.WHOLE:
            self._line(
                f"if ({self._bypasses(target)}) pt_bypass{stride}({self._position(target)}, (pt_vi){vector}); else"
            )
        self._line(lanes.store(self._position(target), target.dtype, stride, count, vector))

    def _bypasses(self, target: Stored) -> str:
        return self._pass("int ", f"{target.buffer.view}->bypasses")

    def _start_totals(self, fn: str, names: Sequence[str]) -> tuple[str, str]:
        """Returns the function that combines two vectors, and the vector that it ignores."""
        dtype = lanes.working_dtype(self._source.dtype)
        least, greatest = (-math.inf, math.inf) if dtype.is_float else dtype.limits
        neutral = {"sum": 0, "prod": 1, "max": least, "min": greatest}[fn]
        ignored = lanes.splat(literal(neutral), dtype)
        self._line(f"{lanes.vector_type(dtype)} {', '.join(f'{name} = {ignored}' for name in names)};")
        return f"pt_{_COMBINERS[fn]}_{lanes.kind(dtype)}", ignored

    def _store_total(self, reduction: Reduction, axis: _Axis, count: str) -> None:
        dtype = reduction.target.dtype
        if not isinstance(axis.count, int) or axis.count <= 0:
            self._line(
                f"if ({self._number(axis.count)} <= 0) total = ({lanes.vector_type(lanes.working_dtype(dtype))}){{0}};"
            )
        self._store(reduction.target, count, lanes.narrowed("total", dtype))

    def _reduce_along_row(self, reduction: Reduction) -> None:
        dtype = self._source.dtype
        totals = ["total", "second", "third", "fourth"][: 4 if self._inner.size >= _LONG_ROW else 1]
        self._read_row_constants()
        combine, ignored = self._start_totals(reduction.fn, totals)
        count = self._open_vectors()
        vector = lanes.widened(self._compute(count), dtype)
        if count != lanes.WHOLE:
            vector = f"pt_select_{lanes.kind(lanes.working_dtype(dtype))}(PT_IOTA < {count}, {vector}, {ignored})"
        # The totals take turns, which costs no code, unlike unrolling.
        self._line(f"const __typeof__(total) newest = {combine}(total, {vector});")
        self._line(" ".join(f"{old} = {new};" for old, new in zip(totals, [*totals[1:], "newest"], strict=True)))
        self._close()
        if len(totals) > 1:
            self._line(f"total = {combine}({combine}(total, second), {combine}(third, fourth));")
        self._line(f"PT_FOLD{'_WIDE' if dtype.bits == 64 else ''}(total, {combine})")
        self._store_total(reduction, self._inner, "1")

    def _reduce_across_rows(self, reduction: Reduction, axis: _Axis) -> None:
        count = self._open_vectors()
        combine, _ = self._start_totals(reduction.fn, ["total"])
        self._open(axis)
        self._line(f"total = {combine}(total, {lanes.widened(self._compute(count), self._source.dtype)});")
        self._close()
        self._store_total(reduction, axis, count)


def suits_vectors(tile: Stored, shape: Shape) -> bool:
    """Whether a loop reads the tile no slower than it would a dense copy."""
    strides = [stride for stride, n in zip(tile.strides, shape, strict=True) if n > 1]
    return len(strides) < 2 or strides[-1] in (0, width(tile.dtype))
