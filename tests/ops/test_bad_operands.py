"""A bad operand gives an error with its line, never a number."""

import numpy as np
import pytest

import pypto
import pypto.language as pl

PROGRAM = """@pl.program
class Bad:
 @pl.function
 def main(self, X: pl.Tensor[[8, 64], pl.FP32], I: pl.Tensor[[1, 8], pl.INT32], out: pl.Tensor[[64, 64], pl.FP32]):
  with pl.at(level=pl.Level.CORE_GROUP):
   x, i = X[:], I[:]
   result = {}
   pl.store(pl.cast(result, pl.FP32), [0, 0], out)
"""


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("pl.add(x, i)", "do not broadcast"),
        ("pl.and_(x, x)", "not defined on FP32"),
        ("pl.cast(x, pl.FP16, 9)", "no rounding mode"),
        ("pl.cmps(x, 0, cmp_type=6)", "no comparison"),
        ("pl.part_add(x, x[0:4, :])", "one shape"),
        ("pl.sel(i, x, x)", "no bit for each element"),
        ("pl.row_expand_mul(x, x)", "one value per row"),
        ("pl.matmul(x, x)", "cannot be multiplied"),
        ("pl.gemv(x, pl.transpose(x, 0, 1))", "more than one row"),
        ("pl.matmul_mx(x, x, pl.transpose(x, 0, 1), x)", "one scale per 32"),
        ("pl.gather(x, -1, i, mask_pattern=1)", "takes index= and perhaps dim="),
        ("pl.gather(x, -1, x)", "must be integers"),
        ("pl.gather(x, mask_pattern=9)", "no mask pattern"),
        ("pl.scatter(x, -1, i)", "either dim="),
        ("pl.scatter(x, mask_pattern=1, dst=x)", "2 times its columns"),
        ("pl.scatter_update(x, -1, i, x)", "dim=-2"),
        ("pl.scatter_update(x, -2, i, x[0:2, :])", "not one row"),
        ("pl.mgather(x, i)", "pass a tensor"),
        ("pl.mgather(X, i, gather_oob='skip')", "'clamp'"),
        ("pl.paged_gather(X, I, I, 0, 8, 8)", "block_size"),
        ("pl.sort32(x[:, 0:16], i)", "multiple of 32"),
        ("pl.mrgsort(x, block_len=48)", "multiple of 64"),
        ("pl.tri(0, [8])", "two axes"),
        ("pl.random(0, 0, 0, 0, 0, 0, [8, 8], pl.FP32)", "INT32 or UINT32"),
        ("pl.fillpad(x, 1.5)", "cannot pad"),
        ("pl.reinterpret_view(x, pl.FP4)", "one per byte"),
        ("pl.expand_clone(i, X)", "only axes of extent 1"),
        ("pl.tpop_from_aic()", "type of this tile"),
        ("pl.system.sync_wait(14, pipe=pl.PipeType.V)", "0 to 13"),
    ],
)
def test_refused_while_parsing(code, words):
    with pytest.raises(pypto.Error, match=f"(?s)bad.py:7.*{words}"):
        pl.parse(PROGRAM.format(code), "bad.py")


@pytest.mark.parametrize(
    "code",
    [
        "pl.gather(x, -1, i + 57)",
        "pl.scatter(x, -1, i - 1, x[0:1, 0:8])",
        "pl.scatter_update(x, -2, i + 1, x)",
        "pl.mgather(X, i + 1)",
        "pl.gatherb(x, i + 2010)",
        "pl.paged_gather(X, I, I, 1, 64, 8, col_off=64)",
    ],
)
def test_an_index_out_of_range_stops_the_run(compute, backend, code):
    if backend == "ascend" and code.startswith("pl.gather("):
        pytest.skip("the chip's TGATHER does not check its indices")
    arrays = np.ones((8, 64), np.float32), np.arange(8, dtype=np.int32)[None], np.zeros((64, 64), np.float32)
    with pytest.raises(pypto.Error, match=r"bad\.py:7.*out of bounds"):
        compute(pl.parse(PROGRAM.format(code), "bad.py"), *arrays)
    assert not arrays[2].any()
