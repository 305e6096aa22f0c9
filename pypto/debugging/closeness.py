"""`assert_close`: a comparison that says where the mismatches lie."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pypto_core import Array, Error, Report, Span
from pypto_tasks.regions import address_of

from ..host.compiled_program import CompiledProgram
from ..host.interception import Interceptor, intercepted
from ..host.tensors import DTYPES, ArgumentError, as_array
from .gaps import as_fp64, number_text, placed, rounding_step
from .replay import Replay, copies_of, written_tensors
from .writers import Write, Writers

_RUNS_SHOWN = 6
_LINES_SHOWN = 4


def _runs(is_wrong: Array) -> str:
    """The true stretches of a vector, as in "0:16, 40"."""
    edges = np.flatnonzero(np.diff(is_wrong, prepend=False, append=False)).reshape(-1, 2).tolist()
    texts = [f"{start}" if stop == start + 1 else f"{start}:{stop}" for start, stop in edges[:_RUNS_SHOWN]]
    more = f", and {len(edges) - _RUNS_SHOWN} more up to {edges[-1][1] - 1}" if edges[_RUNS_SHOWN:] else ""
    return f"all {is_wrong.size}" if is_wrong.all() else ", ".join(texts) + more


def _by_axis(wrong: Array) -> Iterator[str]:
    for axis in range(wrong.ndim):
        title = {wrong.ndim - 1: "columns", wrong.ndim - 2: "rows"}.get(axis, f"axis {axis}")
        others = tuple(n for n in range(wrong.ndim) if n != axis)
        yield f"{title}: {_runs(np.asarray(wrong.any(axis=others)))}"


def _box_text(mask: Array) -> str:
    return f"[{', '.join(f'{axis.min()}:{axis.max() + 1}' for axis in np.nonzero(mask))}]"


def _by_line(wrong: Array, numbers: Array, writes: Sequence[Write]) -> Iterator[str]:
    """A tile is what one run of a store has written, as far as no later one has covered it."""
    if unwritten := np.count_nonzero(wrong & (numbers == 0)):
        yield f"no line wrote {unwritten:,} of them, within {_box_text(wrong & (numbers == 0))}"
    tiles = collections.Counter(writes[n].span for n in np.unique(numbers).tolist() if n)
    by_line: dict[Span | None, dict[int, int]] = {}
    for number, count in zip(*np.unique(numbers[wrong & (numbers != 0)], return_counts=True), strict=True):
        by_line.setdefault(writes[number].span, {})[int(number)] = int(count)
    for span, counts in sorted(by_line.items(), key=lambda item: -sum(item[1].values()))[:_LINES_SHOWN]:
        first = min(counts)
        yield placed(
            span,
            f"last wrote {sum(counts.values()):,} of them, in {len(counts)} of its {tiles[span]} tiles. "
            f"The first is {_box_text(numbers == first)}, by {writes[first].site}",
        )


def _lies_in(part: Array, dense: Array) -> bool:
    reaches = [(extent - 1) * stride for extent, stride in zip(part.shape, part.strides, strict=True)]
    start = address_of(part) - address_of(dense)
    return start + sum(min(n, 0) for n in reaches) >= 0 and start + sum(max(n, 0) for n in reaches) < dense.nbytes


class _WriterFinder(Interceptor):
    """Runs each call on `sim` and on copies, and keeps the writers of the outputs that may be the wanted array."""

    def __init__(self, wanted: Array) -> None:
        self._wanted = wanted
        self.same_memory: list[tuple[Array, Sequence[Write]]] = []
        self.same_shape: list[tuple[Array, Sequence[Write]]] = []

    def run(self, compiled: CompiledProgram, execute: Callable[[], Report], args: Sequence[Any]) -> Report:
        replay, copies, wanted = Replay(compiled), copies_of(args), self._wanted
        writers = Writers(replay.program, copies)
        replay.observe(copies, writers)
        for place in written_tensors(compiled):
            given, numbers = args[place], writers.numbers.make(copies[place]) if args[place].size else None
            if numbers is None:
                continue
            if given.itemsize == wanted.itemsize and _lies_in(wanted, given):
                view = Writers(replay.program, args).numbers  # the same layout, at the user's addresses
                view.make(given)[...] = numbers
                self.same_memory.append((view.make(wanted), writers.writes))
            elif given.shape == wanted.shape:
                self.same_shape.append((numbers, writers.writes))
        return Report()


def _writers_text(actual: Array, wrong: Array, rerun: Callable[[], object] | None) -> Iterator[str]:
    if rerun is None:
        yield "to learn which lines wrote them, pass rerun=lambda: your_kernel(...)"
        return
    finder = _WriterFinder(actual)
    try:
        with intercepted(finder):
            rerun()
    except Error as error:
        yield f"the lines that wrote them are not known: {error}"
        return
    if finder.same_memory or len(finder.same_shape) == 1:
        yield from _by_line(wrong, *(finder.same_memory or finder.same_shape)[-1])
    else:
        yield "the lines that wrote them are not known: pass the very array that `rerun` gives a kernel to write"


def _as_numbers(given: Any) -> Array:
    array = as_array(given)
    array = np.asarray(given) if array is None else array
    if array.dtype not in DTYPES and array.dtype.kind != "f":
        raise ArgumentError(f"an array of {array.dtype} cannot be compared", fix="pass real numbers")
    return array


def _mismatches(actual: Array, expected: Array, rtol: float, atol: float, equal_nan: bool) -> Array:
    if not (rtol or atol) and actual.dtype.kind in "biu" and expected.dtype.kind in "biu":
        return np.asarray(actual != expected)  # FP64 would round a 64-bit integer
    return ~np.isclose(as_fp64(actual), as_fp64(expected), rtol, atol, equal_nan)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    rerun: Callable[[], object] | None = None,
) -> None:
    """Raise an `AssertionError` unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    Both default to the rounding step of `actual`'s dtype, and at least 1e-5; to 0 for integers. `rerun` repeats
    the call that wrote `actual`. After a mismatch it is run on `sim`, on copies, to name the lines that wrote them.
    """
    __tracebackhide__ = True  # pytest then shows the caller
    actual, expected = np.atleast_1d(_as_numbers(actual)), _as_numbers(expected)
    if expected.ndim and expected.shape != actual.shape:
        raise AssertionError(f"the shape is {list(actual.shape)}, and {list(expected.shape)} was expected")
    expected = np.broadcast_to(expected, actual.shape)
    is_float = actual.dtype.kind == "f" or DTYPES[actual.dtype].is_float
    default = max(rounding_step(actual.dtype), 1e-5) if is_float else 0.0
    rtol, atol = default if rtol is None else rtol, default if atol is None else atol
    wrong = _mismatches(actual, expected, rtol, atol, equal_nan)
    if not wrong.any():
        return
    with np.errstate(invalid="ignore"):
        distance = np.nan_to_num(np.abs(as_fp64(actual) - as_fp64(expected)), nan=np.inf)
    worst = np.unravel_index(np.where(wrong, distance, -1).argmax(), wrong.shape)
    lines = [
        f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements differ, with rtol={rtol:g} and atol={atol:g}",
        f"the worst is {list(map(int, worst))}: {number_text(actual[worst])}, not {number_text(expected[worst])}",
        *_by_axis(wrong),
    ]
    if non_finite := np.count_nonzero(wrong & ~np.isfinite(as_fp64(actual))):
        lines.append(f"{non_finite:,} of them are NaN or infinite: numerics=True names the line that makes them")
    raise AssertionError("\n".join([*lines, *_writers_text(actual, wrong, rerun)]))
