"""Runs each instruction over dtypes, sizes, pitches and valid shapes, and compares the chip's result with `sim`'s.

The sizes lie on both sides of each boundary in the device's headers: a block, a repeat, and 255 rows, repeats or
blocks. There are too many cases to run them all, so each op gets a seeded sample. `--help` lists the options.
"""

import argparse
import itertools
import os
import random
import runpy
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pypto
from pypto.runtime import RunConfig
from pypto_core import DataType

ROWS = (1, 2, 3, 7, 8, 9, 12, 16, 17, 33, 64, 65, 240, 255, 256, 257, 510, 511, 600, 1030, 4090)
COLS = (1, 3, 8, 16, 20, 32, 63, 64, 65, 100, 128, 129, 200, 256, 512, 1024, 2040, 2048, 2050, 4080, 4100, 8200, 16400)
# The pitch of a window is this many bytes more than its row: one block, or enough to pass 255 blocks.
MARGINS = (32, 8192)
MAX_TILE_BYTES = 90_000
REFUSALS = ("no-instruction", "capacity")

FLOATS = ("FP32", "FP16")
NUMBERS = (*FLOATS, "INT32", "INT16")
INTEGERS = ("INT32", "INT16", "UINT16", "INT8", "UINT8")
MOVED = (*NUMBERS, "BF16", "INT8")
CONVERTED = (*MOVED, "UINT8", "INT64")
MULTIPLIED = ("FP16", "BF16", "FP32", "INT8")
MODES = ("rint", "round", "floor", "ceil", "trunc", "odd")


class Op(NamedTuple):
    """An expression of the tiles `a` and `b`, which have `R` rows and `C` columns."""

    code: str
    dtypes: tuple[str, ...]
    is_exact: bool = True
    cols: tuple[int, ...] = COLS


def _casts(source):
    return [Op(f"pl.cast(a, pl.{to}, '{mode}')", (source,)) for to in CONVERTED if to != source for mode in MODES]


ARITHMETIC = {"add": NUMBERS, "sub": NUMBERS, "mul": NUMBERS, "div": FLOATS, "maximum": NUMBERS, "minimum": NUMBERS}
SORTED = "pl.sort32(a, pl.cast(pl.col_expand(pl.cast(b, pl.INT32), pl.arange(0, [1, C])), pl.UINT32))"

