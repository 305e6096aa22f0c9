import itertools

import numpy as np
import pytest

from pypto.ops import control
from pypto.ops import primitives as p
from pypto_backend_cpu import kernels
from pypto_core import ConfigError, DataType

from .harness import case, loop, put_whole, small, whole, with_scalars, zeros

FP32, BF16, INT8 = DataType.FP32, DataType.BF16, DataType.INT8
FACTORS = [FP32, DataType.FP16, BF16, INT8, DataType.INT32]


def sum_type(dtype):
    return FP32 if dtype.is_float else DataType.INT32


def factors(dtype, shape, rng, transposed=False):
    made = shape[::-1] if transposed else shape
    x = rng.integers(-128, 128, made).astype(np.int8) if dtype is INT8 else small(dtype, made, rng)
    return x.T if transposed else x


def product(a, b, c, m, n, k):
    put_whole(p.contract(whole(a), whole(b), whole(c), (m, n, k)), c)


def test_every_layout_and_extent(native, rng):
    sizes = (35, 150, 1100)
    extents = [
        sizes,
        (0, 5, 5),
        (5, 5, 0),
        (1, 1, 1),
        (1, 150, 1024),
        (16, 64, 512),
        (8, 3, 1099),
        (6, 128, 63),
        (2, 70, 256),
        *((rows, 128, 64) for rows in range(1, 6)),
    ]
    extents += [tuple(int(rng.integers(1, size)) for size in sizes) for _ in range(4)]
    cases = []
    for dtype, a_turned, b_turned in itertools.product(FACTORS, (False, True), (False, True)):
        a, b = factors(dtype, (35, 1100), rng, a_turned), factors(dtype, (1100, 150), rng, b_turned)
        cases += with_scalars(
            (dtype, a_turned, b_turned), product, [a, b, small(sum_type(dtype), (35, 150), rng)], extents
        )
    native.agrees(cases)


def test_blocks_past_the_first_and_operands_that_are_not_copied(native, rng):
    cases = []
    for dtype, (m, n, k), a_turned in itertools.product(
        FACTORS, [(2, 2112, 16), (13, 600, 70), (110, 150, 20), (16, 16, 16), (7, 96, 128)], (False, True)
    ):
        a, b = factors(dtype, (m, k), rng, a_turned), factors(dtype, (k, n), rng)
        cases += with_scalars((dtype, m, a_turned), product, [a, b, small(sum_type(dtype), (m, n), rng)], [(m, n, k)])
    native.agrees(cases)


def test_long_rows_are_taken_in_stretches(native, rng):
    cases = []
    for dtype in FACTORS:
        a, b = factors(dtype, (9, 6200), rng), factors(dtype, (6200, 7), rng, transposed=True)
        extents = [(9, 7, 6200), (8, 4, 4096), (5, 5, 4095)]
        cases += with_scalars(dtype, product, [a, b, small(sum_type(dtype), (9, 7), rng)], extents)
    native.agrees(cases)


def test_other_dtypes_shapes_and_strides(native, rng):
    def fresh(a, b, c, m, n, k):
        put_whole(p.contract(whole(a), whole(b), None, (m, n, k)), c)

    cases = []
    for dtype, (m, n, k) in zip(
        [*FACTORS, DataType.FP8E4M3FN, DataType.INT4, DataType.UINT8, DataType.INT64, BF16, INT8],
        [(200, 17, 9), (1, 1, 70), (3, 1, 70), (2, 33, 1), *[(5, 20, 13)] * 5, (200, 70, 520), (200, 20, 1030)],
        strict=True,
    ):
        a, b = factors(dtype, (m, 2 * k), rng)[:, ::2], factors(dtype, (k, 3 * n), rng)[::-1, ::3]
        c = small(sum_type(dtype), (m, n), rng)
        cases += with_scalars(dtype, fresh, [a, b, c], [(m, n, k), (m - 1, n, k), (m, n, 0)])
    native.agrees(cases)


def test_loops_over_k_give_the_sum_of_their_steps(native, rng):
    """Steps are joined where they follow each other in memory. These do, do not, or are interrupted."""

    def body(a, b, c, d, stride, restart, watched, overwritten):
        def step(n, first, second):
            start = p.scalar("mul", (n, stride))
            left = p.load(a, (0, start), (5, 32), (5, 32))
            right = p.permute(p.load(b, (0, start), (20, 32), (20, 32)), (1, 0))
            (first,) = control.branch(
                p.scalar("eq", (n, restart)),
                lambda: [p.contract(left, right, None, (5, 20, 32))],
                lambda: [p.contract(left, right, first, (5, 20, 32))],
            )
            second = p.contract(left, right, second, (5, 20, 32))
            control.branch(p.scalar("eq", (n, watched)), lambda: p.store(first, d, (0, 0), (5, 20)) or ())
            control.branch(p.scalar("eq", (n, overwritten)), lambda: p.put(a, (0, 0), 2) or ())
            return first, second

        totals = loop(0, 5, 1, [p.fill(1, c.shape, c.dtype)] * 2, step)
        put_whole(p.map_("sub", (totals[0], p.map_("mul", (totals[1], 3)))), c)

    rows = [
        (32, 0, 9, 9),
        (32, 9, 9, 9),
        (32, 2, 9, 9),
        (16, 0, 9, 9),
        (0, 0, 9, 9),
        (32, 0, 2, 9),
        (32, 0, 9, 2),
        (36, 0, 9, 9),
    ]
    cases = []
    for dtype in (FP32, BF16, INT8):
        outputs = [zeros(sum_type(dtype), (5, 20)) for _ in "cd"]
        cases += with_scalars(
            dtype, body, [factors(dtype, (5, 160), rng), factors(dtype, (20, 160), rng), *outputs], rows
        )
    native.agrees(cases)


def test_rounding_error_is_that_of_fp32(native, rng):
    cases = []
    for dtype, turned in itertools.product(FACTORS[:3], (False, True)):
        a, b = (rng.normal(size=shape).astype(dtype.numpy) for shape in ((9, 700), (700, 700)))
        cases.append(case(dtype, product, a, b.T if turned else b, zeros(FP32, (9, 700)), 9, 700, 700))
    for run in native(cases):
        a, b = (x.astype(np.float64) for x in run.args[:2])
        assert (np.abs(run.got[2] - a @ b) <= 1e-6 * (np.abs(a) @ np.abs(b))).all(), run.label


def test_the_switch_keeps_subnormal_bf16_factors(native, monkeypatch):
    before = kernels.fingerprint()
    monkeypatch.setenv("PYPTO_CPU_BF16_DOT", "0")
    assert kernels.fingerprint() != before
    a, b = np.full((4, 32), 2.0**-130, BF16.numpy), np.full((32, 16), 2.0**100, BF16.numpy)
    (run,) = native([case("", product, a, b, zeros(FP32, (4, 16)), 4, 16, 32)])
    assert (run.got[2] == 2.0**-25).all()
    monkeypatch.setenv("PYPTO_CPU_BF16_DOT", "off")
    with pytest.raises(ConfigError, match="0 or 1"):
        kernels.fingerprint()
