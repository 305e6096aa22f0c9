"""A plugin's `Check` adds findings to the checker's, from the source, the IR and the report."""

import ast

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.findings import CHECK, Finding
from pypto_core import Check
from pypto_core.plugins import installed


@pl.jit
def doubled(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.muls(x, 2.0)


def spellings(program, target):
    source = program.entry.source
    calls = {source.span(node): node for node in ast.walk(source.tree) if isinstance(node, ast.Call)}
    for op in program.entry.body.walk():
        if op.name == "mul":
            yield Finding("portability", ast.unparse(calls[op.span].func), ((op.span, "here"),), "")


def tasks(program, target, report):
    yield Finding("capacity", f"{len(report.tasks)} task", (), "")


@pytest.fixture
def checked(monkeypatch, run_checked):
    monkeypatch.setattr(installed(), "checks", {"mine": Check("mine", CHECK, spellings, tasks)})
    return lambda **more: run_checked(doubled, np.ones((8, 8), np.float32), np.ones((8, 8), np.float32), **more)


def test_a_check_sees_the_spelling_and_the_report(checked):
    with pytest.raises(pypto.CheckError) as caught:
        checked()
    assert [finding.message for finding in caught.value.findings] == ["pl.muls", "1 task"]
    assert len(caught.value.report.tasks) == 1


def test_its_findings_can_be_silenced(checked):
    assert len(checked(check_ignore=["portability", "capacity"]).tasks) == 1
