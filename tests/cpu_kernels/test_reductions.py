import itertools

import numpy as np

from pypto.ops import primitives as p
from pypto_core import DataType

from .harness import DTYPES, case, put_whole, samples, small, whole, with_scalars, zeros

FP32, INT32 = DataType.FP32, DataType.INT32
NUMBERS = [dtype for dtype in DTYPES if dtype not in (DataType.BOOL, DataType.FP8E8M0)]


def without_negative_zero(x):
    """Which zero `max` and `min` give depends on the order."""
    return np.where(x.astype(np.float32) == 0, np.zeros_like(x), x)


def test_reductions_along_each_axis(native, rng):
    def reduces(axis):
        def body(terms, signs, anything, total, product, greatest, least, first_greatest, first_least, count):
            put_whole(p.reduce("sum", whole(terms), axis, count), total)
            put_whole(p.reduce("prod", whole(signs), axis, count), product)
            for fn, output in {"max": greatest, "min": least, "argmax": first_greatest, "argmin": first_least}.items():
                put_whole(p.reduce(fn, whole(anything), axis, count), output)

        return body

    layouts = [((9, 150), 1), ((9, 37), 0), ((19, 1061), 0), ((3, 5, 18), 1), ((7, 1), 0), ((4, 1), 1), ((2, 3, 64), 2)]
    cases = []
    for dtype, (shape, axis) in [*zip(NUMBERS, itertools.cycle(layouts)), *((FP32, layout) for layout in layouts)]:
        reduced = (*shape[:axis], 1, *shape[axis + 1 :])
        signs = rng.choice([1, 3] if dtype.is_integer else [1, -1], shape).astype(dtype.numpy)
        tensors = [small(dtype, shape, rng), signs, without_negative_zero(samples(dtype, shape, rng))]
        tensors += [np.ones(reduced, kind.numpy) for kind in [dtype] * 4 + [INT32] * 2]
        counts = [(count,) for count in {0, 1, min(5, shape[axis]), shape[axis] - 1, shape[axis]}]
        cases += with_scalars((dtype, shape, axis), reduces(axis), tensors, counts)
    native.agrees(cases)


def test_a_fused_softmax(native, rng):
    def body(a, b):
        x = whole(a)
        e = p.map_("exp", (p.map_("sub", (x, p.reduce("max", x, 1, a.shape[1]))),))
        put_whole(p.map_("div", (e, p.reduce("sum", e, 1, a.shape[1]))), b)

    for run in native(case(n, body, np.float32(rng.normal(size=(5, n))), zeros(FP32, (5, n))) for n in (7, 64, 1001)):
        e = np.exp(run.args[0].astype(np.float64))
        np.testing.assert_allclose(run.got[1], e / e.sum(1, keepdims=True), rtol=2e-6)


def test_argsort(native, rng):
    def body(a, b):
        put_whole(p.argsort(whole(a)), b)

    layouts = [*((dtype, (3, 45)) for dtype in NUMBERS), *((FP32, (2, 2, n)) for n in (1, 32, 64, 65, 1000))]
    native.agrees(case(layout, body, samples(*layout, rng), zeros(INT32, layout[1])) for layout in layouts)
