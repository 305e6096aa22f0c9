import numpy as np

from pypto.ops import control
from pypto.ops import primitives as p
from pypto_core import DataType

from .harness import CLIPPED, OUTSIDE, c_text, case, loop, put_whole, samples, small, whole, with_scalars, zeros

FP32, INT32 = DataType.FP32, DataType.INT32
WIDTHS = [DataType.INT8, DataType.BF16, FP32, DataType.INT64]


def plus_one(tile):
    return p.map_("add", (tile, 1))


BOXES = [
    (0, 0, 4, 20),
    (2, 3, 4, 20),
    (1, 1, 3, 17),
    (5, 30, 4, 20),
    (6, 39, 1, 1),
    (9, 99, 0, 5),
    (7, 0, 1, 1),
    (0, -1, 2, 2),
]


def test_the_bounds_rule(native, rng):
    def loads(a, b, row, column, rows, columns):
        p.store(p.load(a, (row, column), (4, 20), (rows, columns)), b, (1, 1), (4, 20))

    def copies(a, b, row, column, rows, columns):
        p.store(p.load(a, (0, 0), (4, 20), (4, 20)), b, (row, column), (rows, columns))

    def computes(a, b, row, column, rows, columns):
        p.store(plus_one(p.load(a, (row, column), (4, 20), (rows, columns))), b, (row, column), (rows, columns))

    def accumulates(a, b, row, column, rows, columns):
        p.accumulate(p.load(a, (0, 0), (4, 20), (4, 20)), b, (row, column), (rows, columns))

    def inserts(a, b, row, column, rows, columns):
        put_whole(p.insert(whole(b), plus_one(p.load(a, (0, 0), (4, 20), (4, 20))), (row, column), (rows, columns)), b)

    def windows(a, b, row, column, rows, columns):
        p.store(p.window(whole(a), (row, column), (4, 20)), b, (0, 0), (4, 20))

    cases = []
    for body in (loads, copies, computes, accumulates, inserts, windows):
        for dtype in WIDTHS:
            cases += with_scalars((body.__name__, dtype), body, [small(dtype, (7, 40), rng) for _ in "ab"], BOXES)
        columns = [small(FP32, (40, 7), rng).T for _ in "ab"]
        backwards = [small(FP32, (7, 40), rng)[::-1] for _ in "ab"]
        cases += with_scalars((body.__name__, "DN"), body, columns, BOXES)
        cases += with_scalars((body.__name__, "reversed"), body, backwards, BOXES)
    native.agrees(cases)


def test_faults_carry_the_shape_and_the_position(native):
    def body(a, row):
        p.store(p.fill(1, (2, 2), FP32), a, (row, 1), (2, 2))

    clipped, outside = native(with_scalars("", body, [zeros(FP32, (3, 5))], [(2,), (3,)]))
    assert (clipped.fault, clipped.fault_numbers, clipped.got[0].sum()) == (CLIPPED, [3, 5], 2)
    assert (outside.fault, outside.fault_numbers, outside.got[0].sum()) == (OUTSIDE, [3, 5, 3, 1], 0)


def test_a_loaded_tile_never_sees_a_later_store(native, rng):
    def shifts(a, b, c):
        put_whole(plus_one(whole(a)), b)

    def keeps(a, b, c):
        old = p.window(whole(a), (1, 0), (3, 32))
        put_whole(p.fill(9, b.shape, FP32), b)
        p.store(old, c, (0, 0), old.shape)

    def keeps_across_a_loop(a, b, c):
        old = plus_one(whole(a))
        loop(0, 4, 1, [], lambda n: p.put(b, (n, n), 7.0))
        put_whole(old, c)

    def transposes(a, b, c):
        p.store(p.permute(p.load(a, (0, 0), (4, 4), (4, 4)), (1, 0)), b, (0, 0), (4, 4))

    def multiplies_first(a, b, c):
        product = p.contract(p.load(a, (0, 0), (4, 4), (4, 4)), whole(a), None, (4, 32, 4))
        put_whole(p.fill(9, b.shape, FP32), b)
        put_whole(product, c)

    def scatters(a, b, c):
        old = whole(a)
        p.scatter(b, p.iota((1, 32), 1), p.fill(9, (1, 32), FP32), (1, 32))
        put_whole(old, c)

    def accumulates(a, b, c):
        p.accumulate(whole(a), b, (0, 0), a.shape)

    cases = []
    for body in (shifts, keeps, keeps_across_a_loop, transposes, multiplies_first, scatters, accumulates):
        memory = small(FP32, (12, 40), rng)
        first = case(body.__name__, body, memory[:4, :32], memory[:4, :32], zeros(FP32, (4, 32)))
        for row, column in [(0, 0), (0, 1), (1, 0), (3, 8), (8, 0)]:
            other = memory[row : row + 4, column : column + 32]
            cases.append(first.again(first.args[0], other, first.args[2]))
    native.agrees(cases)


