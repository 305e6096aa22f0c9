"""A primitive that the checker has never seen is judged by its declared effects."""

import pytest

import pypto
import pypto.language as pl
from pypto.ops import primitives
from pypto.ops.kinds import Index, Tensor, Tile
from pypto.runtime import RunConfig
from pypto_core import DataType, ScalarType, TileType, Value, composite, primitive


@primitive(writes="target")
def set_rows(target: Tensor, rows: int, number: float) -> None:
    """Set the first rows of a tensor."""


@set_rows.means
def _(op, target, rows, number):
    target[:rows] = number


@composite
def set_band(target: Tensor, start: Index) -> None:
    """Set eight rows of a tensor."""
    set_rows(primitives.subview(target, (start, 0), (8, 32)), 8, 1.0)


@primitive(reads="source")
def snapshot(source: Tensor) -> Value:
    """A tensor as a tile."""
    return Value(TileType(source.shape, source.dtype))


snapshot.means(lambda op, source: source.copy())


@primitive(writes="target")
def spill(tile: Tile, target: Tensor) -> None:
    """Store a whole tile."""


@spill.means
def _(op, tile, target):
    target[...] = tile


@primitive()
def negated_and_count(x: Tile) -> tuple[Value, Value]:
    """-x, and how many of its elements are negative."""
    return Value(x.type), Value(ScalarType(DataType.INDEX))


negated_and_count.means(lambda op, x: (-x, int((x < 0).sum())))


def test_blocks_that_write_one_tensor_race(faulty, judged, tensors):
    @pl.jit
    def entry(y: pl.Out[pl.Tensor]):
        for block in pl.spmd(2):
            start = 0 if faulty else block * 8
            set_band(y, start)  # <- here

    judged(entry, tensors(16), "race", "y")


def test_a_read_races_with_a_later_write(faulty, judged, tensors):
    @pl.jit
    def entry(x: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP) as reader:
            y[:] = snapshot(x)  # <- here
        with pl.at(level=pl.Level.CORE_GROUP, deps=[] if faulty else [reader]):
            set_rows(x, 8, 0.0)  # <- here

    judged(entry, tensors(8, 8), "race", "x")


@pytest.mark.parametrize("number", [0.0, 5.0])  # fresh memory holds zeros, so writing 0 changes nothing
def test_only_the_elements_that_it_writes_become_sound(faulty, judged, tensors, number):
    @pl.jit
    def entry(y: pl.Out[pl.Tensor]):
        scratch = pl.create_tensor([8, 32], dtype=pl.FP32)  # <- here
        with pl.at(level=pl.Level.CORE_GROUP):
            set_rows(scratch, 7 if faulty else 8, number)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.neg(scratch)  # <- here

    (y,) = tensors(8)
    judged(entry, [y], "uninitialized", "scratch", "[7:8, 0:32]")
    assert (y[:7] == -number).all()


def test_garbage_goes_through_its_reads_its_results_and_its_writes(faulty, judged, tensors):
    @pl.jit
    def entry(y: pl.Out[pl.Tensor]):
        scratch = pl.create_tensor([8, 32], dtype=pl.FP32, init_value=None if faulty else 0)  # <- here
        with pl.at(level=pl.Level.CORE_GROUP):
            negated, count = negated_and_count(snapshot(scratch))
            spill(negated, y)  # <- here

    judged(entry, tensors(8), "uninitialized", "scratch")


@pytest.mark.filterwarnings("ignore:the on-chip memory")  # the chip has no rule for the primitive
def test_a_scalar_that_it_makes_of_garbage_may_not_steer(faulty, judged, tensors):
    @pl.jit
    def entry(y: pl.InOut[pl.Tensor]):
        scratch = pl.create_tensor([8, 32], dtype=pl.FP32, init_value=None if faulty else 0)  # <- here
        with pl.at(level=pl.Level.CORE_GROUP):
            negated, count = negated_and_count(scratch[:])
            if count + 1 > 5:  # <- here
                set_rows(y, 1, 0.0)

    judged(entry, tensors(8), "uninitialized", "a condition")


def test_it_does_not_touch_a_tensor_behind_the_runtimes_back(tensors):
    @pl.jit
    def entry(y: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            set_rows(y, 8, 1.0)
        set_rows(y, 8, 2.0)

    with pytest.raises(pypto.Error, match="kernel"):
        entry(*tensors(8), config=RunConfig(backend="sim", runtime="host-build-graph"))
