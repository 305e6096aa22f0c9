"""Blame names the first pass that changes a result or breaks the IR, and no innocent one."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.testing import assert_pass_gives, assert_passes_keep_results, conformance
from pypto.testing.conformance.case import CASES, Runner
from pypto_core import Value, composite

ON_MAP = "if op.definition is primitives.map_: "
CULPRIT = "pass Mine (plugin mine from acme-mine) "


@pl.jit
def halve(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
    for row in pl.range(0, 16, 8):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[row : row + 8, :] = pl.div(x[8 - row : 16 - row, :], 2.0)


def arguments():
    return np.arange(512, dtype=np.float32).reshape(16, 32), np.zeros((16, 32), np.float32)


@pytest.mark.parametrize(
    ("rewrite", "fault", "new_line"),
    [
        (
            ON_MAP + "op = op.with_args(fn='add')",
            "changes the result: 512 elements of `y` differ; at [0, 0], 6.0 became 5.0",
            "'add'",
        ),
        (
            ON_MAP + "return [primitives.convert(self.keep(op)[0], DataType.FP16, 'rint')]",
            "broke the IR",
            "pl.op.convert",
        ),
        (ON_MAP + "return [Value(op.result.type, 'ghost')]", "broke the IR: `ghost` is used where", "ghost"),
        (
            "if op.definition is primitives.load: op = op.with_args(offsets=(99, 0))",
            "makes the program fail: position [99, 0] is out of bounds",
            "[99, 0]",
        ),
    ],
)
def test_the_culprit_is_named_with_its_plugin_and_a_diff(install_pass, command, script, rewrite, fault, new_line):
    install_pass(rewrite)
    done = command("blame", script, "--backend", "sim", "--passes", "Mine")
    assert done.status == 1
    assert CULPRIT + fault in done.err
    assert any(line.startswith("+ ") and new_line in line for line in done.err.splitlines()), done.err


def test_a_pass_on_the_users_own_ops_is_judged_too(install_pass):
    install_pass("if op.name == 'div': return [pl.mul(op['lhs'], op['rhs'])]", "", stage="NORMALIZE")
    with pytest.raises(pypto.Error, match=r"pass Mine .* changes the result"):
        assert_passes_keep_results(halve, arguments(), "Mine")


def test_one_of_our_own_passes_can_be_the_culprit(monkeypatch):
    monkeypatch.setattr("pypto_passes.simplify.Folder.unrolls", lambda self, op, trips: True)
    monkeypatch.setattr("pypto_passes.simplify.trip_values", lambda op: range(1))
    with pytest.raises(pypto.Error, match=r"pass Simplify \(plugin standard-passes from pypto-sdk\) changes"):
        assert_passes_keep_results(halve, arguments())


def test_overlapping_arguments_overlap_for_the_judge_and_are_left_alone(install_pass):
    install_pass(
        "if op.definition is control.for_: op = op.with_args(start=8, stop=-8, step=-8)", "", stage="NORMALIZE"
    )
    x, y = arguments()
    assert_passes_keep_results(halve, (x, y), "Mine")
    with pytest.raises(pypto.Error, match="changes the result"):
        assert_passes_keep_results(halve, (x, x), "Mine")
    np.testing.assert_array_equal((x, y), arguments())


def test_an_innocent_pipeline_is_cleared_and_the_script_runs(install_pass, command, script):
    install_pass(ON_MAP + "op = op.with_args(args=op['args'][::-1])")
    done = command("blame", script, "--backend", "sim", "--passes", "Mine")
    assert (done.status, done.out.split()[0]) == (0, "6.0")
    assert done.out.endswith("no pass changes a result or breaks the IR, in 1 run\n")


def test_an_op_that_no_plugin_registers_gets_no_pass_blamed():
    @composite
    def cube(x: Value) -> Value:
        return pl.mul(pl.mul(x, x), x)

    @pl.jit
    def kernel(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = cube(x)

    assert_passes_keep_results(kernel, arguments())


@pytest.mark.parametrize("name", ["a_graph", "memory_lives", "views_and", "barrier", "pipe", "valid_box", "edges"])
def test_our_passes_are_innocent(runtime, name):
    class Judged(Runner):
        def __call__(self, program, *args):
            assert_passes_keep_results(program, args, runtime=runtime)
            return super().__call__(program, *args)

    next(conformance.outcomes("sim", runtime, name))  # it loads the cases
    (case,) = [case for case in CASES if name in case.name]
    case.check(Judged("sim", runtime))


def test_before_and_expected(install_pass):
    @pl.jit
    def expected(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for row in pl.range(0, 16, 8):
            with pl.at(level=pl.Level.CORE_GROUP):
                y[row : row + 8, :] = pl.mul(x[8 - row : 16 - row, :], 0.5)

    before, after = halve.parse(*arguments()), expected.parse(*arguments())
    install_pass(ON_MAP + "op = op.with_args(fn='mul', args=(op['args'][0], 0.5))")
    assert_pass_gives("Mine", before, after)
    install_pass(ON_MAP + "op = op.with_args(fn='mul', args=(op['args'][0], 0.25))")
    with pytest.raises(AssertionError, match=r"(?m)^-.*0\.5.*\n\+.*0\.25"):
        assert_pass_gives("Mine", before, after)
