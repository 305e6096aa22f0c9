"""Narrow tiles that `cpu` merges give what they would give one by one, and those that must not be merged are not."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_backend_cpu import build

ROWS, COLS, TILE = 256, 2048, 32
CORE = pl.Level.CORE_GROUP


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(build, "cpu_count", lambda: 2)


@pytest.fixture
def is_merged():
    """Runs a jit function, and tells whether its kernel has a wide form."""

    def run(function, *args, **constants):
        compiled = function.compile(*args, **constants, config=RunConfig(backend="cpu"))
        compiled(*args)
        return "pt_may_merge" in (compiled.output_dir / "program.c").read_text()

    return run


def numbers(*shape):
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@pl.jit
def add_in_tasks(x: pl.Tensor, bias: pl.Tensor, y: pl.InOut[pl.Tensor], STOP: pl.constexpr):
    for r in pl.parallel(0, ROWS, 64):
        for n in pl.range(1, STOP // TILE + 1):
            c = n * TILE - TILE
            with pl.at(level=CORE):
                y[r : r + 64, c : c + TILE] = pl.col_expand_add(x[r : r + 64, c : c + TILE], bias[:, c : c + TILE])


def test_tasks_are_merged_and_still_reported_one_by_one(is_merged):
    x, bias, y = numbers(ROWS, COLS), numbers(1, COLS), np.zeros((ROWS, COLS), np.float32)
    assert is_merged(add_in_tasks, x, bias, y, STOP=COLS - 4 * TILE)
    assert_array_equal(y, np.where(np.arange(COLS) < COLS - 4 * TILE, x + bias, 0))
    on_cpu, on_sim = (
        add_in_tasks.compile(x, bias, y, STOP=COLS, config=RunConfig(backend=name)).run(x, bias, y)
        for name in ("cpu", "sim")
    )
    assert on_cpu.tasks == on_sim.tasks


def test_tasks_whose_tensors_overlap_keep_their_order(is_merged):
    memory, bias = numbers(ROWS * COLS + TILE), numbers(1, COLS)
    expected = memory.copy()
    x, y = (expected[start:][: ROWS * COLS].reshape(ROWS, COLS) for start in (0, TILE))
    for r, c in np.ndindex(ROWS // 64, COLS // TILE):
        box = slice(r * 64, r * 64 + 64), slice(c * TILE, c * TILE + TILE)
        y[box] = x[box] + bias[:, box[1]]
    x, y = (memory[start:][: ROWS * COLS].reshape(ROWS, COLS) for start in (0, TILE))
    assert is_merged(add_in_tasks, x, bias, y, STOP=COLS)
    assert_array_equal(memory, expected)


def test_a_tile_past_the_edge_is_still_an_error(is_merged):
    x = numbers(ROWS, COLS - TILE)
    with pytest.raises(pypto.Error, match=f"{COLS - TILE}. is out of bounds"):
        is_merged(add_in_tasks, x, numbers(1, COLS), numbers(ROWS, COLS), STOP=COLS)


def test_blocks_in_two_dimensions_with_a_carried_tile(is_merged):
    @pl.jit
    def scaled_maxima(x: pl.Tensor, scale: pl.Tensor, y: pl.Out[pl.Tensor]):
        for block in pl.spmd(2 * COLS // TILE):
            half, c = block // (COLS // TILE), block % (COLS // TILE) * TILE
            top = pl.full([1, TILE], pl.FP32, -100.0)
            for r in pl.range(half * 128, half * 128 + 128, 32):
                top = pl.maximum(top, pl.col_max(pl.row_expand_mul(x[r : r + 32, c : c + TILE], scale[r : r + 32, :])))
            y[half : half + 1, c : c + TILE] = top

    x, scale, y = numbers(ROWS, COLS), numbers(ROWS, 1), np.zeros((2, COLS), np.float32)
    assert is_merged(scaled_maxima, x, scale, y)
    assert_array_equal(y, (x * scale).reshape(2, 128, COLS).max(axis=1))


@pytest.mark.parametrize("rows", [1, 4, 16])
def test_a_thin_product(is_merged, rows):
    @pl.jit
    def product(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
        for block in pl.spmd(COLS // 64):
            total = pl.matmul(x[:, 0:64], w[0:64, block * 64 : block * 64 + 64])
            for k in pl.range(64, ROWS, 64):
                total = pl.matmul_acc(total, x[:, k : k + 64], w[k : k + 64, block * 64 : block * 64 + 64])
            y[:, block * 64 : block * 64 + 64] = total

    x, w, y = numbers(rows, ROWS), numbers(ROWS, COLS), np.zeros((rows, COLS), np.float32)
    assert is_merged(product, x, w, y)
    assert_array_equal(y, x @ w)


@pl.jit
def tile_by_tile(x: pl.Tensor, y: pl.InOut[pl.Tensor], HOW: pl.constexpr):
    for c in pl.range(TILE, COLS - 3 * TILE, TILE):
        with pl.at(level=CORE):
            t = x[:, c : c + TILE]
            if HOW == "plain":
                t = pl.neg(t)
            elif HOW == "row sums":
                t = pl.row_expand_add(t, pl.row_sum(t))
            elif HOW == "own place":
                t = pl.add(t, pl.cast(c, pl.INT32))
            elif HOW == "shared tile":
                t = pl.add(t, x[:, 0:TILE])
            elif HOW == "last result":
                t = pl.add(t, y[:, c - TILE : c])
            elif HOW == "counter":
                t = pl.col_expand_add(t, pl.cast(pl.arange(0, [1, TILE], dtype=pl.INT32), pl.FP32))
            y[:, c : c + TILE] = t


BY_HAND = {
    "plain": lambda t, x, y, c: -t,
    "row sums": lambda t, x, y, c: t + t.sum(1, keepdims=True),
    "own place": lambda t, x, y, c: t + c,
    "shared tile": lambda t, x, y, c: t + x[:, :TILE],
    "last result": lambda t, x, y, c: t + y[:, c - TILE : c],
    "counter": lambda t, x, y, c: t + np.arange(TILE),
}


@pytest.mark.parametrize("how", BY_HAND)
def test_only_a_kernel_that_keeps_to_its_columns_is_merged(is_merged, how):
    x, y = numbers(ROWS, COLS), np.zeros((ROWS, COLS), np.float32)
    expected = y.copy()
    for c in range(TILE, COLS - 3 * TILE, TILE):
        expected[:, c : c + TILE] = BY_HAND[how](x[:, c : c + TILE], x, expected, c)
    assert is_merged(tile_by_tile, x, y, HOW=how) == (how == "plain")
    assert_array_equal(y, expected)


@pl.jit
def turn_by_turn(x: pl.Tensor, y: pl.InOut[pl.Tensor], HOW: pl.constexpr):
    for half in pl.spmd(2):
        r = half * 128
        first = x[r : r + 128, 0:TILE]
        scale = pl.row_sum(first)
        for c in pl.range(TILE, COLS - 3 * TILE, TILE):
            t = x[r : r + 128, c : c + TILE]
            if HOW == "plain":
                t = pl.neg(t)
            elif HOW == "column from before":
                t = pl.row_expand_mul(t, scale)
            elif HOW == "in place":
                t = pl.add(t, y[r : r + 128, c : c + TILE])
            elif HOW == "tile from before":
                t = pl.add(t, first)
            elif HOW == "row sums":
                t = pl.row_expand_add(t, pl.row_sum(t))
            elif HOW == "last result":
                t = pl.add(t, y[r : r + 128, c - TILE : c])
            y[r : r + 128, c : c + TILE] = t


TURNS_BY_HAND = {
    "plain": (True, BY_HAND["plain"]),
    "column from before": (True, lambda t, x, y, c: t * x[:, :TILE].sum(1, keepdims=True)),
    "in place": (True, lambda t, x, y, c: t + y[:, c : c + TILE]),
    "tile from before": (False, BY_HAND["shared tile"]),
    "row sums": (False, BY_HAND["row sums"]),
    "last result": (False, BY_HAND["last result"]),
}


@pytest.mark.parametrize("how", TURNS_BY_HAND)
def test_only_a_loop_that_keeps_to_its_columns_takes_longer_steps(is_merged, how):
    merges, by_hand = TURNS_BY_HAND[how]
    x, y = numbers(ROWS, COLS), numbers(COLS, ROWS).reshape(ROWS, COLS)
    expected = y.copy()
    for c in range(TILE, COLS - 3 * TILE, TILE):
        expected[:, c : c + TILE] = by_hand(x[:, c : c + TILE], x, expected, c)
    assert is_merged(turn_by_turn, x, y, HOW=how) == merges
    assert_array_equal(y, expected)


def test_turns_whose_tensors_overlap_keep_their_order(is_merged):
    @pl.jit
    def plus_one(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            for c in pl.range(0, COLS, TILE):
                y[:, c : c + TILE] = pl.add(x[:, c : c + TILE], 1.0)

    memory = numbers(ROWS * COLS + TILE)
    expected = memory.copy()
    x, y = (expected[start:][: ROWS * COLS].reshape(ROWS, COLS) for start in (0, TILE))
    for c in range(0, COLS, TILE):
        y[:, c : c + TILE] = x[:, c : c + TILE] + 1
    assert is_merged(plus_one, *(memory[start:][: ROWS * COLS].reshape(ROWS, COLS) for start in (0, TILE)))
    assert_array_equal(memory, expected)


def test_a_turn_past_the_edge_is_still_an_error(is_merged):
    with pytest.raises(pypto.Error, match=f"{COLS - 4 * TILE}. is out of bounds"):
        is_merged(turn_by_turn, numbers(ROWS, COLS - 4 * TILE), numbers(ROWS, COLS), HOW="plain")


def test_columns_in_the_outer_loop_keep_the_order_of_the_inner_one(is_merged):
    @pl.jit
    def running_sums(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for c in pl.parallel(0, COLS, TILE):
            for r in pl.range(32, ROWS, 32):
                with pl.at(level=CORE):
                    y[r : r + 32, c : c + TILE] = pl.add(y[r - 32 : r, c : c + TILE], x[r : r + 32, c : c + TILE])

    x = numbers(ROWS, COLS)
    y = x.copy()
    assert is_merged(running_sums, x, y)
    assert_array_equal(y, x.reshape(-1, 32, COLS).cumsum(0).reshape(ROWS, COLS))


def test_an_outer_loop_that_also_moves_the_rows_is_not_merged(is_merged):
    @pl.jit
    def stairs(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for n in pl.parallel(COLS // TILE):
            c = n * TILE
            for half in pl.parallel(2):
                r = half * 128 + n
                with pl.at(level=CORE):
                    y[r : r + 32, c : c + TILE] = x[r : r + 32, c : c + TILE]

    x, y = numbers(ROWS, COLS), np.zeros((ROWS, COLS), np.float32)
    below = np.arange(ROWS)[:, None] % 128 - np.arange(COLS) // TILE
    assert not is_merged(stairs, x, y)
    assert_array_equal(y, np.where((below >= 0) & (below < 32), x, 0))


@pytest.mark.parametrize("rows", [1, 8, 64])
def test_blocks_whose_columns_change_slowest(is_merged, rows):
    @pl.jit
    def accumulate(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for block in pl.spmd(192 // rows * (COLS // TILE)):
            c, r = block // (192 // rows) * TILE, block % (192 // rows) * rows
            y[r : r + rows, c : c + TILE] = pl.add(y[r : r + rows, c : c + TILE], x[r : r + rows, c : c + TILE])

    x, y = numbers(192, COLS), np.ones((192, COLS), np.float32)
    assert is_merged(accumulate, x, y)
    assert_array_equal(y, x + 1)


def test_all_but_a_short_last_tile_are_merged(is_merged):
    @pl.jit
    def add_to_the_edge(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for r in pl.parallel(0, ROWS, 64):
            for c in pl.parallel(0, 2000, 64):
                with pl.at(level=CORE):
                    valid = [64, pl.min(64, 2000 - c)]
                    old = pl.slice(y, [64, 64], [r, c], valid_shape=valid)
                    y[r : r + 64, c : c + 64] = pl.add(old, pl.slice(x, [64, 64], [r, c], valid_shape=valid))

    x, y = numbers(ROWS, 2000), np.ones((ROWS, COLS), np.float32)
    assert is_merged(add_to_the_edge, x, y)
    assert_array_equal(y, np.pad(x, [(0, 0), (0, COLS - 2000)]) + 1)


def test_a_block_index_that_leaves_a_branch_is_not_overlooked(is_merged):
    @pl.jit
    def staggered(x: pl.Tensor, flag: pl.Tensor, y: pl.Out[pl.Tensor]):
        for block in pl.spmd(2 * COLS // TILE):
            r, c = block // (COLS // TILE) * 64, block % (COLS // TILE) * TILE
            source = 0
            if pl.read(flag, [0]) > 0:
                source = block
            y[r : r + 64, c : c + TILE] = x[source : source + 64, c : c + TILE]

    x, y = numbers(ROWS, COLS), np.zeros((128, COLS), np.float32)
    assert not is_merged(staggered, x, np.ones(1, np.int32), y)
    row, column = np.indices(y.shape)
    assert_array_equal(y, x[row // 64 * (COLS // TILE) + column // TILE + row % 64, column])
