"""What passes can know of the memory that a kernel touches."""

import numpy as np

import pypto.language as pl
from pypto.ops import control
from pypto.ops.footprints import Band, footprints
from pypto.testing import apply_passes
from pypto_core import Aliases


@pl.jit
def mixed(table, x, y, z):
    scratch = pl.create_tensor([64, 64], pl.FP32)
    for block in pl.spmd(4, name_hint="kernel"):
        for column in pl.range(8, 40, 16):
            tile = pl.load(x, [48 - block * 16, column], [17, 16])
            pl.store(tile[:16, :], [block * 16, pl.read(table, [block])], y)
        pl.store(pl.load(z, [block, 0], [1, 64]), [0, 0], scratch)


def lowered():
    return apply_passes(mixed.parse(np.zeros(8, np.int32), *np.zeros((3, 80, 64), np.float32)), "Simplify")


def test_bands_follow_the_block_and_constant_loops():
    found = {param.name: footprint for param, footprint in footprints(lowered().functions["kernel"]).items()}
    assert found == {
        "table": ((Band(0, 1, 1),), False),
        "x": ((Band(48, 65, -16), Band(8, 40)), False),
        "y": ((Band(0, 16, 16), None), True),
        "z": ((Band(0, 1, 1), Band(0, 64)), False),
        "scratch": ((Band(0, 1), Band(0, 64)), True),
    }
    assert {name for name, footprint in found.items() if footprint.separates_blocks} == {"table", "y", "z"}


def test_only_parameters_may_overlap_each_other():
    body = lowered().entry.body
    (call,) = (op for op in body.walk() if op.definition is control.call)
    x, y, scratch = (next(arg for arg in call.tensors if arg.name == name) for name in ("x", "y", "scratch"))
    aliases = Aliases(body)
    assert aliases.may_overlap(x, y)
    assert aliases.may_overlap(x, x, disjoint_params=True)
    assert aliases.may_overlap(scratch, scratch)
    assert not aliases.may_overlap(x, y, disjoint_params=True)
    assert not aliases.may_overlap(x, scratch)
