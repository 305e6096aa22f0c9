"""What a pass moves out of a branch or a loop must not fail where it would not have run."""

import numpy as np
import pytest

import pypto.language as pl

CORE = pl.Level.CORE_GROUP
M = pl.dynamic("M")


@pl.jit.incore
def put(y: pl.InOut[pl.Tensor], column: pl.Scalar[pl.INDEX], number: pl.Scalar[pl.INDEX]):
    y[0, column] = number


@pl.jit.graph
def allocates(y, n: pl.Scalar[pl.INDEX]):
    if y.shape[0] > 2 and y.shape[0] % 2 == 0:
        rest = pl.create_tensor([y.shape[0] - 2, 8], pl.FP32)
        with pl.at(level=CORE):
            rest[0, 0] = 3
            y[0, 1] = rest[0, 0]
    put(y, 0, n)


@pl.jit.graph
def divides(y, n: pl.Scalar[pl.INDEX]):
    for _ in pl.range(1, y.shape[0]):
        put(y, 1, n // (y.shape[0] - 1))
    put(y, 0, n)


@pl.jit.graph
def reshapes(y, n: pl.Scalar[pl.INDEX]):
    if y.shape[0] != 4:
        pass
    else:
        put(pl.reshape(y, [2, 16]), 1, 3)
    put(y, 0, n)


@pytest.mark.parametrize("graph", [allocates, divides, reshapes])
@pytest.mark.parametrize(("rows", "expected"), [(1, [9, 0]), (4, [9, 3])])
def test_out_of_a_graph_function(run, zeros, graph, rows, expected):
    @pl.jit
    def entry(y: pl.InOut[pl.Tensor[[M, 8], pl.FP32]]):
        for n in pl.range(8, 10):
            graph(y, n)

    y = zeros(rows)
    run(entry, y)
    assert y[0, :2].tolist() == expected


@pytest.mark.parametrize(("rows", "expected"), [(1, 0), (4, 5)])
def test_out_of_a_scope(run, rows, expected):
    @pl.jit(auto_scope=False)
    def entry(y: pl.InOut[pl.Tensor[[M, 8], pl.FP32]]):
        chosen = y
        with pl.scope():
            if y.shape[0] > 2:
                chosen = pl.create_tensor([y.shape[0] - 2 + 3 // (y.shape[0] - 1), 8], pl.FP32)
                put(chosen, 0, 5)
        with pl.at(level=CORE):
            y[0, 1] = chosen[0, 0]

    y = np.zeros((rows, 8), np.float32)
    run(entry, y)
    assert y[0, 1] == expected
