import numpy as np
from pypto_backend_counting import COUNTS

import pypto.language as pl
from pypto.runtime import RunConfig
from pypto.testing import assert_conforms


def test_it_conforms():
    assert_conforms(backend="counting")


def test_it_counts_a_matmul():
    @pl.jit
    def product(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
        for i in pl.spmd(4, name_hint="bands"):
            c[i * 16 : i * 16 + 16, :] = pl.matmul(a[i * 16 : i * 16 + 16, :], b)

    a, b, c = np.ones((64, 32), np.float16), np.ones((32, 48), np.float16), np.zeros((64, 48), np.float32)
    COUNTS.clear()
    product(a, b, c, config=RunConfig(backend="counting"))
    assert (c == 32).all()
    assert {
        "bands": {"bytes loaded": a.nbytes + 4 * b.nbytes, "bytes stored": c.nbytes, "multiply-adds": 64 * 48 * 32}
    } == COUNTS
