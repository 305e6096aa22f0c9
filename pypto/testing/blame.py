"""Runs a program after every pass, and names the first pass that changes its result or breaks the IR."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pypto_core import (
    Array,
    Composite,
    Error,
    FunctionType,
    Pass,
    PluginError,
    Program,
    Report,
    RunOptions,
    Stage,
    UnsupportedError,
    assert_structural_equal,
    installed,
)
from pypto_core.diff import text_diff
from pypto_core.passes import plan, run_pipeline, title

from ..cache import cache_dir
from ..debugging.replay import copies_of
from ..host.compiled_program import CompiledProgram
from ..host.config import Settings
from ..host.interception import Interceptor
from ..language import text
from ..ops import properties
from ..ops.function_attributes import has_host_level

TOLERANCE = 1e-4
"""Of a tensor's largest magnitude: a pass may reassociate sums. Narrow floats get one rounding step more."""


def _difference(name: str, expected: Array, actual: Array) -> str:
    if expected.dtype.kind in "biu":
        wrong = expected != actual
    else:
        a, b = expected.astype(np.float64), actual.astype(np.float64)
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        rounding_step = 2.0**-7 if expected.itemsize < 4 else 0
        wrong = ~np.isclose(a, b, rtol=rounding_step, atol=TOLERANCE * scale, equal_nan=True)
    if not wrong.any():
        return ""
    first = tuple(int(n) for n in np.argwhere(wrong)[0])
    return f"{wrong.sum()} elements of `{name}` differ; at {list(first)}, {expected[first]} became {actual[first]}"


def _text_fault(program: Program) -> str:
    """Parsing applies every op's type rule, so IR that survives printing is well typed."""
    try:
        reread = text.parse_program(program.as_python())
        assert_structural_equal(program, attrs.evolve(reread, entry_name=program.entry_name))
    except Error as error:
        return f"breaks the IR: {error.cause}"
    return ""


class _Judge:
    """Runs IR from any point of a pipeline on `sim`, after as few of the standard passes as make it runnable."""

    def __init__(self, program: Program, settings: Settings, args: Sequence[Any]) -> None:
        self._target = settings._replace(backend="sim", passes=(), values=()).target
        self._finishing = plan(installed(), {*self._target.backend.needs(self._target), *self._target.runtime.requires})
        self._args, self._holding = args, set[str]()
        self.unjudged: list[str] = []
        has_graphs = any(function.func_type is FunctionType.Graph for function in program.functions.values())
        # Without the optimising passes where it can be: a judge that ran them would share their faults.
        self._optimises = has_graphs and self._target.runtime.records_graphs
        try:
            self._expected = self._results(program)
        except Error:  # such as a dead access that is out of bounds
            self._optimises = True
            self._expected = self._results(program)

    def _results(self, program: Program) -> list[Any]:
        target = self._target
        holding = self._holding
        ops = (op for function in program.functions.values() for op in function.body.walk())
        if any(isinstance(op.definition, Composite) for op in ops):  # its own backend may take these whole
            holding = holding - {properties.PRIMITIVE}
        rest = [step for step in self._finishing if not holding.issuperset(step.provides)]
        if not self._optimises:
            rest = [step for step in rest if step.stage < Stage.OPTIMIZE]
            target = attrs.evolve(target, runtime=installed().runtimes["tensormap"])  # it needs no directions
        args = copies_of(self._args)
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):  # the real run will say it all
            warnings.simplefilter("ignore")
            lowered = run_pipeline(installed(), rest, program, target)
            target.backend.load(cache_dir(), target, lambda: lowered)(args, RunOptions())
        return args

    def fault(self, step: Pass, program: Program) -> str:
        self._holding = self._holding.difference(step.invalidates).union(step.provides)
        try:
            actual = self._results(program)
        except UnsupportedError:  # only its own backend can run it
            self.unjudged.append(step.name)
            return ""
        except Exception as failure:
            return f"makes the program fail: {getattr(failure, 'cause', None) or repr(failure)}"
        pairs = zip(program.entry.params, self._expected, actual, strict=False)
        differences = (_difference(param.name, a, b) for param, a, b in pairs if param.is_tensor)
        return next((f"changes the result: {found}" for found in differences if found), "")


def _judge_each(program: Program, settings: Settings, fault_of: Callable[[Pass, Program], str]) -> None:
    for step in settings.pipeline():
        before, program = program, run_pipeline(installed(), [step], program, settings.target)
        if fault := fault_of(step, program):
            diff = text_diff(before, program, f"before {step.name}", f"after {step.name}")
            raise PluginError(f"pass {title(installed(), step)} {fault}", code="blame", related=[(None, diff)])


def blame_for_ir(program: Program, settings: Settings) -> None:
    """Raises a `PluginError` for the first pass whose output is ill typed."""
    if not _text_fault(program):  # an op that no plugin registers has no text form
        _judge_each(program, settings, lambda step, result: _text_fault(result))


def blame_for_results(program: Program, settings: Settings, args: Sequence[Any]) -> list[str]:
    """Raises a `PluginError` for the first pass that changes a result. Returns those whose output `sim` cannot run."""
    judge = _Judge(program, settings, args)
    _judge_each(program, settings, judge.fault)
    return judge.unjudged


class Blamer(Interceptor):
    """Judges every pass of each program that a script compiles or runs."""

    def __init__(self) -> None:
        self.runs = 0
        self.unjudged: dict[str, None] = {}

    def compiling(self, program: Program, settings: Settings) -> None:
        blame_for_ir(program, settings)

    def run(self, compiled: CompiledProgram, execute: Callable[[], Report], args: Sequence[Any]) -> Report:
        if has_host_level(compiled.program):
            raise UnsupportedError(
                "the results of several chips cannot be compared pass by pass; their IR is sound after each",
                compiled.program.entry.span,
                fix="blame a chip's function on its own, if it uses no window",
            )
        self.runs += 1
        self.unjudged.update(dict.fromkeys(blame_for_results(compiled.program, compiled.settings, args)))
        return execute()
