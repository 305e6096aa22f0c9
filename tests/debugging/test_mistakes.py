"""Realistic mistakes, seeded into the gallery. For each, one command names the line."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

GALLERY = Path(__file__).parents[2] / "examples/gallery"
NUMERICS, FP64, OLD = ("check", "--numerics"), ("diff",), ("diff", "--against", "old.py")


class Mistake(NamedTuple):
    """`blamed` is part of the line that must be named, where that is not the changed one."""

    kernel: str
    right: str
    wrong: str
    command: tuple
    words: str
    blamed: str = ""


MISTAKES = {
    "no maximum is subtracted": Mistake(
        "softmax", "pl.exp(pl.row_expand_sub(band, pl.row_max(band)))", "pl.exp(band)", NUMERICS, "gives inf"
    ),
    "squares in FP16": Mistake(
        "rms_norm",
        "pl.mul(part, part)",
        "pl.cast(pl.mul(pl.cast(part, pl.FP16), pl.cast(part, pl.FP16)), pl.FP32)",
        NUMERICS,
        "gives inf in FP16",
    ),
    "codes past INT8": Mistake("w8a8", "127.0)", "128.0)", NUMERICS, "128 gives -128", blamed="pl.INT8)  #"),
    "no valid shape at the edge": Mistake(
        "softmax", ", valid_shape=[pl.min(BAND, rows - row), COLUMNS]", "", NUMERICS, "out of bounds", "band = "
    ),
    "a BF16 accumulator": Mistake(
        "matmul",
        "pl.matmul_acc(total, a[",
        "pl.matmul_acc(pl.cast(pl.cast(total, pl.BF16), pl.FP32), a[",
        FP64,
        "add most to the error",
    ),
    "scores in BF16": Mistake(
        "paged_attention",
        "pl.matmul(queries, k, b_trans=True, out_dtype=pl.FP32)",
        "pl.cast(pl.cast(pl.matmul(queries, k, b_trans=True, out_dtype=pl.FP32), pl.BF16), pl.FP32)",
        FP64,
        "add most to the error",
    ),
    "stale keys": Mistake(
        "paged_attention", "pl.min(PAGE, length - page * PAGE)", "PAGE", OLD, "it takes the box", "k = pl.slice"
    ),
    "a wrong offset": Mistake(
        "rope", "sin_table[position : position + 1, :]", "sin_table[token : token + 1, :]", OLD, "box [0:1, 0:64]"
    ),
    "a sum is not rescaled": Mistake("flash_attention", "pl.mul(mass, fade)", "mass", OLD, "first part here"),
    "a step is left out": Mistake(
        "matmul", "(TILE_K, K, TILE_K,", "(TILE_K, K - TILE_K, TILE_K,", OLD, "14 times, not 15", "pl.matmul_acc("
    ),
}


def named_line(output, command):
    """The first line that is named; for a loop, the hint after it is that."""
    verdict = output.partition("the values first part here:")[2].partition("the lines that add")[0]
    lines = [int(n) for n in re.findall(r"(?m)^new\.py:(\d+):", verdict if command is OLD else output)]
    return lines[-1] if command is OLD else lines[0]


@pytest.mark.filterwarnings("ignore::pypto.PyptoWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", MISTAKES)
def test_one_command_names_the_line(name, command, tmp_path):
    mistake = MISTAKES[name]
    right = (GALLERY / f"{mistake.kernel}.py").read_text("utf-8").replace("default_rng(0)", "default_rng()")
    assert right.count(mistake.right) == 1
    if mistake.command is not OLD:  # only there do two scripts have to share their inputs
        right = right.replace("default_rng()", "default_rng(0)")
    wrong = right.replace(mistake.right, mistake.wrong)
    (tmp_path / "old.py").write_text(right, "utf-8")
    (tmp_path / "new.py").write_text(wrong, "utf-8")
    done = command(mistake.command[0], "new.py", *mistake.command[1:])
    assert mistake.words in done.out, done
    assert (mistake.blamed or mistake.wrong) in wrong.splitlines()[named_line(done.out, mistake.command) - 1], done.out
