"""Orchestration is written by rules that are found by op definition, and by the scalar table."""

import math

import attrs
import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.ops import primitives
from pypto.ops.kinds import Scalar
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS, ScalarForm, ScalarFunction
from pypto.rules.ascend_orchestration import OrchestrationRule
from pypto.runtime import RunConfig
from pypto_backend_ascend import artifact
from pypto_backend_ascend.orchestration import tasks
from pypto_core import DataType, ScalarType, Target, Value, composite, installed, primitive
from pypto_core.plugins import Plugin


@primitive()
def move(x: Scalar) -> Value:
    """Half of x. It has the name of one of our primitives, which copies."""
    return Value(ScalarType(DataType.INDEX))


def halving():
    @pl.jit
    def entry(cells: pl.InOut[pl.Tensor]):
        pl.write(cells, [1], move(pl.read(cells, [0])))

    return entry


def test_a_primitive_without_a_rule_is_refused_whatever_its_name():
    with pytest.raises(pypto.Error, match=r"test_rules.py:\d+: the ascend backend has no rule for pl.op.move in orch"):
        halving().compile(np.zeros(2, np.int64), config=RunConfig(backend="ascend"))


def test_a_plugin_brings_the_rule_for_its_primitive(stand_in, monkeypatch):
    rule = OrchestrationRule(move, lambda out, op: f"{out.text(op['x'])} / 2")
    monkeypatch.setitem(installed().rule_hooks, Plugin("half", "acme-half", "acme_half"), lambda backend: [[rule]])
    monkeypatch.setattr(installed(), "_rules", {})
    cells = np.array([14, 0], np.int64)
    stand_in(halving(), cells)(cells)
    assert cells.tolist() == [14, 7]


def test_a_new_row_of_the_scalar_table_is_all_that_sim_and_orchestration_need(stand_in, monkeypatch):
    on_integers = ScalarForm(lambda a, b: a * a + b, "(int64_t)((uint64_t)a * a + b)")
    on_floats = ScalarForm(np.copysign, "__builtin_copysignf(a, b)")
    monkeypatch.setitem(SCALAR_FUNCTIONS, "novel", ScalarFunction("novel", on_integers, on_floats))

    @composite
    def novel(a: Scalar, b: Scalar) -> Value:
        return primitives.scalar("novel", (a, b))

    @pl.jit
    def entry(whole: pl.InOut[pl.Tensor], real: pl.InOut[pl.Tensor]):
        pl.write(whole, [0], novel(pl.read(whole, [0]), 3))
        pl.write(real, [0], novel(pl.read(real, [0]), -1.0))

    for compiled_by in (stand_in, lambda function, *args: function.compile(*args, config=RunConfig(backend="sim"))):
        whole, real = np.array([2**32 + 1], np.int64), np.array([2.5], np.float32)
        compiled_by(entry, whole, real)(whole, real)
        assert (whole[0], real[0]) == (2**33 + 4, math.copysign(2.5, -1))


def test_a_runtime_that_the_vendor_lacks_is_refused(tmp_path):
    program = halving().lower(np.zeros(2, np.int64), config=RunConfig(backend="sim"))
    runtime = attrs.evolve(installed().runtimes["tensormap"], name="waves", wire_name="waves")
    with pytest.raises(pypto.Error, match="the runtime 'waves' does not exist on Ascend"):
        artifact.write(program, Target(installed().backends["ascend"], runtime), tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_launch_option_that_orchestration_does_not_know_says_so(monkeypatch, tmp_path):
    @pl.jit
    def entry(x: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP, allow_early_resolve=True):
            x[:] = pl.neg(x)

    program = entry.lower(np.zeros((8, 8), np.float32), config=RunConfig(backend="ascend"))
    target = Target(installed().backends["ascend"], installed().runtimes["tensormap"])
    artifact.write(program, target, tmp_path)
    monkeypatch.setattr(tasks, "_KNOWN_OPTIONS", ("deps",))
    with pytest.warns(pypto.PyptoWarning, match="allow_early_resolve= has no effect on ascend"):
        artifact.write(program, target, tmp_path)
