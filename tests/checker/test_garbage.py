"""Every way in which garbage can decide something, or reach an output."""

import numpy as np
import pytest

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


@pl.jit.incore
def put(y: pl.InOut[pl.Tensor], number: pl.Scalar[pl.INT32]):
    y[0, 0] = number


@pl.jit.graph
def recorded_put(y, number: pl.Scalar[pl.INT32]):
    put(y, number)


@pytest.mark.parametrize("use", ["assert", "loop", "scatter", "gather", "store"])
def test_in_a_kernel(judged, faulty, tensors, use):
    @pl.jit
    def entry(y):
        t = pl.create_tensor([1, 32], pl.INT32, init_value=None if faulty else 0)
        with pl.at(level=CORE):
            if use == "assert":
                assert t[0, 0] * 0.5 == 0
            elif use == "loop":
                while t[0, 0] > 0:
                    y[0, 0] = 2
            elif use == "scatter":
                y[:] = pl.tile.scatter(y[:], y * 2.0, t[:])
            elif use == "gather":
                y[:] = pl.gather(y[:], -1, t[:])
            else:
                y[0, t[0, 0]] = 2

    judged(entry, tensors(1), "uninitialized", "`t`")


@pytest.mark.filterwarnings("ignore:.*cannot reach `t`")  # under host-build-graph
@pytest.mark.parametrize("use", ["assert", "blocks", "argument", "graph", "offset"])
def test_in_orchestration(judged, faulty, tensors, use):
    @pl.jit
    def entry(y):
        t = pl.create_tensor([1, 32], pl.INT32, init_value=None if faulty else 0)
        if use == "assert":
            assert t[0, 0] == 0
        elif use == "blocks":
            for block in pl.spmd(t[0, 0]):
                y[0, block] = 2
        elif use == "argument":
            put(y, t[0, 0])
        elif use == "graph":
            recorded_put(y, 1)
            recorded_put(y, t[0, 0])
        else:
            put(pl.slice(y, [1, 32], [t[0, 0], 0]), 1)

    judged(entry, tensors(1), "uninitialized", "`t`")


def test_a_slice_that_runs_over_the_edge_of_a_tile(judged, faulty, tensors):
    @pl.jit
    def entry(x, start, y):
        with pl.at(level=CORE):
            t = -x
            y[:] = pl.col_max(pl.slice(t, [2, 32], [start[0], 0]))  # <- here

    x, y = tensors(4, 1)
    judged(entry, [x, np.array([3 if faulty else 2]), y], "uninitialized", "runs over its edge")
