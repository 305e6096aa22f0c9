import itertools

import numpy as np
import pytest

from pypto.ops import primitives as p
from pypto.ops.primitives import compute
from pypto.ops.rounding import ROUND_MODES
from pypto.ops.scalar_functions import COMPARISONS
from pypto_core import DataType

from .harness import DTYPES, FLOATS, assert_same_bits, case, put_whole, samples, whole, zeros

E8M0 = DataType.FP8E8M0
TRANSCENDENTAL = ("exp", "log", "sin", "cos")


def row(tile, tensor, n):
    p.store(tile, tensor, (n, 0), tile.shape)


def test_every_function_of_every_dtype(native, rng):
    def cases(dtype):
        known = (
            compute.ON_FLOATS
            if dtype.is_float
            else compute.ON_INTEGERS
            if dtype.is_integer
            else ["and", "or", "xor", "not"]
        )
        names = [fn for fn in known if fn not in TRANSCENDENTAL]

        def body(a, b, numbers, masks):
            x, y = whole(a), whole(b)
            for n, fn in enumerate(names):
                result = p.map_(fn, (x,) if fn in compute.UNARY else (x, y))
                row(result, masks if fn in COMPARISONS else numbers, n)

        inputs, shape = [samples(dtype, (1, 1504), rng) for _ in "ab"], (len(names), 1504)
        return case((dtype, names), body, *inputs, zeros(dtype, shape), zeros(DataType.BOOL, shape))

    for run in native(map(cases, DTYPES)):
        if run.args[0].dtype == DataType.FP4.numpy:  # it makes a zero of NaN, whose sign depends on the CPU
            for numbers in (run.got[2], run.expected[2]):
                numbers[numbers == 0] = 0
        run.assert_same()


def conversion(source, targets, modes, x):
    def body(a, *outputs):
        tile = whole(a)
        for (output, target), (n, mode) in itertools.product(zip(outputs, targets, strict=True), enumerate(modes)):
            row(p.convert(tile, target, mode), output, n)

    return case((source, targets, modes), body, x, *(zeros(target, (len(modes), x.size)) for target in targets))


def settled(x):
    """Without the numbers just above the least FP8E8M0, which releases of ml_dtypes round differently."""
    with np.errstate(all="ignore"):
        wide = x.astype(np.float32)
    return np.where((wide > 2.0**-127) & (wide < 1.5 * 2.0**-127), np.zeros_like(x), x)


def near_ties(rng):
    """FP32 numbers on, just below and just above the middle between two neighbours of each narrower format."""
    bits = rng.integers(0, 1 << 32, 4096, np.uint32)
    bits[::2] = bits[::2] & 0x807FFFFF | rng.integers(100, 145, 2048, np.uint32) << 23
    places = rng.choice(np.uint32([12, 13, 14, 15, 17, 19, 20, 21, 22]), 4096)
    ties = (bits >> places | 1) << places
    return np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)


def test_conversions_in_every_mode(native, rng):
    numbers = np.concatenate([samples(DataType.FP32, 4096, rng), near_ties(rng)])[None]
    cases = [conversion(DataType.FP32, [target], ROUND_MODES, numbers) for target in DTYPES if target is not E8M0]
    cases.append(conversion(DataType.FP32, [E8M0], ROUND_MODES, settled(numbers)))
    for source in (DataType.INT32, DataType.INT64, DataType.UINT64):
        cases.append(conversion(source, [DataType.FP32, DataType.BF16], ROUND_MODES, samples(source, (1, 2048), rng)))
    native.agrees(cases)


def test_conversions_between_all_dtypes(native, rng):
    def inputs(source):
        if source.bits > 16 or source is DataType.BOOL:
            return samples(source, (1, 2048), rng)
        return np.arange(1 << source.bits, dtype=f"u{source.get_byte()}").view(source.numpy)[None]

    def cases(source):
        modes = rng.choice(ROUND_MODES, len(DTYPES)).tolist()

        def body(a, *outputs):
            tile = whole(a)
            for output, mode in zip(outputs, modes, strict=True):
                put_whole(p.convert(tile, output.dtype, mode), output)

        x = settled(inputs(source))
        return case((source, modes), body, x, *(zeros(target, x.shape) for target in DTYPES))

    native.agrees(map(cases, DTYPES))


