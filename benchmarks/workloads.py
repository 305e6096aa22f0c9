"""Kernels against PyTorch and OpenBLAS, and on two threads against one. It needs PyTorch."""

import argparse
import statistics

import numpy as np
import torch
from programs import SIDE, gemm, workloads
from timing import keep_freed_memory, side_by_side

from pypto.runtime import RunConfig

ALL, ONE, TWO = (RunConfig(backend="cpu", threads=count) for count in (None, 1, 2))
TITLES = ("ours, ms", "2 threads / 1", "/ eager", "/ compiled")


def ratios(program, inputs, peer, with_compile):
    expected = peer(*inputs)
    result = torch.zeros(expected.shape)
    program(*inputs, result, config=ALL)
    tolerance = (1e-2 if expected.dtype == torch.bfloat16 else 1e-4) * expected.abs().max().item()
    torch.testing.assert_close(result, expected.float(), rtol=0, atol=tolerance)
    ours = [lambda config=config: program(*inputs, result, config=config) for config in (ALL, ONE, TWO)]
    peers = [peer, torch.compile(lambda *args: peer(*args), dynamic=False)] if with_compile else [peer]
    own, one, two, *theirs = side_by_side(*ours, *(lambda form=form: form(*inputs) for form in peers), repeats=10)
    return own * 1e3, one / two, *(time / own for time in theirs)


def against_openblas():
    a, b, c = np.random.default_rng(0).standard_normal((3, SIDE, SIDE), np.float32)
    ours, theirs = side_by_side(lambda: gemm(a, b, c, config=ALL), lambda: np.matmul(a, b, out=c), rounds=8)
    return theirs / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="time torch.compile too")
    parser.add_argument("--chart", metavar="FILE", help="draw the speeds, with matplotlib")
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    print(f"{'':12}" + "".join(f"{title:>15}" for title in TITLES[: 3 + options.compile]))
    rows = {}
    for name, *case in workloads():
        rows[name] = ratios(*case, options.compile)
        print(f"{name:12}" + "".join(f"{figure:15.2f}" for figure in rows[name]), flush=True)
    columns = np.array(list(rows.values())).T
    print(f"{'geomean':12}" + "".join(f"{statistics.geometric_mean(column):15.2f}" for column in columns))
    print(f"FP32 matmul against NumPy: {against_openblas():.2f}")
    if options.chart:
        from chart import draw

        theirs = {"torch.compile": columns[2] / columns[3]} if options.compile else {}
        draw(options.chart, list(rows), {"PyPTO on cpu": columns[2], **theirs})


if __name__ == "__main__":
    main()
