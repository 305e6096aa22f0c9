"""Twins: one program with a line in two forms, of which only the first does not port back."""

import runpy
import textwrap

import numpy as np
import pytest

import pypto
from pypto.findings import KINDS
from pypto.runtime import RunConfig

HEADER = """\
import math
import pypto.language as pl
N, HALF, SIZES, DTYPE, CORE = 16, 0.5, [16, 32], pl.FP16, pl.Level.CORE_GROUP
"""
JIT = """
@pl.jit
def entry(x: pl.Tensor, n: pl.Tensor, y: pl.InOut[pl.Tensor], m: pl.InOut[pl.Tensor]):
{}
    return y
"""
PROGRAM = """
@pl.program
class Twin:
    @pl.function(type=pl.FunctionType.InCore)
    def kernel(self, {parameters}):
{body}
        return y

    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, {parameters}):
        return self.kernel(x, n, y, m)
"""
PARAMETERS = (
    "x: pl.Tensor[[32, 32], pl.FP32], n: pl.Tensor[[32, 32], pl.INT32], "
    "y: pl.InOut[pl.Tensor[[32, 32], pl.FP32]], m: pl.InOut[pl.Tensor[[32, 32], pl.INT32]]"
)


def indented(lines, depth):
    return textwrap.indent(textwrap.dedent(lines).strip("\n"), "    " * depth)


class Twins:
    """Each program takes `x` and `n` to read, and `y` and `m` to write: FP32 and INT32, of 32 by 32."""

    def __init__(self, folder):
        self._folder = folder

    def findings(self, text, **options):
        script = self._folder / f"twin{len(list(self._folder.iterdir()))}.py"
        script.write_text(HEADER + text, "utf-8")
        names = runpy.run_path(str(script))
        args = [np.ones((32, 32), dtype) for dtype in (np.float32, np.int32, np.float32, np.int32)]
        # The checker's own warnings about these programs are beside the point here.
        others = [kind for kind in KINDS if kind != "portability"]
        config = RunConfig(portable=True, check_ignore=others, **options)
        try:
            (names.get("entry") or pypto.ir.compile(names["Twin"], backend="sim"))(*args, config=config)
        except pypto.CheckError as error:
            return [finding for finding in error.findings if finding.kind == "portability"]
        return []

    def of_text(self, words, text, faulty, sound, **options):
        """`text` has a `$` where the twins differ. Only the faulty one has a finding: there, and with the words."""
        before = text.partition("$")[0]
        margin = "\n" + " " * (len(last := before.rpartition("\n")[2]) - len(last.lstrip()))
        first = (HEADER + before).count("\n") + 1
        lines = range(first, first + faulty.count("\n") + 1)
        found = self.findings(text.replace("$", faulty.replace("\n", margin)), **options)
        assert [f for f in found if words in f.message + f.fix and any(at.line in lines for at in f.locations)], found
        assert self.findings(text.replace("$", sound.replace("\n", margin)), **options) == []

    def in_orchestration(self, words, faulty, sound, around="$", helpers="", **options):
        self.of_text(words, textwrap.dedent(helpers) + JIT.format(indented(around, 1)), faulty, sound, **options)

    def in_kernel(self, words, faulty, sound, around="$", **options):
        block = "with pl.at(level=pl.Level.CORE_GROUP):\n" + indented(around, 1)
        self.in_orchestration(words, faulty, sound, block, **options)

    def in_program(self, words, faulty, sound, around="$", helpers=""):
        text = textwrap.dedent(helpers) + PROGRAM.format(parameters=PARAMETERS, body=indented(around, 2))
        self.of_text(words, text, faulty, sound)


@pytest.fixture
def twins(tmp_path):
    return Twins(tmp_path)
