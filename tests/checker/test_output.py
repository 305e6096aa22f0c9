"""Silencing findings, and what a run shows of itself."""

import re

import numpy as np
import pytest

import pypto
import pypto.language as pl


@pl.jit
def two_races(x, left, right):
    for block in pl.spmd(2):
        left[:] = x[block * 8 : block * 8 + 8, :]
        right[:] = x[block * 8 : block * 8 + 8, :]


def findings_of(run_checked, tensors, **options):
    try:
        run_checked(two_races, *tensors(16, 8, 8), **options)
    except pypto.CheckError as error:
        return error.findings
    return []


def test_a_kind_a_tensor_or_a_line_can_be_silenced(run_checked, tensors):
    def names(*rules):
        return [finding.tensor for finding in findings_of(run_checked, tensors, check_ignore=rules)]

    assert names() == names("capacity") == ["left", "right"]
    assert names("race") == []
    assert names("race:left") == ["right"]
    assert names(f"race:test_output.py:{findings_of(run_checked, tensors)[1].locations[0].line}") == ["left"]


def test_an_unknown_kind_lists_the_kinds(run_checked, tensors, rejected):
    with rejected("races", "unwritten-output"):
        run_checked(two_races, *tensors(16, 8, 8), check_ignore=["races"])


def test_a_comment_silences_its_line(run_checked, tensors):
    @pl.jit
    def entry(x, left, right):
        for block in pl.spmd(2):
            left[:] = x[block * 8 : block * 8 + 8, :]  # pypto: ignore[race]
            right[:] = x[block * 8 : block * 8 + 8, :]  # pypto: ignore[capacity]

    with pytest.raises(pypto.CheckError) as caught:
        run_checked(entry, *tensors(16, 8, 8))
    assert [finding.tensor for finding in caught.value.findings] == ["right"]


def test_a_kernel_prints_tiles_and_scalars(compute, backend, capsys):
    if backend == "ascend":
        pytest.skip("the chip does not print")

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(2):
            row = x[block : block + 1, :]
            pl.print("100% of block", block)
            pl.print("row", row)
            y[block : block + 1, :] = row

    compute(entry, np.arange(16, dtype=np.int32).reshape(2, 8), np.zeros((2, 8), np.int32))
    printed = capsys.readouterr().out
    assert printed.count("100% of block") == 2
    assert [int(n) for n in re.findall(r"\d+", printed.replace("100%", ""))] == [0, *range(8), 1, *range(8, 16)]
