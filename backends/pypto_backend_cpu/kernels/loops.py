"""Writes vector loops. Each is a C function, which keeps compile time linear and lets equal ones be shared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pypto_core import DataType

from ..spelling import listed, literal, width
from . import lanes
from .axes import Axis, axes_of
from .lanes import Count
from .steps import Reduction, VectorLoop
from .tiles import Counter, Formula, Number, Stored, Tile, Uniform, parts_of

MOST_LANES = 16
_LONG_ROW = 128
"""From this length on, a reduction along a row keeps four accumulators, so that it need not wait for each step."""
_LIGHT_BODY = 3
_BAND_ROWS = 8
"""So many rows that lie a power of two apart still fit the cache together."""
_STRIP_COLUMNS = 1024


class LoopText(NamedTuple):
    """The C for one loop."""

    definition: str
    """Its function, from after the name."""
    arguments: str


def write_loop(loop: VectorLoop, next_tiles: Mapping[Stored, str]) -> LoopText:
    """`next_tiles` has, for each operand to prefetch, an expression for the bytes to its successor."""
    return _LoopWriter(loop, next_tiles).text()


class _LoopWriter:
    """Whatever differs between equal loops becomes a parameter of the function."""

    def __init__(self, loop: VectorLoop, next_tiles: Mapping[Stored, str]) -> None:
        self._loop = loop
        self._next_tiles = next_tiles
        *self._outer, self._inner = axes_of(loop)
        self._parameters: dict[tuple[str, str], str] = {}
        """The name of each, by its C type and its argument."""
        self._lines: list[str] = []
        self._vectors: dict[Tile, str] = {}
        self._open_axes: list[tuple[str, Axis]] = []

    def text(self) -> LoopText:
        reduction = self._loop.reduction
        for axis in self._outer:
            if not axis.is_reduced:
                self._open(axis)
        if reduction is None:
            self._read_row_constants()
            self._compute(self._open_vectors())
        elif self._inner.is_reduced:
            self._reduce_along_row(reduction)
        else:
            self._reduce_across_rows(reduction, next(axis for axis in self._outer if axis.is_reduced))
        while self._open_axes:
            self._close()
        parameters = listed(f"{c_type}{name}" for (c_type, _), name in self._parameters.items())
        arguments = listed(argument for _, argument in self._parameters)
        return LoopText("\n".join([f"({parameters}) {{", *self._lines, "}"]), arguments)

    # Parameters and nesting

    def _parameter(self, c_type: str, argument: str) -> str:
        return self._parameters.setdefault((c_type, argument), f"p{len(self._parameters)}")

    def _number(self, number: Number) -> Number:
        return number if isinstance(number, int) else self._parameter("pt_int ", number)

    def _line(self, text: str) -> None:
        self._lines.append("  " * (1 + len(self._open_axes)) + text)

    def _open(
        self, axis: Axis, step: Count = Count.ONE, start: str = "0", most: int = 0, is_unrolled: bool = False
    ) -> str:
        """With `most`, only so many places from `start` on."""
        index, stop = f"i{len(self._open_axes)}", self._number(axis.count)
        if most:
            is_whole = isinstance(stop, int) and stop > 0 and stop % most == 0
            stop = f"{start} + {most}" if is_whole else f"pt_int_min({start} + {most}, {stop})"
        prefix = "PT_BY_FOURS " if is_unrolled else ""
        self._line(f"{prefix}for (pt_int {index} = {start}; {index} < {stop}; {index} += {step}) {{")
        self._open_axes.append((index, axis))
        return index

    def _open_vectors(self, start: str = "0", most: int = 0) -> Count:
        """Open the innermost axis. Returns how many lanes of the current vector count."""
        index = self._open(self._inner, Count.ALL, start, most, self._reduces_long_light_rows)
        count = self._number(self._inner.count)
        left = f"pt_lanes_left({count} - {index})"
        if not isinstance(count, int):
            self._line(f"const int {Count.SOME} = {left};")
        elif count == 1:
            return Count.ONE
        elif count % MOST_LANES == 0:
            return Count.ALL
        else:
            self._line(f"const int {Count.SOME} = {count} % PT_LANES == 0 ? PT_LANES : {left};")
        return Count.SOME

    @property
    def _has_light_body(self) -> bool:
        """Then the loop's own instructions count, and copies of its body cost the compiler little."""
        return self._loop.cost_per_element <= _LIGHT_BODY

    @property
    def _reduces_long_light_rows(self) -> bool:
        count = self._inner.count
        is_long = isinstance(count, int) and count >= _LONG_ROW and count % (4 * MOST_LANES) == 0
        return is_long and self._inner.is_reduced and self._has_light_body

    def _close(self) -> None:
        self._open_axes.pop()
        self._line("}")

    def _position(self, part: Stored | Counter) -> str:
        terms = [self._parameter("char *", part.address) if isinstance(part, Stored) else "0"]
        for index, axis in self._open_axes:
            if axis.strides[part]:
                terms.append(f"{index} * {self._number(axis.strides[part])}")
        return " + ".join(terms)

    # Elements

    def _evaluate(self, part: Tile, count: Count) -> None:
        if isinstance(part, Formula):
            text = part.expression.format(*(self._vectors[arg] for arg in part.args))
        elif isinstance(part, Uniform):
            c_type = "float " if part.dtype is DataType.FP32 else "pt_int "
            text = lanes.splat(self._parameter(c_type, part.lane), part.dtype)  # even a literal: loops are shared
        elif isinstance(part, Counter):
            text = f"PT_IOTA * {self._inner.strides[part]} + (int)({self._position(part)})"
        else:
            text = lanes.load(self._position(part), part.dtype, self._number(self._inner.strides[part]), count)
        name = self._vectors[part] = f"x{len(self._vectors)}"
        self._line(f"const {lanes.vector_type(part.dtype)} {name} = {text};")

    def _read_row_constants(self) -> None:
        """The compiler cannot move these reads out of the inner loop: it takes the stores to overlap them."""
        for part in parts_of(self._loop.source):
            if isinstance(part, Stored) and self._inner.strides[part] == 0:
                self._evaluate(part, Count.ONE)

    def _compute(self, count: Count) -> str:
        """Compute one vector of the source and store it, if there is a target. Returns its name."""
        source, target = self._loop.source, self._loop.target
        for tile, distance in self._next_tiles.items():
            if self._inner.strides[tile] == width(tile.dtype):
                guard = f"if (!{self._bypasses(tile)}) " if tile.buffer.may_bypass else ""
                self._line(f"{guard}pt_prefetch({self._position(tile)}, {self._parameter('pt_int ', distance)});")
        for part in parts_of(source):
            if part not in self._vectors:
                self._evaluate(part, count)
        if target:
            self._store(target, count, self._vectors[source])
        return self._vectors[source]

    def _store(self, target: Stored, count: Count, vector: str) -> None:
        stride = self._number(self._inner.strides[target])
        if target.buffer.may_bypass and count is Count.ALL:
            bypasses = self._bypasses(target)
            self._line(f"if ({bypasses}) {lanes.bypass(self._position(target), target.dtype, vector)} else")
        self._line(lanes.store(self._position(target), target.dtype, stride, count, vector))

    def _bypasses(self, target: Stored) -> str:
        return self._parameter("int ", f"{target.buffer.view}->bypasses")

    # Reductions

    @property
    def _accumulator_dtype(self) -> DataType:
        return lanes.working_dtype(self._loop.source.dtype)

    def _combiner(self, reduction: Reduction) -> str:
        return f"pt_{reduction.combine}_{lanes.kind(self._accumulator_dtype)}"

    def _identity(self, reduction: Reduction) -> str:
        return lanes.splat(literal(reduction.identity), self._accumulator_dtype)

    def _start_accumulators(self, reduction: Reduction, names: Sequence[str]) -> None:
        variables = listed(f"{name} = {self._identity(reduction)}" for name in names)
        self._line(f"{lanes.vector_type(self._accumulator_dtype)} {variables};")

    def _store_accumulator(self, reduction: Reduction, axis: Axis, count: Count) -> None:
        if not isinstance(axis.count, int) or axis.count <= 0:
            zeros = f"({lanes.vector_type(self._accumulator_dtype)}){{0}}"
            self._line(f"if ({self._number(axis.count)} <= 0) acc0 = {zeros};")
        self._store(reduction.target, count, lanes.narrowed("acc0", reduction.target.dtype))

    def _reduce_along_row(self, reduction: Reduction) -> None:
        dtype, combine = self._loop.source.dtype, self._combiner(reduction)
        is_long = self._inner.size >= _LONG_ROW
        accumulators = ["acc0", "acc1", "acc2", "acc3"] if is_long else ["acc0"]
        self._read_row_constants()
        self._start_accumulators(reduction, accumulators)
        count = self._open_vectors()
        vector = lanes.widened(self._compute(count), dtype)
        if count is not Count.ALL:
            select = f"pt_select_{lanes.kind(self._accumulator_dtype)}"
            vector = f"{select}(PT_IOTA < {count}, {vector}, {self._identity(reduction)})"
        # The accumulators take turns, which needs no unrolling.
        self._line(f"const __typeof__(acc0) newest = {combine}(acc0, {vector});")
        turns = zip(accumulators, [*accumulators[1:], "newest"], strict=True)
        self._line(" ".join(f"{old} = {new};" for old, new in turns))
        self._close()
        if is_long:
            self._line(f"acc0 = {combine}({combine}(acc0, acc1), {combine}(acc2, acc3));")
        fold = "PT_FOLD_WIDE" if dtype.bits == 64 else "PT_FOLD"
        self._line(f"{fold}(acc0, {combine})")
        self._store_accumulator(reduction, self._inner, Count.ONE)

    def _reduce_across_rows(self, reduction: Reduction, axis: Axis) -> None:
        if axis.size > _BAND_ROWS and self._inner.size > MOST_LANES:
            self._reduce_in_bands(reduction, axis)
            return
        count = self._open_vectors()
        self._start_accumulators(reduction, ["acc0"])
        self._open(axis)
        self._accumulate_row(reduction, count)
        self._store_accumulator(reduction, axis, count)

    def _accumulate_row(self, reduction: Reduction, count: Count) -> None:
        vector = lanes.widened(self._compute(count), self._loop.source.dtype)
        self._line(f"acc0 = {self._combiner(reduction)}(acc0, {vector});")
        self._close()

    def _reduce_in_bands(self, reduction: Reduction, axis: Axis) -> None:
        """A few rows at a time, from left to right, as they lie in memory. Each column keeps its order."""
        rows, columns = self._number(axis.count), self._number(self._inner.count)
        strip = min(_STRIP_COLUMNS, -(-self._inner.size // MOST_LANES) * MOST_LANES)
        self._line(f"{lanes.vector_type(self._accumulator_dtype)} so_far[{strip} / PT_LANES];")
        self._line(f"for (pt_int strip = 0; strip < {columns}; strip += {strip})")
        self._line(f"for (pt_int band = 0; band == 0 || band < {rows}; band += {_BAND_ROWS})")
        count = self._open_vectors("strip", strip)
        kept = f"so_far[(pt_uint)({self._open_axes[-1][0]} - strip) / PT_LANES]"
        self._start_accumulators(reduction, ["acc0"])
        self._line(f"if (band) acc0 = {kept};")
        self._open(axis, Count.ONE, "band", _BAND_ROWS, is_unrolled=self._has_light_body)
        self._accumulate_row(reduction, count)
        self._line(f"if (band + {_BAND_ROWS} < {rows}) {{ {kept} = acc0; continue; }}")
        self._store_accumulator(reduction, axis, count)
