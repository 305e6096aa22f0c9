"""A pass may be handed over as an object, and may take options. Neither can make the disk cache stale."""

import dataclasses

import attrs
import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir
from pypto.ops import primitives, properties
from pypto.runtime import RunConfig
from pypto.testing import apply_passes, assert_pass_gives, assert_passes_keep_results
from pypto_core import Option, Pass, Rewriter, Stage

INSTALLED = """
    class Rescaling(Rewriter):
        def rewrite(self, op):
            if op.definition is primitives.map_:
                op = op.with_args(args=(op["args"][0], self.factor))
            return self.keep(op)
    def run(program, target, factor):
        rewriter = Rescaling()
        rewriter.factor = factor
        return rewriter.program(program)
    @hookimpl
    def pypto_passes():
        options = [Option("factor", 4.0, "the new factor")]
        return [Pass("Rescale", run, Stage.OPTIMIZE, requires=properties.SIMPLIFIED, options=options)]
"""


class Rescaling(Rewriter):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def rewrite(self, op):
        if op.definition is primitives.map_:
            op = op.with_args(args=(op["args"][0], self.factor))
        return self.keep(op)


RESCALE = Pass(
    "Rescale",
    lambda program, target, factor: Rescaling(factor).program(program),
    Stage.OPTIMIZE,
    requires=properties.SIMPLIFIED,
    options=[Option("factor", 4.0, "the new factor")],
)
X = np.ones((16, 32), np.float32)


def times(factor):
    @pl.jit
    def scale(x: pl.Tensor, y: pl.Out[pl.Tensor[[16, 32], pl.FP32]]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.mul(x, factor)

    return scale


def test_a_pass_object_runs_with_its_options(backend):
    scale = times(3.0)
    choices = [], [RESCALE], [RESCALE.with_options(factor=5)], [RESCALE], RESCALE.with_options(factor=5)
    results = [scale(X, config=RunConfig(backend=backend, passes=passes))[0, 0] for passes in choices]
    assert results == [3, 4, 5, 4, 5]
    assert len(scale._cache) == 3


def test_the_disk_cache_follows_whatever_a_pass_object_depends_on(backend):
    @dataclasses.dataclass
    class Run:
        factor: float

        def __call__(self, program, target):
            return Rescaling(self.factor).program(program)

    run = Run(0.0)
    config = RunConfig(backend=backend, passes=[Pass("Mine", run, Stage.OPTIMIZE, requires=properties.SIMPLIFIED)])
    for factor in (6.0, 7.0):
        run.factor = factor
        assert times(3.0)(X, config=config)[0, 0] == factor  # a new jit function has only the disk to go by


def test_an_installed_pass_takes_options_by_name(install, backend, monkeypatch, tmp_path):
    install("acme-rescale", INSTALLED)
    scale = times(3.0)
    config = RunConfig(backend=backend, passes=["Rescale:factor=5"], save_kernels_dir=tmp_path / "saved")
    assert scale(X, config=config)[0, 0] == 5
    assert ir.CompiledProgram.from_dir(tmp_path / "saved")(X)[0, 0] == 5
    for text, factor in (("Rescale", 4), ("Simplify, Rescale:factor=-2", -2)):
        monkeypatch.setenv("PYPTO_PASSES", text)
        assert scale(X, config=RunConfig(backend=backend))[0, 0] == factor


def test_the_command_takes_and_lists_the_options(install, command, script):
    install("acme-rescale", INSTALLED)
    assert command("run", script, "--backend", "sim", "--passes", "Rescale:factor=5").out.startswith("10.0")
    assert "factor=5.0: the new factor" in command("passes", "--backend", "sim", "--passes", "Rescale:factor=5").out


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        (["Rescale:factr=5"], r"(?s)no option 'factr'.*one of: factor"),
        (["Rescale:factor=much"], "factor of the pass Rescale is 'much'"),
        (["Rescale:5"], "OPTION=VALUE"),
        (["Simplify:factor=1"], "it takes none"),
        (["Rescale", "Rescale:factor=5"], "different options"),
        ([RESCALE], "which plugin rescale from acme-rescale already has"),
        ([len], "give a Pass"),
    ],
)
def test_a_wrong_request_is_refused(install, passes, words):
    install("acme-rescale", INSTALLED)
    with pytest.raises(pypto.Error, match=words):
        times(3.0)(X, config=RunConfig(backend="sim", passes=passes))


def test_an_artifact_needs_its_pass_object_again(tmp_path):
    compiled = times(3.0).compile(X, config=RunConfig(backend="sim", passes=[RESCALE], save_kernels_dir=tmp_path))
    with pytest.raises(pypto.Error, match="Rescale, which was handed over as an object"):
        ir.CompiledProgram.from_dir(tmp_path)
    assert ir.CompiledProgram.from_dir(tmp_path, passes=[RESCALE])(X)[0, 0] == 4
    assert compiled(X, config=RunConfig(passes=[]))[0, 0] == 3


def test_the_testing_helpers_and_blame_take_objects():
    before, args = times(3.0).parse(X), [X, X.copy()]
    assert_pass_gives(RESCALE, before, times(4.0).parse(X))
    assert "9.0" in apply_passes(before, RESCALE.with_options(factor=9)).as_python()
    assert_passes_keep_results(before, args, RESCALE.with_options(factor=3))
    with pytest.raises(pypto.Error, match=r"pass Rescale \(handed over as an object\) changes the result"):
        assert_passes_keep_results(before, args, RESCALE)
    with pytest.raises(pypto.Error, match=r"pass Rescale \(handed over as an object\) failed: ZeroDivisionError"):
        apply_passes(before, attrs.evolve(RESCALE, run=lambda program, target, factor: 1 / 0))