def test_ties_of_the_default_cast_go_away_from_zero(native):
    x = np.float32([[1 + 2**-8, -1 - 2**-8, 1 + 2**-11, 2.5, -0.5, np.inf]])
    (run,) = native([conversion(DataType.FP32, [DataType.BF16, DataType.FP16, DataType.INT32], ["round", "rint"], x)])
    bf16, fp16, int32 = (got.astype(np.float64).tolist() for got in run.got[1:])
    assert [line[:2] for line in bf16] == [[1 + 2**-7, -1 - 2**-7], [1, -1]]
    assert [line[2] for line in fp16] == [1 + 2**-10, 1]
    assert [line[3:] for line in int32] == [[3, -1, 2**31 - 1], [2, 0, 2**31 - 1]]


@pytest.mark.parametrize("dtype", [DataType.FP16, DataType.BF16])
def test_each_step_of_a_fused_chain_is_rounded(native, dtype):
    def body(a, b):
        put_whole(p.map_("sub", (p.map_("add", (whole(a), 4096.0)), 4096.0)), b)

    (run,) = native([case(dtype, body, np.ones((2, 16), dtype.numpy), np.ones((2, 16), dtype.numpy))])
    assert not run.got[1].any()


def test_transcendental_functions_are_within_two_ulp(native, rng):
    def body(a, b):
        for n, fn in enumerate(TRANSCENDENTAL):
            row(p.map_(fn, (whole(a),)), b, n)

    parts = [rng.uniform(-limit, limit, 1 << 15) for limit in (2, 110, 5e5)]
    parts += [rng.integers(-300000, 300000, 1 << 14) * (np.pi / 2), 1 + rng.normal(0, 0.01, 1 << 14)]
    x = np.concatenate([*map(np.float32, parts), samples(DataType.FP32, 1 << 15, rng)])[None]
    (run,) = native([case("", body, x, zeros(DataType.FP32, (4, x.size)))])
    with np.errstate(all="ignore"):
        for fn, got in zip(TRANSCENDENTAL, run.got[1], strict=True):
            exact = getattr(np, fn)(x[0].astype(np.float64))
            nearest = exact.astype(np.float32)
            usual = np.isfinite(nearest) & (exact != 0)
            assert_same_bits(got[~usual], nearest[~usual], fn)
            assert (np.abs(got - exact) / np.spacing(np.abs(nearest)))[usual].max() <= 2, fn


def test_broadcasts_selects_and_scalars_in_odd_shapes(native, rng):
    def body(full, column, line, mask, output, number):
        x = p.select(whole(mask), whole(full), whole(column))
        x = p.select(
            p.map_("not", (p.broadcast(whole(mask), full.shape),)), x, p.select(whole(mask), whole(line), number)
        )
        put_whole(x, output)

    shapes = itertools.cycle([(3, 37), (5, 1), (2, 3, 17), (7, 8), (2, 1, 3, 2, 5)])
    cases = []
    for dtype, shape in zip(DTYPES, shapes, strict=False):
        column, line = (*shape[:-1], 1), (1,) * (len(shape) - 1) + shape[-1:]
        inputs = [samples(dtype, part, rng) for part in (shape, column, line)]
        mask = samples(DataType.BOOL, shape, rng)
        cases.append(case((dtype, shape), body, *inputs, mask, zeros(dtype, shape), -2.7))
    native.agrees(cases)


def test_fill_and_iota(native):
    def filled(output, integer, number):
        for n, value in enumerate((integer, number, 300, -1.5, True)):
            row(p.fill(value, (1, 19), output.dtype), output, n)
        row(p.empty((1, 19), output.dtype), output, 5)

    def counted(output):
        places = [p.iota(output.shape, axis) for axis in range(3)]
        put_whole(p.map_("add", (p.map_("mul", (places[0], 100)), p.map_("sub", (places[2], places[1])))), output)

    cases = [case(dtype, filled, np.ones((6, 19), dtype.numpy), 2**24 + 2**16 + 1, 2.6) for dtype in DTYPES]
    native.agrees([*cases, case("iota", counted, zeros(DataType.INT32, (3, 4, 21)))])


def test_moving_floats_keeps_the_bits_of_nans(native):
    def body(a, mask, b):
        put_whole(p.select(whole(mask), p.permute(whole(a), (1, 0)), 0.0), b)

    cases = []
    for dtype in FLOATS[4:]:
        ones = np.iinfo(f"u{dtype.get_byte()}").max
        x = (ones - np.arange(400) * (ones >> 14)).astype(f"u{dtype.get_byte()}").reshape(20, 20).view(dtype.numpy)
        cases.append(case(dtype, body, x, np.ones((20, 20), bool), zeros(dtype, (20, 20))))
    for run in native(cases):
        assert run.got[2].tobytes() == run.args[0].T.tobytes(), run.label
