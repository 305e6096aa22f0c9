import numpy as np

from pypto.ops import control
from pypto.ops import primitives as p
from pypto_core import DYNAMIC, DataType, TensorLayout

from .harness import case, loop, with_scalars, zeros

FP32 = DataType.FP32
NOTHING = [(0, 0), (0, 0)]


def mark(tensor, row, column, shape=(2, 4)):
    p.store(p.fill(1, shape, FP32), tensor, (row, column), shape)


def test_footprints_are_tight_for_bands_blocks_and_views(native):
    def body(band, by_blocks, by_loop, by_view, by_data, unused, start):
        mark(band, start, 3)
        mark(by_blocks, p.scalar("add", (p.scalar("mul", (p.block_idx(), 2)), start)), 0)
        loop(start, 20, 5, [], lambda n: mark(by_loop, 1, n))
        mark(p.view_axes(p.subview(by_view, (start, 10), (8, 6)), (1, 0)), 1, 2)
        mark(by_data, p.scalar_cast(p.get(band, (start, 3)), DataType.INDEX), start)

    (run,) = native([case("", body, *(zeros(FP32, (30, 40)) for _ in range(6)), 6, blocks=3)])
    run.assert_same()
    assert run.footprints == [
        [(6, 8), (3, 7)],
        [(6, 12), (0, 4)],
        [(1, 3), (6, 20)],
        [(8, 12), (11, 13)],
        [(0, 30), (6, 10)],
        NOTHING,
    ]


def test_footprints_hold_every_write_for_random_offsets(native, rng):
    functions = ["add", "sub", "mul", "floordiv", "mod", "min", "max", "shl", "shr", "and", "xor", "cast", "if"]

    def offset(atoms, depth):
        if depth == 0:
            return atoms[rng.integers(len(atoms))]
        fn, a, b = str(rng.choice(functions)), offset(atoms, depth - 1), offset(atoms, rng.integers(depth))
        if fn == "cast":
            return p.scalar_cast(a, DataType.UINT4)
        if fn == "if":
            return control.branch(p.scalar("lt", (a, b)), lambda: [p.scalar("neg", (a,))], lambda: [b])[0]
        return p.scalar(fn, (a, int(rng.choice([3, 4, -2])) if fn in ("floordiv", "mod") else b))

    def body(a, x, y):
        def step(n):
            place = p.scalar("add", (offset([x, y, n, n, 2, 5], 2), 100))
            inside = p.scalar("and", (p.scalar("ge", (place, 0)), p.scalar("lt", (place, 200))))
            control.branch(inside, lambda: p.put(a, (place,), 1) or ())

        loop(*[(x, y, 2), (y, x, -3), (-3, 8, 4)][rng.integers(3)], [], step)

    rows = [(0, 7), (-9, 4), (3, 12), (2**62, 2**62 + 5)]
    runs = native(run for n in range(60) for run in with_scalars(n, body, [zeros(FP32, 200)], rows))
    for run in runs:
        run.assert_same()
        (((low, high),),), written = run.footprints, np.flatnonzero(run.got[0])
        assert 0 <= low <= high <= 200
        assert ((low <= written) & (written < high)).all(), run.label
    assert sum(run.footprints[0] != [(0, 200)] for run in runs) > len(runs) / 2


def test_a_retyped_view_keeps_its_box_and_an_unbound_one_is_empty(native):
    def body(a, extents, start):
        mark(p.retype(p.subview(a, (start, 10), (8, 6)), (DYNAMIC, DYNAMIC), TensorLayout.ND, False), 1, 2)
        unbound = p.no_tensor((3, 5), FP32, TensorLayout.ND, False)
        for axis in range(2):
            p.put(extents, (axis,), p.extent_of(unbound, axis))

    (run,) = native([case("", body, zeros(FP32, (30, 40)), np.full(2, 7, np.int64), 6)])
    run.assert_same()
    assert run.footprints[0] == [(7, 9), (12, 16)]
    assert np.argwhere(run.got[0])[[0, -1]].tolist() == [[7, 12], [8, 15]]
    assert run.got[1].tolist() == [0, 0]
