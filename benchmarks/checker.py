"""What the checker costs as tasks grow, beside a plain run on `sim`."""

import numpy as np
from timing import best

import pypto.language as pl
from pypto.runtime import RunConfig

ROWS = pl.dynamic("ROWS")


@pl.jit
def stages(x: pl.Tensor[[ROWS, 32], pl.FP32], mid: pl.Tensor[[ROWS, 32], pl.FP32], y: pl.Tensor[[ROWS, 32], pl.FP32]):
    for row in pl.range(ROWS):
        part, result = mid[row : row + 1, :], y[row : row + 1, :]
        with pl.at(level=pl.Level.CORE_GROUP):
            part[:] = pl.exp(x[row : row + 1, :])
        with pl.at(level=pl.Level.CORE_GROUP):
            result[:] = pl.add(part, 1.0)


if __name__ == "__main__":
    for tasks in (10_000, 100_000):
        args = np.ones((3, tasks // 2, 32), np.float32)
        programs = (stages.compile(*args, config=RunConfig(backend="sim", check=check)) for check in (False, True))
        plain, checked = (best(lambda program=program: program(*args), 1) for program in programs)
        print(f"{tasks:,} tasks: sim {plain:.2f} s, checked {checked:.2f} s")
