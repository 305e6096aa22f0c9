"""What a user writes in `attrs=`, and the options of launches."""

import runpy

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir
from pypto.ops import control, launch_options
from pypto.testing import apply_passes

Rows = pl.Tensor[[4, 8], pl.FP32]


def counting(attributes):
    @pl.program
    class Counting:
        @pl.function(type=pl.FunctionType.InCore, attrs=attributes)
        def count(self, y: pl.InOut[Rows]):
            row = pl.get_block_idx()
            y[row : row + 1, :] += 1.0

        @pl.function(type=pl.FunctionType.Orchestration, attrs={"fixed": "yes", "in_kernel": True})
        def main(self, y: pl.InOut[Rows]):
            self.count(y)

    return Counting


def runs_per_row(program, *scalars):
    y = np.zeros((4, 8), np.float32)
    ir.compile(program)(y, *scalars)
    return y[:, 0].tolist()


@pytest.mark.parametrize("name", ["members", "memory", "machine_code", "fixed", "in_kernel", "mine"])
def test_a_users_attribute_is_only_a_label(name):
    program = counting({name: 3})
    reopened = pl.parse(program.as_python())
    ir.assert_structural_equal(program, reopened)
    assert reopened.functions["count"].user_attributes == {name: 3}
    assert runs_per_row(program) == runs_per_row(reopened) == [1, 0, 0, 0]


def test_passes_see_a_users_own_attribute():
    assert apply_passes(counting({"mine": 3}), "Simplify").functions["count"].attributes == {"mine": 3}


def test_format_1_has_the_compilers_attributes_among_the_users(tmp_path):
    text = counting({"members": 3}).as_python().replace("pypto-ir 2", "pypto-ir 1").replace("'fixed': 'yes', ", "")
    (tmp_path / "printed.py").write_text(text := text.replace(", attrs={'in_kernel': True}", ""))
    for program in (pl.parse(text), runpy.run_path(str(tmp_path / "printed.py"))["Counting"]):
        assert (program.functions["count"].attributes, program.functions["count"].user_attributes) == (
            {"members": 3},
            {},
        )


@pytest.mark.parametrize("attributes", [{"core_num": 2.5}, {"slot_num": 0}, {"split": "up"}, {7: 1}])
def test_an_attribute_with_a_meaning_is_checked(attributes):
    with pytest.raises(pypto.Error, match="attribute"):
        counting(attributes)


def test_a_kernels_own_block_count_serves_a_plain_call():
    assert runs_per_row(counting({"core_num": 3})) == [1, 1, 1, 0]


@pl.program
class Dispatching:
    @pl.function(type=pl.FunctionType.InCore)
    def count(self, y: pl.InOut[Rows]):
        row = pl.get_block_idx()
        y[row : row + 1, :] += 1.0

    @pl.function(type=pl.FunctionType.Spmd, attrs={"core_num": 4})
    def on_four(self, y: pl.InOut[Rows]):
        self.count(y)

    @pl.function(type=pl.FunctionType.Spmd)
    def on_some(self, y: pl.InOut[Rows], n: pl.Scalar[pl.INDEX]):
        pl.func_attr({"core_num": n})
        with pl.at(level=pl.Level.CORE_GROUP):
            row = pl.get_block_idx()
            y[row : row + 1, :] += 10.0

    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, y: pl.InOut[Rows], n: pl.Scalar[pl.INDEX]):
        self.on_four(y)
        self.on_some(y, n + 1)
        self.count(y)


def test_a_spmd_function_launches_its_blocks():
    assert runs_per_row(Dispatching, 1) == [12, 11, 1, 1]


@pytest.mark.parametrize("options", [{"windowize": True}, {"role": pl.Role.SubWorker}])
def test_an_idle_option_of_at_says_so(options):
    @pl.jit
    def entry(y):
        with pl.at(level=pl.Level.CORE_GROUP, **options):
            y[:] += 1.0

    with pytest.warns(pypto.PyptoWarning, match=f"{next(iter(options))}= has no effect"):
        entry.parse(np.zeros((4, 8), np.float32))


@pl.jit.incore
def add_one(y):
    y[:] += 1.0


@pl.jit
def every_launch(gate, y):
    (first,) = pl.submit(add_one, y)
    with pl.at(level=pl.Level.CORE_GROUP, deps=[first], predicate=(gate[0] > 0), allow_early_resolve=True):
        y[:] += 1.0
    pl.submit(add_one, y, deps=[first], predicate=(gate[0] > 0), allow_early_resolve=True)
    for row in pl.spmd(4, deps=[first], predicate=(gate[0] > 0), allow_early_resolve=True, sync_start=True):
        y[row : row + 1, :] += 1.0
    pl.spmd_submit(
        add_one, y, core_num=1, deps=[first], predicate=(gate[0] > 0), allow_early_resolve=True, sync_start=True
    )


def test_every_launch_option_reaches_the_call_from_every_form_of_launch():
    parsed = every_launch.parse(np.ones(8, np.int32), np.zeros((4, 8), np.float32))
    program = apply_passes(pl.parse(parsed.as_python()), "OutlineKernels")
    _, *calls = (op for op in program.entry.body.walk() if op.definition is control.call)
    for option in launch_options.LAUNCH_OPTIONS:
        is_set = [call[option.name] != option.default for call in calls]
        assert is_set == [not option.needs_blocks] * 2 + [True] * 2, option.name


@pytest.mark.parametrize(("gate", "runs"), [(0, 1), (1, 5)])
def test_a_predicate_guards_every_form_of_launch(gate, runs):
    y = np.zeros((4, 8), np.float32)
    every_launch(np.full(8, gate, np.int32), y)
    assert (y == runs).all()
