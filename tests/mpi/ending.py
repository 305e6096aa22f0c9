"""A script for two ranks that ends as its argument says, with a worker still open."""

import os
import sys

import numpy as np

import pypto.language as pl
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig


@pl.jit
def count(x: pl.InOut[pl.Tensor], steps: pl.Scalar[pl.INT64], me: pl.Scalar[pl.INT32]):
    with pl.at(level=pl.Level.CORE_GROUP):
        if steps > 1:
            pl.print("counting", me)
        for _ in pl.range(steps):
            pl.write(x, [0], pl.read(x, [0]) * 0.5 + 1.0)


@pl.jit.host
def host(x: pl.InOut[pl.Tensor], steps: pl.Scalar[pl.INT64]):
    for r in pl.range(2):
        count(x[r], steps, r, device=r)


x = np.zeros((2, 8), np.float32)
worker = host.compile(x, 1, config=RunConfig(distributed_config=DistributedConfig([0, 1]))).prepare()
worker(x, 1)
print("result", *x[:, 0], flush=True)
match sys.argv[1]:
    case "exit":
        if os.fork() == 0:  # whose own exit must leave the job alone
            sys.exit(0)
        os.wait()
        worker(x, 1)
        sys.exit(3)
    case "raise":
        raise KeyError("the script's own")
    case "never":
        worker(x, 1 << 60)
