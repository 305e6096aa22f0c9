"""A composite that a backend takes whole keeps the valid boxes of its operands, and hands on its result's."""

import numpy as np
import pytest

import pypto.language as pl
from pypto import ir
from pypto.host import lowering
from pypto.ops import primitives
from pypto.testing import apply_passes
from pypto_core import VALID_BOXES, Backend, Target, installed, structural_equal, verify
from pypto_passes import expand, simplify


def row_sums(width):
    @pl.jit
    def entry(x, y):
        with pl.at(level=pl.Level.CORE_GROUP):
            tile = pl.load(x, [0, 0], [8, 32], valid_shape=[6, width])
            pl.store(pl.row_sum(tile), [0, 0], y)

    return entry


def arguments():
    return np.arange(256, dtype=np.float32).reshape(8, 32), np.full((8, 1), -1, np.float32)


class TakesRowSums(Backend):
    name = "takes-row-sums"
    whole_ops = frozenset({"row_sum"})
    load = None  # only its pipeline is used


def lowered(width):
    target = Target(TakesRowSums(), installed().runtimes["tensormap"])
    program = apply_passes(lowering.runnable(row_sums(width).parse(*arguments())), "LowerLanes")
    return simplify.run(expand.run(program, target), target)


def only(program, name):
    (op,) = (op for function in program.functions.values() for op in function.body.walk() if op.name == name)
    return op


@pytest.mark.parametrize("width", [5, 20])
def test_the_boxes_are_in_the_ir(width):
    program = lowered(width)
    verify(program)
    assert only(program, "row_sum")[VALID_BOXES] == ((6, width),)
    assert only(program, primitives.store.name)["extent"] == (6, 1)


@pytest.mark.parametrize("width", [5, 20])
def test_the_printed_op_means_the_same(width):
    program = lowered(width)
    parsed = pl.parse(program.as_python())
    assert structural_equal(parsed, program)
    x, y = arguments()
    ir.compile(parsed, backend="sim")(x, y)
    np.testing.assert_array_equal(y[:, 0], [*x[:6, :width].sum(axis=1), -1, -1])
