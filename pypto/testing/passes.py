"""Tests of passes: by structure, and by numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from pypto_core import Pass, Program, UnsupportedError, installed, structural_equal
from pypto_core.diff import text_diff
from pypto_core.passes import plan, run_pipeline

from ..host import lowering
from ..host.chosen_passes import chosen_passes
from ..host.config import Settings, resolve
from ..host.signature import Signature
from ..jit import JITFunction
from ..ops.chips import DEFAULT_PLATFORM
from .blame import blame_for_ir, blame_for_results


def _settings(runtime: str, backend: str = "sim", passes: Sequence[str | Pass] = ()) -> Settings:
    return resolve(backend, runtime, DEFAULT_PLATFORM, passes)


def _after(steps: Iterable[Pass], program: Program, settings: Settings) -> Program:
    return run_pipeline(installed(), steps, lowering.runnable(program), settings.target)


def _with_plain_entry(program: Program) -> Program:
    """Two jit functions differ in their names, and their kernels are named after them."""
    entry = attrs.evolve(lowering.runnable(program).entry, name="_entry")
    others = {name: function for name, function in program.functions.items() if name != program.entry_name}
    return Program("Program", {**others, entry.name: entry}, entry.name)


def apply_passes(program: Program, *names: str | Pass, backend: str = "sim", runtime: str = "tensormap") -> Program:
    """Run some passes, after those that they require."""
    return _after(plan(installed(), (), chosen_passes(names)), program, _settings(runtime, backend))


def assert_pass_gives(name: str | Pass, before: Program, expected: Program, *, runtime: str = "tensormap") -> None:
    """`expected` goes through the passes that this one requires, so both can be written as a user would write."""
    (tested,) = chosen_passes([name])
    steps, settings = plan(installed(), (), [tested]), _settings(runtime)
    before, expected = _with_plain_entry(before), _with_plain_entry(expected)
    actual = _after(steps, before, settings)
    expected = _after([step for step in steps if step.name != tested.name], expected, settings)
    if not structural_equal(actual, expected):
        raise AssertionError(f"{tested.name} gives other IR:\n{text_diff(expected, actual, 'expected', 'actual')}")


def assert_passes_keep_results(
    program: Program | JITFunction, args: Sequence[Any], *names: str | Pass, runtime: str = "tensormap"
) -> None:
    """Run copies of the arguments after each pass of a pipeline with these. A `pypto.Error` names the culprit."""
    parsed = lowering.runnable(program if isinstance(program, Program) else program.parse(*args))
    settings = _settings(runtime, passes=names)
    blame_for_ir(parsed, settings)
    if unjudged := blame_for_results(parsed, settings, Signature(parsed.entry).bind(args)[0]):
        raise UnsupportedError(f"`sim` cannot run what {unjudged[0]} makes", fix="give each new primitive a meaning")
