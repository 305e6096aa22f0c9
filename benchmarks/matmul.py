"""FP32 matmul against the faster of OpenBLAS and PyTorch, in tiles that fit the chip. It needs PyTorch."""

import statistics

import numpy as np
import torch
from timing import keep_freed_memory, side_by_side

import pypto.language as pl
from pypto.runtime import RunConfig

SIDES = (64, 128, 256, 512, 1024, 2048)
STEP = 64


@pl.jit
def gemm(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor], SIDE: pl.constexpr, BLOCK: pl.constexpr):
    for m in pl.parallel(0, SIDE, BLOCK):
        for n in pl.parallel(0, SIDE, BLOCK):
            with pl.at(level=pl.Level.CORE_GROUP):
                acc = pl.matmul(a[m : m + BLOCK, 0:STEP], b[0:STEP, n : n + BLOCK], out_dtype=pl.FP32)
                for k in pl.range(STEP, SIDE, STEP):
                    acc = pl.matmul_acc(acc, a[m : m + BLOCK, k : k + STEP], b[k : k + STEP, n : n + BLOCK])
                c[m : m + BLOCK, n : n + BLOCK] = acc


def seconds_of(side):
    """Ours, OpenBLAS's and PyTorch's, each for a whole call from Python on the same memory."""
    tensors = a, b, c = torch.randn(3, side, side).unbind()
    arrays = [tensor.numpy() for tensor in tensors]
    compiled = gemm.compile(*arrays, SIDE=side, BLOCK=min(side, 128), config=RunConfig(backend="cpu"))
    compiled(*arrays)
    np.testing.assert_allclose(c, a.double() @ b.double(), rtol=0, atol=1e-5 * side)
    calls = lambda: compiled(*arrays), lambda: np.matmul(*arrays), lambda: torch.mm(a, b, out=c)
    return side_by_side(*calls, repeats=max(3, 2**28 // side**3))


if __name__ == "__main__":
    keep_freed_memory()
    print(f"{'side':>6}{'ours, us':>12}{'OpenBLAS':>12}{'PyTorch':>12}{'speed':>12}{'our GFLOPS':>12}")
    speeds = []
    for side in SIDES:
        ours, *theirs = seconds = seconds_of(side)
        speeds.append(min(theirs) / ours)
        figures = *(time * 1e6 for time in seconds), speeds[-1], 2 * side**3 / ours / 1e9
        print(f"{side:6}" + "".join(f"{figure:12.2f}" for figure in figures), flush=True)
    print(f"geometric mean: {statistics.geometric_mean(speeds):.2f}")
