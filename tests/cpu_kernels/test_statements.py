import itertools

from pypto.ops import control
from pypto.ops import primitives as p
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS
from pypto_core import DataType

from .harness import (
    DIVISION_BY_ZERO,
    DTYPES,
    NOT_A_VIEW,
    REQUIRE_FAILED,
    ZERO_STEP,
    case,
    loop,
    loop_while,
    samples,
    with_scalars,
    zeros,
)

FP32, INT64 = DataType.FP32, DataType.INT64
INTEGERS = [0, 1, -1, 7, -7, 63, 64, 2**31, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.5, -7.25, 3e38, 1e-45, float("inf"), float("nan")]


def test_scalar_arithmetic(native):
    def computes(names):
        def body(output, a, b):
            for n, fn in enumerate(sorted(names, key=lambda fn: fn in ("floordiv", "mod"))):
                p.put(output, (n,), p.scalar(fn, (a,) if fn in ("neg", "abs") else (a, b)))

        return body

    integer_body = computes([name for name, function in SCALAR_FUNCTIONS.items() if function.on_integers])
    float_body = computes([name for name, function in SCALAR_FUNCTIONS.items() if function.on_floats])
    cases = with_scalars("integers", integer_body, [zeros(INT64, 20)], list(itertools.product(INTEGERS, repeat=2)))
    cases += with_scalars("floats", float_body, [zeros(FP32, 20)], list(itertools.product(FLOATS, repeat=2)))
    cases += with_scalars("mixed", float_body, [zeros(FP32, 20)], list(itertools.product(INTEGERS, FLOATS)))
    native.agrees(cases)
    assert cases[0].fault == DIVISION_BY_ZERO


def test_single_elements_convert_between_all_dtypes(native, rng):
    def body(source, *targets):
        def step(n):
            for target in targets:
                p.put(target, (n,), p.get(source, (n,)))

        loop(0, 200, 1, [], step)

    native.agrees(
        case(dtype, body, samples(dtype, 200, rng), *(zeros(target, 200) for target in DTYPES)) for dtype in DTYPES
    )


def test_loops(native):
    def counts(output, start, stop, step):
        def swap(n, a, b, last):
            return b, p.scalar("add", (a, 1)), n

        first = [p.scalar_cast(number, DataType.INDEX) for number in (0, 100, -5)]
        for n, result in enumerate(loop(start, stop, step, first, swap)):
            p.put(output, (n,), result)

    def halves(output, number):
        def step(left, tile):
            doubled = p.map_("mul", (tile, 2))
            control.cond(p.scalar("gt", (left, 0)))
            return p.scalar("floordiv", (left, 2)), doubled

        p.store(loop_while([number, p.fill(1, (3,), INT64)], step)[1], output, (0,), (3,))
        p.require(p.scalar("lt", (number, 50)), "too large")

    ranges = [
        (0, 5, 0),
        (0, 5, 1),
        (5, 5, 1),
        (9, 0, -4),
        (0, 9, -1),
        (2**63 - 9, 2**63 - 1, 5),
        (0, -(2**63), -(2**63)),
    ]
    cases = with_scalars("for", counts, [zeros(INT64, 3)], ranges)
    cases += with_scalars("while", halves, [zeros(INT64, 3)], [(0,), (9,), (50,)])
    native.agrees(cases)
    assert (cases[0].fault, cases[-1].fault) == (ZERO_STEP, REQUIRE_FAILED)


def test_views(native):
    def mark(view, output):
        for axis in range(len(view.shape)):
            p.put(output, (axis,), p.extent_of(view, axis))
        last = tuple(p.scalar("sub", (p.extent_of(view, axis), 1)) for axis in range(len(view.shape)))
        p.put(view, last, 99)

    def slices(a, output, start, count):
        mark(p.view_axes(p.subview(a, (start, 1, 2), (1, count, 9)), (2, None, 1)), output)

    def reshapes(a, output, rows, columns, first, second):
        view = p.view_shape(p.subview(a, (0, 0, 0), (4, rows, columns)), (first, 1, second))
        p.put(view, (1, 0, 0), 5)
        mark(view, output)

    def reinterprets(a, output, columns):
        mark(p.view_dtype(p.subview(a, (1, 1, 1), (2, 2, columns)), INT64), output)
        mark(p.view_dtype(a, DataType.INT8), output)

    tensors = [zeros(DataType.INT32, (4, 6, 8)), zeros(INT64, 3)]
    cases = with_scalars("slices", slices, tensors, [(0, 2), (3, 9), (4, 1), (-1, 1), (1, 0)])
    cases += with_scalars("dtypes", reinterprets, tensors, [(4,), (5,), (1,)])
    shapes = [
        (6, 8, 2, 96),
        (6, 8, 64, 3),
        (3, 8, 4, 24),
        (6, 4, 24, 4),
        (6, 1, 24, 1),
        (6, 1, 4, 6),
        (3, 8, 12, 8),
        (6, 4, 12, 8),
    ]
    cases += with_scalars("shapes", reshapes, tensors, [*shapes, (6, 8, -2, -96), (6, 8, 5, 5)])
    native.agrees(cases)
    assert (cases[-1].fault, cases[-1].fault_numbers) == (NOT_A_VIEW, [4, 6, 8, 5, 1, 5])
