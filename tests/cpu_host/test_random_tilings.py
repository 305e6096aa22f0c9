"""Random ways of tiling one job give the eager result, whatever `cpu` merges or unrolls.

The tensors are small, so the limits that spare small ones are lifted. PYPTO_RANDOM_PROGRAMS sets how many there are.
"""

import os
import random

import numpy as np

import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_backend_cpu import build, merging, unrolling

from ..random_programs import oracle
from ..random_programs.test_random_programs import main_of

COUNT = int(os.environ.get("PYPTO_RANDOM_PROGRAMS", "24"))
ROWS, COLS = 64, 256
AT = "with pl.at(level=pl.Level.CORE_GROUP):"


def headers(draw, height, width, tiles):
    """The lines that lead to the tile at `r` and `c`, and whether they give the tiles an order."""
    bands = draw.choice([1, 2, 3])
    step = width * draw.choice([1, 1, 1, 2])
    rows = f"for r in pl.range({height}, {height * (bands + 1)}, {height}):"
    columns = f"for c in pl.range({width}, {width + step * tiles}, {step}):"
    by_rows = [f"r = b // {tiles} * {height} + {height}", f"c = b % {tiles} * {step} + {width}"]
    by_columns = [f"r = b % {bands} * {height} + {height}", f"c = b // {bands} * {step} + {width}"]
    in_order = [[rows, columns, AT], [columns, rows, AT], [rows, AT, columns], [columns, AT, rows], [AT, rows, columns]]
    in_order += [[f"for b in pl.range({bands * tiles}):", *places, AT] for places in (by_rows, by_columns)]
    in_no_order = [[f"for b in pl.spmd({bands * tiles}):", *places] for places in (by_rows, by_columns)]
    in_no_order += [[f"for b in pl.spmd({bands}):", f"r = b * {height} + {height}", columns]]
    lines = draw.choice(in_order + in_no_order)
    return lines, lines in in_order


def program(draw):
    """Its text, and whether its tensors may overlap."""
    height, width, tiles = draw.choice([1, 4, 8]), draw.choice([8, 16]), draw.choice([2, 4, 5, 6, 7])
    lines, is_ordered = headers(draw, height, width, tiles)
    valid = draw.choice([width, "w"])
    edge = (tiles + 1) * width - draw.choice([0, 3, 3, width, width + 3])
    place = len(lines) - (lines[-1] == AT and draw.random() < 0.5)
    lines = [*lines[:place], f"w = pl.max(pl.min({width}, {edge} - c), 0)", *lines[place:]]

    def tile(row="r"):
        tensor = draw.choice("xxy")
        may_stray = tensor == "x" or is_ordered
        row += draw.choice(["", "", f" - {height}", " + 1"])
        column = draw.choice(["c"] * 8 + [f"c - {width}", "c + 3", "0"])
        offsets = f"[{row}, {column}]" if may_stray else "[r, c]"
        return f"pl.load({tensor}, {offsets}, [{height}, {width}], valid_shape=[{height}, {valid}])"

    lines.append(f"t = {tile()}")
    for _ in range(draw.randint(0, 2)):
        combine = draw.choice(["add", "sub", "maximum"])
        choices = [
            [f"t = pl.{combine}(t, {tile()})"],
            [f"t = pl.col_expand_add(t, pl.col_sum({tile()}))"],
            [f"for k in pl.range({draw.randint(2, 4)}): t = pl.{combine}(t, {tile('r + k')})"],
            [f"t = pl.row_expand_sub(t, pl.row_max({draw.choice(['t', f'pl.load(x, [r, 0], [{height}, 8])'])}))"],
        ]
        lines += draw.choice(choices)
    lines.append("pl.store(t, [r, c], y)")
    text, depth = "@pl.jit\ndef main(x, y):\n", 1
    for line in lines:
        text += "    " * depth + line + "\n"
        depth += line.endswith(":")
    return text + "    return y\n", is_ordered


def tensors(distance):
    memory = np.random.default_rng(1).integers(-8, 9, 2 * ROWS * COLS).astype(np.int32)
    return memory, [memory[start:][: ROWS * COLS].reshape(ROWS, COLS) for start in (0, distance)]


def test_a_tiling_gives_the_eager_result(monkeypatch):
    monkeypatch.setattr(merging, "_LEAST_BYTES", 1)
    monkeypatch.setattr(unrolling, "_LEAST_BYTES", 1)
    merged = 0
    for seed in range(COUNT):
        text, may_overlap = program(random.Random(seed))
        monkeypatch.setattr(build, "cpu_count", lambda cores=1 + seed % 3: cores)
        config = RunConfig(backend="cpu", runtime=("tensormap", "host-build-graph")[seed % 2])
        compiled = main_of(text, pl).compile(*tensors(ROWS * COLS)[1], config=config)
        for distance in (ROWS * COLS, 8, 0) if may_overlap else (ROWS * COLS,):
            (expected, eager_args), (actual, args) = tensors(distance), tensors(distance)
            main_of(text, oracle)(*map(oracle.Tensor, eager_args))
            compiled(*args)
            np.testing.assert_array_equal(actual, expected, err_msg=f"{distance} apart:\n{text}")
        merged += "pt_may_merge" in (compiled.output_dir / "program.c").read_text()
    assert merged >= COUNT // 5