# The ops of one group reach the same code in the headers, so they share a sample.
GROUPS = {
    "binary": [Op(f"pl.{fn}(a, b)", dtypes) for fn, dtypes in ARITHMETIC.items()],
    "scalar": [Op(f"pl.{fn}(a, 4)", dtypes) for fn, dtypes in ARITHMETIC.items()],
    "divide a scalar": [Op("pl.div(3, a)", FLOATS)],
    "with a row": [Op(f"pl.{fn}(a, b[0:1, :])", dtypes) for fn, dtypes in ARITHMETIC.items()],
    "with a column": [Op(f"pl.{fn}(a, b[:, 0:1])", dtypes) for fn, dtypes in ARITHMETIC.items()],
    "unary": [Op("pl.neg(a)", NUMBERS), Op("pl.abs(a)", FLOATS)]
    + [Op(f"pl.{fn}(pl.abs(a))", FLOATS, is_exact=False) for fn in ("sqrt", "log")]
    + [Op("pl.exp(pl.minimum(a, 2))", FLOATS, is_exact=False), Op("pl.sqrt(a)", FLOATS, is_exact=False)],
    "bits": [Op(code, INTEGERS) for code in ("pl.and_(a, b)", "pl.or_(a, b)", "pl.xor(a, b)", "pl.not_(a)")],
    "shifts": [Op(f"pl.{fn}(a, {by})", INTEGERS) for fn in ("shl", "shr") for by in ("3", "pl.and_(b, 3)")],
    "remainders": [Op("pl.rem(a, b)", ("FP32",)), Op("pl.fmod(a, b)", ("FP32",))],
    "compare": [Op(f"pl.cmp(a, b, cmp_type={n})", (*FLOATS, "INT32")) for n in range(6)],
    "packed masks": [Op(code, FLOATS) for code in ("pl.tile.cmp(a, b, cmp_type=2)", "pl.cmps(a, 0.0, cmp_type=1)")]
    + [Op("pl.sel(pl.tile.cmp(a, b, cmp_type=4), a, b)", FLOATS)],
    "row reductions": [Op(f"pl.row_{fn}(a)", NUMBERS) for fn in ("max", "min")]
    + [Op("pl.row_sum(pl.minimum(pl.maximum(a, -1), 1))", NUMBERS), Op("pl.row_sum(a)", ("FP32", "INT32"))]
    + [Op("pl.row_prod(pl.minimum(pl.maximum(a, -1), 1))", NUMBERS)],
    "column reductions": [Op(f"pl.col_{fn}(a)", NUMBERS) for fn in ("max", "min")]
    + [Op("pl.col_sum(a)", ("FP32", "INT32")), Op("pl.col_prod(pl.minimum(pl.maximum(a, -1), 1))", NUMBERS)],
    "row positions": [Op(f"pl.row_{fn}(a)", FLOATS) for fn in ("argmax", "argmin")],
    "column positions": [Op(f"pl.col_{fn}(a)", FLOATS) for fn in ("argmax", "argmin")],
    "spread": [Op(code, MOVED) for code in ("pl.row_expand(a, b[:, 0:1])", "pl.col_expand(a, b[0:1, :])")]
    + [Op("pl.row_expand(a, pl.col_expand(a[:, 0:1], b[0:1, 0:1]))", MOVED), Op("pl.expands(a, 3)", MOVED)],
    "copy": [Op("a", (*MOVED, "INT64")), Op("pl.concat(a, b)", MOVED), Op("pl.reshape(a, [1, R * C])", MOVED)],
    "transpose": [Op("pl.transpose(a, 0, 1)", MOVED)],
    "pad": [Op(f"pl.fillpad(a, pl.PadValue.{value})", MOVED) for value in ("zero", "min", "max")],
    **{f"cast {source}": _casts(source) for source in CONVERTED},
    "gather": [Op("pl.gather(a, -1, pl.minimum(pl.cast(pl.abs(pl.cast(b, pl.FP32)), pl.INT32), C - 1))", NUMBERS)],
    "every nth": [Op(f"pl.tile.gather_mask(a, {n})", NUMBERS, cols=(8, 32, 64, 200, 512, 4096)) for n in range(1, 7)],
    "sort": [Op(SORTED, FLOATS, cols=(32, 64, 256, 2048, 4096))],
    "merge": [Op(f"pl.mrgsort({SORTED}, block_len=64)", ("FP32",), cols=(128, 256, 2048, 4096))],
    "products": [Op(f"pl.matmul(a, b, {side}_trans=True)", MULTIPLIED, is_exact=False) for side in "ab"]
    + [Op("pl.matmul(a, pl.load(w, [0, 0], [C, 40]))", MULTIPLIED, is_exact=False)],
}

PROGRAM = """\
import pypto.language as pl

R, C = {rows}, {cols}


@pl.jit
def entry(x: pl.Tensor, z: pl.Tensor, w: pl.Tensor, sizes: pl.Tensor, y: pl.InOut[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        a = {a}
        b = {b}
        y = pl.store({code}, [0, 0], y)
    return y
"""