def test_stores_into_an_output_too_large_for_the_cache(native, rng):
    def body(a, b, row, column):
        p.store(plus_one(whole(a)), b, (row, column), a.shape)

    cases = []
    for dtype in (DataType.BF16, FP32):
        output = zeros(dtype, (3072, 4096 // dtype.get_byte()))
        cases += with_scalars(dtype, body, [small(dtype, (32, 128), rng), output], [(5, 64), (5, 1), (3060, 0)])
    native.agrees(cases)


def test_rearranging(native, rng):
    def permutes(axes):
        return lambda a, b: put_whole(p.permute(whole(a), axes), b)

    def reshapes(a, b):
        put_whole(p.reshape(p.permute(p.reshape(whole(a), (3, 2, 20)), (1, 0, 2)), b.shape), b)

    def bitcasts(a, b):
        put_whole(p.bitcast(whole(a), b.dtype), b)

    def repeats(a, b):
        put_whole(p.reshape(p.broadcast(p.load(a, (0, 1), (6, 1), (6, 1)), (6, 20)), b.shape), b)

    cases = []
    for dtype in WIDTHS:
        for shape, axes in [((37, 50), (1, 0)), ((3, 17, 19), (2, 0, 1)), ((2, 3, 1, 4, 5), (3, 2, 0, 4, 1))]:
            x = samples(dtype, shape, rng)
            cases.append(case((dtype, axes), permutes(axes), x, zeros(dtype, x.transpose(axes).shape)))
        part = samples(dtype, (6, 24), rng)[:, :20]
        cases += [case(dtype, body, part, zeros(dtype, (4, 30))) for body in (reshapes, repeats)]
        cases.append(case(dtype, bitcasts, part, zeros(DataType.UINT32, (6, 5 * dtype.get_byte()))))
    native.agrees(cases)


def test_take_and_scatter(native, rng):
    def body(data, places, values, taken, updated, rows):
        indices = whole(places)
        for n, source in enumerate((data, whole(data))):
            p.store(p.take(source, indices, (rows, 9)), taken, (3 * n, 0), (3, 10))
        put_whole(p.scatter(whole(data), indices, whole(values), (rows, 9)), updated)
        p.scatter(data, indices, whole(values), (rows, 10))

    cases = []
    for dtype, index_type in zip(WIDTHS, [np.int32, np.int64] * 2, strict=True):
        places = rng.integers(0, 20, (3, 10)).astype(index_type)
        places[2, 4] = 20
        tensors = [samples(dtype, (4, 8), rng)[:, :5], places, samples(dtype, (3, 10), rng)]
        cases += with_scalars(dtype, body, [*tensors, zeros(dtype, (6, 10)), zeros(dtype, (4, 5))], [(0,), (2,), (3,)])
    native.agrees(cases)
    assert cases[-1].fault_numbers == [20, 20]


def test_rows_gathered_in_a_loop_take_no_copy_of_the_tile(native, rng):
    def body(table, places, output):
        def step(n, rows):
            def gather():
                return [p.insert(rows, p.load(table, (place, 0), (1, 64), (1, 64)), (n, 0), (1, 64))]

            place = p.get(places, (n,))
            return control.branch(p.scalar("ge", (place, 0)), gather, lambda: [rows])

        put_whole(loop(0, 16, 1, [p.fill(-1, (16, 64), FP32)], step)[0], output)

    run = case("", body, small(FP32, (9, 64), rng), rng.integers(-2, 9, 16).astype(np.int32), zeros(FP32, (16, 64)))
    native.agrees([run])
    assert "pt_copy(" not in c_text(run.function)


def test_every_other_element_is_copied_up_to_the_very_end(native, rng):
    def copy(x, y):
        put_whole(whole(x), y)

    cases = []
    for dtype in (np.int8, np.float16, np.float32):
        for columns in (4, 16, 17, 48):
            pairs = rng.integers(-99, 99, (3, 2 * columns)).astype(dtype)
            cases.append(case((dtype, columns), copy, pairs[:, 1::2], np.zeros((3, columns), dtype)))
    native.agrees(cases)
