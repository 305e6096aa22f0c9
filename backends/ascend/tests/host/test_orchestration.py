"""What generated orchestration computes by itself: scalars, arrays, control flow, views, reads and writes."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl


def wrapped(n, bits=64):
    return (n + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@pl.jit
def integers(pairs: pl.Tensor, out: pl.Out[pl.Tensor]):
    for n in pl.range(pl.tensor.dim(pairs, 0)):
        a = pl.read(pairs, [n, 0])
        b = pl.read(pairs, [n, 1])
        pl.write(out, [n, 0], a + b)
        pl.write(out, [n, 1], a * b)
        pl.write(out, [n, 2], a // b)
        pl.write(out, [n, 3], a % b)
        pl.write(out, [n, 4], pl.min(a, b) - pl.max(a, -3))
        pl.write(out, [n, 5], pl.cast(a, pl.INT8))
        pl.write(out, [n, 6], a // 4 + a % 4)
    return out


def test_integers_wrap_and_divide_toward_zero(build):
    edges = [-(2**63), -(2**31), -7, -1, 1, 2, 200, 2**62 + 1, 2**63 - 1]
    pairs = np.array(list(itertools.product(edges, edges)), np.int64)
    out = np.zeros((len(pairs), 7), np.int64)
    run = build(integers, pairs, out)
    run(pairs, out)

    def divided(a, b):
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return quotient, a - quotient * b

    rows = [
        [a + b, a * b, *divided(a, b), min(a, b) - max(a, -3), wrapped(a, 8), sum(divided(a, 4))]
        for a, b in pairs.tolist()
    ]
    assert out.tolist() == [[wrapped(n) for n in row] for row in rows]

    pairs[3, 1] = 0
    with pytest.raises(pypto.Error, match=r"(?s)test_orchestration.py:\d+: integer division by zero.*a // b"):
        run(pairs, out)


@pl.jit
def floats(
    x: pl.Tensor,
    scale: pl.Scalar[pl.FP32],
    halves: pl.Out[pl.Tensor],
    brains: pl.Out[pl.Tensor],
    whole: pl.Out[pl.Tensor],
    back: pl.Out[pl.Tensor],
):
    for n in pl.range(pl.tensor.dim(x, 0)):
        value = pl.read(x, [n])
        pl.write(halves, [n], pl.cast(value, pl.FP16))
        pl.write(brains, [n], pl.cast(value, pl.BF16))
        pl.write(whole, [n], pl.cast(value, pl.INT32))
        pl.write(back, [n], pl.read(halves, [n]) * scale + pl.read(brains, [n]))
    return back


@pytest.mark.parametrize("runtime", ["tensormap", "host-build-graph"])
def test_floats_round_to_even_and_saturate(build, runtime):
    edges = [0.0, -0.0, 1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 65519.9, 65520, 2**-24, 2**-25, 1e-40, 3.4e38, -math.inf]
    bits = np.random.default_rng(1).integers(0, 2**32, 300, np.uint32)
    x = np.concatenate([np.array([*edges, math.nan, -2.9, 2**31], np.float32), bits.view(np.float32)])
    outs = [np.zeros(len(x), dtype) for dtype in (np.float16, ml_dtypes.bfloat16, np.int32, np.float32)]
    build(floats, x, 0.3, *outs, runtime=runtime)(x, 0.3, *outs)
    with np.errstate(all="ignore"):
        halves, brains = (x.astype(dtype).astype(np.float32) for dtype in (np.float16, ml_dtypes.bfloat16))
        assert_array_equal(outs[0].astype(np.float32), halves)
        assert_array_equal(outs[1].astype(np.float32), brains)
        assert_array_equal(outs[2], np.trunc(np.nan_to_num(x.astype(float)).clip(-(2**31), 2**31 - 1)))
        assert_array_equal(outs[3], halves * np.float32(0.3) + brains)


@pl.jit
def flow(setup: pl.Tensor, out: pl.Out[pl.Tensor]):
    start = pl.read(setup, [0])
    step = pl.read(setup, [1])
    a = start + 0
    b = step + 0
    seen = pl.array.create(8, pl.INT64)
    count = 0
    for n in pl.range(start, 3, step):
        a, b = b, a
        seen[count] = n
        count = count + 1
    halvings = 0
    rest = start + 0
    while rest > 1:
        if rest % 2 == 0:
            rest = rest // 2
        else:
            rest = rest - 1
        halvings = halvings + 1
    pl.write(out, [0], a)
    pl.write(out, [1], b)
    pl.write(out, [2], halvings)
    for n in pl.range(count):
        pl.write(out, [3 + n], seen[n])
    return out


def test_loops_branches_and_arrays(build):
    out = np.zeros(11, np.int64)
    run = build(flow, np.zeros(2, np.int64), out)
    run(np.array([11, -3]), out)
    assert out.tolist() == [-3, 11, 5, 11, 8, 5, 0, 0, 0, 0, 0]
    with pytest.raises(pypto.Error, match="step of this loop is 0"):
        run(np.array([11, 0]), out)
    with pytest.raises(pypto.Error, match=r"(?s)out of bounds for `seen`: position \[8\] of \[8\].*seen\[count\] = n"):
        run(np.array([20, -1]), out)


@pl.jit
def regrouped(x: pl.Tensor, plan: pl.Tensor, out: pl.Out[pl.Tensor]):
    box = [pl.read(plan, [0]), pl.read(plan, [1]), pl.read(plan, [2])]
    part = pl.slice(x, box, [1, 0, pl.read(plan, [3])])
    view = pl.reshape(part, [pl.read(plan, [4]), pl.read(plan, [5]), pl.read(plan, [6])])
    n = 0
    for i in pl.range(pl.tensor.dim(view, 0)):
        for j in pl.range(pl.tensor.dim(view, 1)):
            for k in pl.range(pl.tensor.dim(view, 2)):
                pl.write(out, [n], pl.read(view, [i, j, k]))
                n = n + 1
    return out


def test_a_reshape_is_a_view_exactly_where_numpy_has_one(build):
    x, out = np.arange(120, dtype=np.int32).reshape(5, 4, 6), np.zeros(96, np.int32)
    run = build(regrouped, x, np.zeros(7, np.int64), out)
    cases = []
    for box, column in itertools.product(itertools.product([1, 2, 9], [1, 2, 4], [1, 3, 6]), [0, 4]):
        part = x[1 : 1 + box[0], : box[1], column : column + box[2]]
        shapes = [(a, b, part.size // (a * b)) for a in (1, 2, 4) for b in (1, 2, 3) if part.size % (a * b) == 0]
        cases += [(box, column, part, shape) for shape in [*shapes, (1, 1, part.size + 1)]]
    # A failure costs the vendor's runtime a new process, so it gets a sample.
    cases = cases if hasattr(run, "library") else cases[::37]
    refused = 0
    for box, column, part, shape in cases:
        plan = np.array([*box, column, *shape])
        view = part.reshape(shape) if math.prod(shape) == part.size else part.copy()
        if np.shares_memory(view, x) and (shape[-1] == 1 or view.strides[-1] == 4):
            run(x, plan, out)
            assert_array_equal(out[: part.size], part.ravel())
        else:
            refused += 1
            with pytest.raises(pypto.Error, match="has no view of this shape"):
                run(x, plan, out)
    assert 0 < refused < len(cases)


@pl.jit
def other_views(x: pl.Tensor, row: pl.Scalar[pl.INDEX], out: pl.Out[pl.Tensor]):
    line = x[row, :]
    pl.write(out, [0], pl.read(line, [2]))
    pl.write(out, [1], pl.read(pl.transpose(x, 0, 1), [3, row]))
    pl.write(out, [2], pl.read(pl.reinterpret_view(x, pl.INT16), [row, 3]))
    return out


def test_dropped_axes_transposes_and_other_dtypes(build):
    x, out = (np.arange(12, dtype=np.int32) * 65537).reshape(3, 4), np.zeros(3, np.int32)
    run = build(other_views, x, 2, out)
    run(x, 2, out)
    assert out.tolist() == [10 * 65537, 11 * 65537, 9]
    with pytest.raises(pypto.Error, match=r"(?s)out of bounds for `line`.*pl.read\(line"):
        run(x, 3, out)


@pl.jit
def awkward(int: pl.Tensor, größe: pl.Out[pl.Tensor]):
    M_PI = pl.read(int, [0])  # */ ??/
    args = M_PI + 1  # C:\
    pl.write(größe, [0], args)
    return größe


def test_names_and_comments_stay_text(build):
    out = np.zeros(1, np.int32)
    build(awkward, out + 6, out)(out + 6, out)
    assert out[0] == 7


def test_a_run_without_launches_has_a_task_to_end_it(stand_in):
    out = np.zeros(1, np.int32)
    assert [task["name"] for task in stand_in(awkward, out + 6, out)(out + 6, out).tasks] == ["join"]


def test_an_assertion_stops_the_run_at_its_line(build):
    @pl.jit
    def guarded(cells: pl.InOut[pl.Tensor]):
        assert pl.read(cells, [0]) > 0, "100% positive"
        pl.write(cells, [1], 7)

    cells = np.array([1, 0], np.int32)
    run = build(guarded, cells)
    run(cells)
    assert cells.tolist() == [1, 7]
    with pytest.raises(pypto.Error, match=r"(?s)assertion failed: 100% positive.*assert pl.read"):
        run(np.zeros(2, np.int32))


def test_scalars_and_arrays_are_printed(stand_in, capfd):
    @pl.jit
    def talkative(x: pl.Tensor):
        squares = pl.array.create(4, pl.INT64)
        for n in pl.range(4):
            squares[n] = n * n
        pl.print('"half" %d', pl.read(x, [0]))
        pl.print("squares", squares)

    x = np.array([0.5], np.float32)
    stand_in(talkative, x)(x)
    assert capfd.readouterr().out == '"half" %d: 0.5\nsquares: 0 1 4 9\n'


def test_a_variable_holds_views_of_other_shapes_or_none_yet(build):
    @pl.jit
    def chosen(x: pl.Tensor, cells: pl.InOut[pl.Tensor]):
        if pl.read(cells, [0]) > 0:
            view = x[1:3, :]
        else:
            view = x[0:3, :]
        pl.write(cells, [1], pl.read(view, [0, 1]) + pl.tensor.dim(view, 0))
        for n in pl.range(pl.read(cells, [0])):
            last = pl.slice(x, [n + 1, 4], [0, 0])
        pl.write(cells, [2], pl.tensor.dim(last, 0))

    x, cells = np.arange(0, 160, 10, dtype=np.int64).reshape(4, 4), np.zeros(3, np.int64)
    run = build(chosen, x, cells)
    for count, expected in ((3, [50 + 2, 3]), (0, [10 + 3, 0])):
        cells[0] = count
        run(x, cells)
        assert cells[1:].tolist() == expected
