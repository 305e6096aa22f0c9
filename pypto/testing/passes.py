"""Tests of passes: by structure, and by numbers."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from typing import Any

from pypto_core import Pass, Program, structural_equal
from pypto_core.passes import plan, run_pipeline
from pypto_core.plugins import installed

from ..host import lowering
from ..host.config import resolve
from ..host.signature import Signature
from ..jit import JITFunction


def text_diff(before: Program, after: Program, labels: tuple[str, str]) -> str:
    lines = (program.as_python().splitlines(keepends=True) for program in (before, after))
    return "".join(difflib.unified_diff(*lines, *labels, n=2))  # type: ignore[call-overload, no-any-return]


def _steps(name: str) -> list[Pass]:
    return plan(installed(), (), [name])


def apply_passes(program: Program, *names: str, backend: str = "sim", runtime: str = "tensormap") -> Program:
    """Run some passes, after those that they require."""
    target = resolve(backend, runtime, "a2a3sim", None, (), False).target
    return run_pipeline(installed(), plan(installed(), (), names), program, target)


def assert_pass_gives(name: str, before: Program, expected: Program, *, runtime: str = "tensormap") -> None:
    """`expected` goes through the passes that this one requires, so both can be written as a user would write."""
    *earlier, _ = _steps(name)
    target = resolve("sim", runtime, "a2a3sim", None, (), False).target
    actual = apply_passes(before, name, runtime=runtime)
    expected = run_pipeline(installed(), earlier, expected, target)
    if not structural_equal(actual, expected):
        raise AssertionError(f"{name} gives other IR:\n{text_diff(expected, actual, ('expected', 'actual'))}")


def assert_passes_keep_results(
    program: Program | JITFunction, args: Sequence[Any], *names: str, runtime: str = "tensormap"
) -> None:
    """Run copies of the arguments after every pass of a pipeline with these. Raises a `pypto.Error` naming a culprit."""
    from .blame import blame

    settings = resolve("sim", runtime, "a2a3sim", None, names, False)
    parsed = lowering.runnable(program if isinstance(program, Program) else program.parse(*args))
    blame(parsed, settings, Signature(parsed.entry).bind(args)[0])
