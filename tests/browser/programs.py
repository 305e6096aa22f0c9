"""Programs that several of these tests show."""

from pathlib import Path

import numpy as np

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def tensors(*rows, columns=32):
    return [np.ones((count, columns), np.float32) for count in rows]


def line_of(text, file):
    """`name.py:line` of the one line that ends with this text."""
    lines = Path(file).read_text("utf-8").splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(text))
    return f"{Path(file).name}:{number}"


@pl.jit
def chain(x, a, b, c, alone):
    """Three kernels that wait for each other, and then one that waits for none."""
    for block in pl.spmd(4, name_hint="first"):
        a[block * 16 : block * 16 + 16, :] = pl.exp(x[block * 16 : block * 16 + 16, :])
    with pl.at(level=CORE, name_hint="second"):
        for row in pl.range(64):
            logs = pl.log(a[row : row + 1, :])
            b[row : row + 1, :] = logs
    with pl.at(level=CORE, name_hint="third"):
        c[:] = pl.neg(b)
    with pl.at(level=CORE, name_hint="alone"):
        alone[:] = pl.neg(x)


def chain_arguments():
    return tensors(64, 64, 64, 64, 64)