class Case(NamedTuple):
    """An op on tiles of one dtype and size. `form` is whole, valid, or a window's margin in bytes."""

    op: Op
    dtype: str
    rows: int
    cols: int
    form: str | int

    def __str__(self):
        return f"{self.op.code} on {self.dtype} {self.rows}x{self.cols}, {self.form}"

    @property
    def pitch(self):
        return self.cols + (self.form // DataType[self.dtype].get_byte() if isinstance(self.form, int) else 0)

    def source(self):
        loads = {
            "whole": "pl.load({}, [0, 0], [R, C])",
            "valid": "pl.load({}, [0, 0], [R, C], valid_shape=[pl.read(sizes, [0]), pl.read(sizes, [1])])",
        }
        # An op comes before the slice, or only the window would be loaded.
        wide = f"pl.assemble(pl.load(x, [0, 0], [R, {self.pitch}]), x[0:1, 0:1], [0, 0])"
        window = f"pl.tile.slice({wide}, [R, C], [0, 0])"
        a = loads.get(self.form, window).format("x")
        b = loads.get(self.form, loads["whole"]).format("z")
        return PROGRAM.format(rows=self.rows, cols=self.cols, a=a, b=b, code=self.op.code)

    def inputs(self):
        """Whole numbers that are not 0, whose sums are exact. A cast gets numbers that it has to round."""
        generator, dtype = np.random.default_rng(self.rows + self.cols), DataType[self.dtype]

        def numbers(*shape):
            values = generator.integers(1, 100, shape) * generator.choice([-1, 1], shape)
            if self.op.code.startswith("pl.cast"):
                values = values * generator.choice([1, 0.125, 1.001, 301, 1 if dtype.bits < 32 else 400001], shape)
            return (values if dtype.is_float else values.astype(np.int64)).astype(dtype.numpy)

        sizes = np.array([max(self.rows - 1, 1), max(self.cols - 3, 1)], np.int32)
        return numbers(self.rows, self.pitch), numbers(self.rows, self.cols), numbers(self.cols, 40), sizes

    def blank_result(self):
        code, dtype = self.op.code, DataType[self.dtype]
        shape = self.rows, 4 * self.cols if "sort" in code else 2 * self.cols
        if "transpose" in code:
            shape = self.cols, self.rows
        elif "reshape" in code:
            shape = 1, self.rows * self.cols
        elif "matmul" in code:
            side = self.cols if "a_trans" in code else self.rows
            shape, dtype = (side, max(side, 40)), DataType.FP32 if dtype.is_float else DataType.INT32
        if code.startswith("pl.cast"):
            dtype = DataType[code.split("pl.")[2].split(",")[0]]
        elif code.startswith(("pl.tile.cmp", "pl.cmps")):
            dtype = DataType.UINT8
        elif "_arg" in code:
            dtype = DataType.INT32
        return np.full(shape, 77, dtype.numpy)


def cases_of(ops):
    for op in ops:
        for case in itertools.product([op], op.dtypes, ROWS, op.cols, ("whole", "valid", *MARGINS)):
            case = Case(*case)
            is_square_small = "matmul" not in op.code or (case.cols if "a_trans" in op.code else case.rows) <= 600
            if case.rows * max(case.pitch * DataType[case.dtype].get_byte(), 32) <= MAX_TILE_BYTES and is_square_small:
                yield case


def outcome(case, platform, file):
    """One of "agrees", "refused" by the chip and "invalid" on any backend, or else what is wrong."""
    file.write_text(case.source(), "utf-8")
    entry, inputs = runpy.run_path(str(file))["entry"], case.inputs()
    expected, got = case.blank_result(), case.blank_result()
    try:
        entry(*inputs, expected, config=RunConfig(backend="sim", platform=platform))
    except pypto.Error:
        return "invalid"
    try:
        entry(*inputs, got, config=RunConfig(backend="ascend", platform=platform))
    except pypto.Error as error:
        return "refused" if error.code in REFUSALS else error.cause
    tolerance = 0 if case.op.is_exact else 2e-3
    wrong = ~np.isclose(got.astype(np.float64), expected.astype(np.float64), tolerance, tolerance, equal_nan=True)
    if not wrong.any():
        return "agrees"
    first = tuple(map(int, np.argwhere(wrong)[0]))
    return f"{wrong.sum()} elements differ: {got[first]} for {expected[first]} at {first}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", default="a2a3sim")
    parser.add_argument("--match", default="", help="only the groups with this in their name")
    parser.add_argument("--count", type=int, default=100, help="cases for each group")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.setdefault("PYPTO_ASCEND_RUN", "device-headers")
    warnings.simplefilter("ignore", pypto.PyptoWarning)
    total = Counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYPTO_PROG_BUILD_DIR"] = folder
        for name, ops in GROUPS.items():
            if options.match not in name:
                continue
            cases, counts = list(cases_of(ops)), Counter()
            for n, case in enumerate(random.Random(options.seed).sample(cases, min(options.count, len(cases)))):
                result = outcome(case, options.platform, Path(folder, f"{name} {n}.py"))
                if result not in ("agrees", "refused", "invalid"):
                    print(f"  {case}: {result}", flush=True)
                    result = "wrong"
                counts[result] += 1
            print(f"{name}: {dict(counts)}", flush=True)
            total += counts
    print(f"all: {dict(total)}")
    return 1 if total["wrong"] or not total["agrees"] else 0


if __name__ == "__main__":
    sys.exit(main())
