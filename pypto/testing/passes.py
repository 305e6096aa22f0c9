"""Tests of passes: by structure, and by numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from pypto_core import Op, Operand, Pass, Program, Rewriter, UnsupportedError, installed, structural_equal
from pypto_core.diff import text_diff
from pypto_core.passes import plan, run_pipeline

from ..host import lowering
from ..host.chosen_passes import chosen_passes
from ..host.config import Settings, resolve
from ..host.signature import Signature
from ..jit import JITFunction
from ..ops import control
from ..ops.chips import DEFAULT_PLATFORM
from .blame import blame_for_ir, blame_for_results


def _settings(runtime: str, backend: str = "sim", passes: Sequence[str | Pass] = ()) -> Settings:
    return resolve(backend, runtime, DEFAULT_PLATFORM, passes)


def _after(steps: Iterable[Pass], program: Program, settings: Settings) -> Program:
    return run_pipeline(installed(), steps, lowering.runnable(program), settings.target)


class _Renamer(Rewriter):
    """Points each call at its callee's new name."""

    def __init__(self, names: dict[str, str]) -> None:
        super().__init__()
        self._names = names

    def rewrite(self, op: Op) -> Sequence[Operand]:
        return self.keep(op.with_args(callee=self._names[op["callee"]]) if op.definition is control.call else op)


def _with_plain_names(program: Program) -> Program:
    """Only the functions that the entry reaches, numbered in the order in which they are first called."""
    reached = [program.entry_name]
    for name in reached:
        callees = (op["callee"] for op in program.functions[name].body.walk() if op.definition is control.call)
        reached += [callee for callee in dict.fromkeys(callees) if callee not in reached]
    names = {name: f"function_{number}" for number, name in enumerate(reached)}
    functions = [attrs.evolve(_Renamer(names).function(program.functions[old]), name=new) for old, new in names.items()]
    return Program("Program", {function.name: function for function in functions}, functions[0].name)


def apply_passes(program: Program, *names: str | Pass, backend: str = "sim", runtime: str = "tensormap") -> Program:
    """Run some passes, after those that they require."""
    return _after(plan(installed(), (), chosen_passes(names)), program, _settings(runtime, backend))


def assert_pass_gives(name: str | Pass, before: Program, expected: Program, *, runtime: str = "tensormap") -> None:
    """Compare what a pass makes of `before` with `expected`. Both can be written as a user would write them.

    Both go through the passes that this one requires, and `before` then through those that restore what it
    invalidates. Names of variables and of functions do not count.
    """
    (tested,) = chosen_passes([name])
    required, settings = plan(installed(), (), [tested]), _settings(runtime)
    restored = {made for step in required for made in step.provides if made in tested.invalidates}
    actual = _with_plain_names(_after(plan(installed(), restored, [tested]), before, settings))
    expected = _with_plain_names(_after([step for step in required if step.name != tested.name], expected, settings))
    if not structural_equal(actual, expected):
        raise AssertionError(f"{tested.name} gives other IR:\n{text_diff(expected, actual, 'expected', 'actual')}")


def assert_passes_keep_results(
    program: Program | JITFunction, args: Sequence[Any], *names: str | Pass, runtime: str = "tensormap"
) -> None:
    """Run copies of the arguments after each pass of a pipeline with these. A `pypto.Error` names the culprit."""
    parsed = lowering.runnable(program if isinstance(program, Program) else program.parse(*args))
    settings = _settings(runtime, passes=names)
    blame_for_ir(parsed, settings)
    signature = Signature(parsed.entry)
    bound, _ = signature.bind(args)
    if signature.has_overlap(bound):
        settings = settings.for_overlapping_arguments() or settings
    if unjudged := blame_for_results(parsed, settings, bound):
        raise UnsupportedError(f"`sim` cannot run what {unjudged[0]} makes", fix="give each new primitive a meaning")
