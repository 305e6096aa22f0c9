"""A case of the sweep: an op on tiles of one dtype, size and layout, as a program with its arguments.

The sizes lie on both sides of each boundary in the device's headers: a block, a repeat, and counts of 255.
"""

import linecache
import textwrap
from typing import NamedTuple

import numpy as np
from sweep_ops import Op

from pypto_core import DataType
from pypto_machine.attribute import kernels_of
from pypto_machine.code import instructions
from pypto_machine.isa import ranks
from pypto_machine.isa.opcodes import signature
from pypto_machine.isa.table import OPCODES
from pypto_machine.units import round_up

ROWS = (1, 2, 3, 7, 8, 9, 12, 16, 17, 32, 33, 64, 65, 240, 255, 256, 257, 510, 511, 600, 1030, 2050, 4090)
MAX_TILE_BYTES = 90_000
MAX_TENSOR_ELEMENTS = 1_500_000


class Layout(NamedTuple):
    """Where the tiles come from. `tile` is code, with `{}` for the tensor."""

    tile: str
    margin: int = 0
    """How many bytes longer than the tile's rows those of the tensors are."""
    is_in_vec: bool = False
    """Whether the margin is loaded too."""
    of_b: str = ""
    """The other tile, if it is not made in the same way."""


WHOLE = "pl.load({}, [0, 0], [R, C])"
# An op comes before the slice, or only the window would be loaded.
WIDE = "pl.assemble(pl.load({0}, [0, 0], [R, PITCH]), {0}[0:1, 0:1], [0, 0])"
LAYOUTS = {
    "whole": Layout(WHOLE),
    "valid": Layout("pl.load({}, [0, 0], [R, C], valid_shape=[pl.read(sizes, [0]), pl.read(sizes, [1])])"),
    "fixed valid": Layout("pl.load({}, [0, 0], [R, C], valid_shape=[max(R - 1, 1), max(C - 3, 1)])"),
    "windows": Layout(f"pl.tile.slice({WIDE}, [R, C], [0, PITCH - C])", 32, is_in_vec=True),
    "one window": Layout(f"pl.tile.slice({WIDE}, [R, C], [0, 0])", 32, is_in_vec=True, of_b=WHOLE),
    "window past 255 blocks": Layout(f"pl.tile.slice({WIDE}, [R, C], [0, 0])", 8192, is_in_vec=True, of_b=WHOLE),
    "window off a block": Layout(f"pl.tile.slice({WIDE}, [R, C], [0, 1])", 32, is_in_vec=True, of_b=WHOLE),
    "rows past 16 bits apart": Layout(WHOLE, 4 << 16),
}

PROGRAM = """\
import pypto.language as pl

R, C, PITCH, T = {case.rows}, {case.cols}, {case.pitch}, pl.{case.dtype}


@pl.jit
def entry(x: pl.Tensor, z: pl.Tensor, w: pl.Tensor, sizes: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
{body}
    return y
"""


class Case(NamedTuple):
    op: Op
    dtype: str
    rows: int
    cols: int
    layout: str

    def __str__(self):
        return f"{self.op.code + self.op.store_options!r} on {self.dtype} {self.rows}x{self.cols}, {self.layout}"

    @classmethod
    def plain(cls, op, dtype):
        return cls(op, dtype, 16, min(n for n in op.cols if n >= 64), "whole")

    @classmethod
    def drawn(cls, op, dtype, random):
        while not (case := cls(op, dtype, *map(random.choice, (ROWS, op.cols, [*LAYOUTS])))).is_small():
            pass
        return case

    @property
    def pitch(self):
        return self.cols + LAYOUTS[self.layout].margin // DataType[self.dtype].get_byte()

    @property
    def result_shape(self):
        return eval(self.op.shape, {"R": self.rows, "C": self.cols, "round_up": round_up})

    def is_small(self):
        width = self.pitch if LAYOUTS[self.layout].is_in_vec else self.cols
        tile_bytes = self.rows * round_up(width * DataType[self.dtype].get_byte(), 32)
        elements = max(self.rows * self.pitch, np.prod(self.result_shape))
        return tile_bytes <= MAX_TILE_BYTES and elements <= MAX_TENSOR_ELEMENTS

    def entry(self):
        """The program, as a jit function."""
        layout, (*lines, result) = LAYOUTS[self.layout], self.op.code.split("\n")
        lines = [f"a = {layout.tile.format('x')}", f"b = {(layout.of_b or layout.tile).format('z')}", *lines]
        if result:
            lines.append(f"y = pl.store({result}, [0, 0], y{self.op.store_options})")
        text, file = PROGRAM.format(case=self, body=textwrap.indent("\n".join(lines), " " * 8)), f"<{self}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        names = {"__name__": "case"}
        exec(compile(text, file, "exec"), names)
        return names["entry"]

    def runs(self):
        """The arguments of each run. Valid shapes that the program reads are tried in several sizes."""
        rows, cols, generator = self.rows, self.cols, np.random.default_rng(self.rows + self.cols)
        x, z, w = (self._numbers(generator, *shape) for shape in [(rows, self.pitch), (rows, self.pitch), (cols, 48)])
        sizes = [(rows, cols)]
        if self.layout == "valid":
            sizes += [(rows - 1, cols - 3), (rows, cols // 2), (rows // 2, cols), (1, 1)]
        return [(x, z, w, np.int32(size).clip(1), self._blank_result()) for size in sizes]

    def _numbers(self, generator, rows, cols):
        """None is 0. Most of a very long row is never read, and repeats its start."""
        dtype, shape = DataType[self.dtype], (rows, min(cols, self.cols + 64))
        values = generator.choice([-1, 1], shape)
        if self.op.data != "signs":
            values *= generator.integers(1, 100, shape)
        if self.op.data == "fine" and dtype.is_float:
            values = values * generator.choice([1, 0.125, 1.001, 301, 1 if dtype.bits < 32 else 400001], shape)
        elif self.op.data == "fine":
            values *= generator.choice([1, 301, 400001], shape)
        with np.errstate(all="ignore"):
            return np.pad(values.astype(dtype.numpy), ((0, 0), (0, cols - shape[1])), "wrap")

    def _blank_result(self):
        """Only in the plainest layout are its rows as long as the result's."""
        sums = "FP32" if DataType[self.dtype].is_float else "INT32"
        dtype = DataType[{"": self.dtype, "sums": sums}.get(self.op.result, self.op.result)]
        rows, cols = self.result_shape
        return np.full((rows, cols + (0 if self.layout == "whole" else 5)), 24, dtype.numpy)


def forms_in_table(chip):
    """Each way to use an instruction on that chip alone: its name, its operands, and one of its modes."""
    opcodes = [opcode for opcode in OPCODES if opcode.dtypes[chip.instruction_set] and opcode.name not in ranks.NAMES]
    return {(op.name, operands, mode) for op in opcodes for operands in op.operands for mode in op.modes or [""]}


def forms_in(program):
    found = (item for kernel in kernels_of(program).values() for item in instructions(kernel.code))
    return {
        (item.name, signature(item.target, item.sources, item.scratch), item.mode if item.opcode.modes else "")
        for item in found
    }
