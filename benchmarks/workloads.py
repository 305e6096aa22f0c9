"""Kernels against PyTorch and OpenBLAS, and on two threads against one. It needs PyTorch."""

import argparse
import statistics

import numpy as np
import torch
from programs import SIDE, gemm, workloads
from timing import keep_freed_memory, side_by_side

from pypto.runtime import RunConfig

ALL, ONE, TWO = (RunConfig(backend="cpu", threads=count) for count in (None, 1, 2))


def ratios(program, inputs, peer, with_compile):
    expected = peer(*inputs)
    result = torch.zeros(expected.shape)
    program(*inputs, result, config=ALL)
    tolerance = (1e-2 if expected.dtype == torch.bfloat16 else 1e-4) * expected.abs().max().item()
    torch.testing.assert_close(result, expected.float(), rtol=0, atol=tolerance)
    ours = [lambda config=config: program(*inputs, result, config=config) for config in (ALL, ONE, TWO)]
    peers = [peer, torch.compile(lambda *args: peer(*args), dynamic=False)] if with_compile else [peer]
    own, one, two, *theirs = side_by_side(*ours, *(lambda form=form: form(*inputs) for form in peers))
    return own * 1e3, one / two, *(time / own for time in theirs)


def against_openblas():
    a, b, c = np.random.default_rng(0).standard_normal((3, SIDE, SIDE), np.float32)
    ours, theirs = side_by_side(lambda: gemm(a, b, c, config=ALL), lambda: np.matmul(a, b, out=c), rounds=8)
    return theirs / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    print(f"{'':12}{'ms':>10}{'2 threads':>10}{'eager':>10}{'compiled':>10}")
    rows = []
    for name, *case in workloads():
        rows.append(ratios(*case, options.compile))
        print(f"{name:12}" + "".join(f"{figure:10.2f}" for figure in rows[-1]), flush=True)
    print(f"{'geomean':12}" + "".join(f"{statistics.geometric_mean(c):10.2f}" for c in zip(*rows, strict=True)))
    print(f"FP32 matmul against NumPy: {against_openblas():.2f}")


if __name__ == "__main__":
    main()
