"""Tensors whose bytes are in the NZ order."""

import numpy as np
import pytest

import pypto.language as pl
from pypto.host.tensors import DTYPES

CORE = pl.Level.CORE_GROUP


def in_nz_order(logical):
    """Element by element, from the strides in PTO-ISA's manual."""
    rows, columns = logical.shape[-2:]
    c0 = 32 // logical.itemsize
    r, c = np.indices((rows, columns))
    place = c // c0 * rows * c0 + r // 16 * 16 * c0 + r % 16 * c0 + c % c0
    packed = np.zeros((*logical.shape[:-2], rows * columns), logical.dtype)
    packed[..., place] = logical
    return packed.reshape(logical.shape)


def numbers(dtype, *shape):
    return np.random.default_rng(1).integers(-9, 9, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_a_weight_is_multiplied_by_its_logical_elements(compute_and_reparse, dtype):
    kind = DTYPES[np.dtype(dtype)]

    @pl.jit
    def project(x: pl.Tensor, w: pl.Tensor[[64, 128], kind, pl.NZ], out: pl.Out[pl.Tensor]):
        for n in pl.spmd(2):
            total = pl.matmul(x[:, 0:32], w[0:32, n * 64 : n * 64 + 64])
            out[:, n * 64 : n * 64 + 64] = pl.matmul_acc(total, x[:, 32:64], w[32:64, n * 64 : n * 64 + 64])

    x, w = numbers(dtype, 16, 64), numbers(dtype, 64, 128)
    out = np.zeros((16, 128), np.int32 if dtype is np.int8 else np.float32)
    compute_and_reparse(project, x, in_nz_order(w), out)
    np.testing.assert_array_equal(out, x.astype(np.int64) @ w.astype(np.int64))


def test_orchestration_picks_a_matrix_and_a_kernel_any_box_of_it(compute_and_reparse):
    @pl.jit.incore
    def part(w: pl.Tensor, out: pl.Out[pl.Tensor], columns: pl.Scalar[pl.INDEX]):
        pl.store(pl.load(w, [3, 8], [8, 24], valid_shape=[8, columns]), [0, 0], out)

    @pl.jit
    def pick(w: pl.Tensor[[3, 32, 32], pl.FP32, pl.NZ], out: pl.Out[pl.Tensor]):
        for e in pl.range(3):
            part(w[e], out[e], 10 + e)

    w, out, expected = numbers(np.float32, 3, 32, 32), np.zeros((3, 8, 24), np.float32), np.zeros((3, 8, 24))
    compute_and_reparse(pick, in_nz_order(w), out)
    for e in range(3):
        expected[e, :, : 10 + e] = w[e, 3:11, 8 : 18 + e]
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("outer", "inner"), [(", pl.NZ", ""), ("", ", pl.NZ")])
def test_either_end_of_a_launch_may_state_the_layout(compute, outer, inner):
    program = pl.parse(f"""
@pl.program
class Copy:
    @pl.function(type=pl.FunctionType.InCore)
    def copy(self, w: pl.Tensor[[32, 32], pl.FP32{inner}], out: pl.Out[pl.Tensor[[32, 32], pl.FP32]]):
        out[:] = w[:]

    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, w: pl.Tensor[[32, 32], pl.FP32{outer}], out: pl.Out[pl.Tensor[[32, 32], pl.FP32]]):
        self.copy(w, out)
""")
    w, out = numbers(np.float32, 32, 32), np.zeros((32, 32), np.float32)
    compute(program, in_nz_order(w), out)
    np.testing.assert_array_equal(out, w)


@pytest.mark.parametrize(
    ("shape", "line", "words"),
    [
        ("32, 32", "v = w[0:16, :]", "keeps its last two axes"),
        ("32, 32", "v = pl.reshape(w, [16, 64])", "keeps its last two axes"),
        ("32, 32", "v = pl.transpose(w, 0, 1)", "keeps its last two axes"),
        ("32, 32", "v = pl.read(w, [0, 9])", "NZ layout"),
        ("32, 32", "with pl.at(level=pl.Level.CORE_GROUP): w[:] = x[:]", "NZ layout"),
        ("24, 32", "with pl.at(level=pl.Level.CORE_GROUP): v = w[:]", "16 rows and 8 columns"),
        ("32, 32", "pl.write(x, [0, 0], pl.read(x if pl.read(x, [0, 0]) > 0 else w, [0, 9]))", "Tensor"),
    ],
)
def test_what_would_read_the_bytes_in_another_order_is_refused(rejected, shape, line, words):
    with rejected(words):
        pl.parse(f"""
@pl.function
def main(w: pl.Tensor[[{shape}], pl.FP32, pl.NZ], x: pl.Tensor[[32, 32], pl.FP32]):
    {line}
""")


def test_a_load_starts_at_the_edge_of_a_fractal(compute, rejected):
    @pl.jit
    def part(w: pl.Tensor[[32, 32], pl.FP32, pl.NZ], out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            out[:] = w[:, 4:12]  # <- here

    with rejected("multiple of 8 columns"):
        compute(part, numbers(np.float32, 32, 32), np.zeros((32, 8), np.float32))
