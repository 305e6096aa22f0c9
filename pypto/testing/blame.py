"""Runs a program after every pass, and names the first pass that changes its result or breaks the IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from pypto_core import Array, Error, Pass, PluginError, Program, Report, RunOptions, Stage, assert_structural_equal
from pypto_core.passes import plan, run_pipeline
from pypto_core.plugins import installed
from pypto_tasks.regions import address_of

from ..cache import cache_dir
from ..host import lowering
from ..host.compiled_program import CompiledProgram
from ..host.config import Settings
from ..host.interception import Interceptor
from ..language import text
from .passes import text_diff

TOLERANCE = 1e-4
"""Of a tensor's largest magnitude: a pass may reassociate sums. Narrow floats get one rounding step more."""
_MAX_DIFF_LINES = 200


def _copies(args: Sequence[Any]) -> list[Any]:
    """Arguments that overlap do so in the copy too."""
    copied, end = list(args), 0
    groups: list[list[int]] = []
    for n in sorted(
        (n for n, arg in enumerate(args) if isinstance(arg, np.ndarray)), key=lambda n: address_of(args[n])
    ):
        if address_of(args[n]) >= end:
            groups.append([])
        groups[-1].append(n)
        end = max(end, address_of(args[n]) + args[n].nbytes)
    for group in groups:
        start = address_of(args[group[0]])
        memory = np.zeros(max(address_of(args[n]) + args[n].nbytes for n in group) - start, np.uint8)
        for n in group:
            copied[n] = np.ndarray(args[n].shape, args[n].dtype, memory, address_of(args[n]) - start)
            copied[n][...] = args[n]
    return copied


def _difference(name: str, expected: Array, actual: Array) -> str:
    if expected.dtype.kind in "biu":
        wrong = expected != actual
    else:
        a, b = expected.astype(np.float64), actual.astype(np.float64)
        scale = np.abs(a[np.isfinite(a)]).max(initial=0)
        wrong = ~np.isclose(a, b, rtol=2.0**-7 * (expected.itemsize < 4), atol=TOLERANCE * scale, equal_nan=True)
    if not wrong.any():
        return ""
    first = tuple(int(n) for n in np.argwhere(wrong)[0])
    return f"{wrong.sum()} elements of `{name}` differ; at {list(first)}, {expected[first]} became {actual[first]}"


class _Judge:
    """Runs IR from any point of a pipeline on `sim`, finishing it with the standard passes alone."""

    def __init__(self, program: Program, settings: Settings, args: Sequence[Any]) -> None:
        self._target = settings._replace(backend="sim", passes=(), check=False).target
        self._finishing = plan(installed(), {*self._target.backend.needs(self._target), *self._target.runtime.requires})
        self._args, self._before, self._holding = args, program, set[str]()
        self._expected = self._results(program)

    def _results(self, program: Program) -> list[Any]:
        rest = [step for step in self._finishing if not self._holding.issuperset(step.provides)]
        lowered = run_pipeline(installed(), rest, program, self._target)
        args = _copies(self._args)
        self._target.backend.load(cache_dir(), self._target, lambda: lowered)(args, RunOptions())
        return args

    def after(self, step: Pass, program: Program) -> None:
        self._holding = self._holding.difference(step.invalidates).union(step.provides)
        if program is not self._before and step.stage is not Stage.TARGET and (fault := self._fault(program)):
            diff = text_diff(self._before, program, (f"before {step.name}", f"after {step.name}")).splitlines()
            more = [f"... and {len(diff) - _MAX_DIFF_LINES} more lines"] * (len(diff) > _MAX_DIFF_LINES)
            culprit = f"pass {step.name} ({installed().passes.origin(step.name)})"
            raise PluginError("\n".join([f"{culprit} {fault}", *diff[:_MAX_DIFF_LINES], *more, ""]), code="blame")
        self._before = program

    def _fault(self, program: Program) -> str:
        try:
            reread = text.parse_program(program.as_python())
            assert_structural_equal(program, attrs.evolve(reread, entry_name=program.entry_name))
            actual = self._results(program)
        except Error as error:
            return f"breaks the IR: {error.cause}"
        pairs = zip(program.entry.params, self._expected, actual, strict=True)
        differences = (_difference(param.name, a, b) for param, a, b in pairs if param.is_tensor)
        return next((f"changes the result: {found}" for found in differences if found), "")


def blame(program: Program, settings: Settings, args: Sequence[Any]) -> None:
    """Raises a `PluginError` for the first guilty pass. The target stage is not judged: only its backend can run it."""
    lowering.lower(program, settings, _Judge(program, settings, args).after)


class Blamer(Interceptor):
    def __init__(self) -> None:
        self.runs = 0

    def run(self, compiled: CompiledProgram, execute: Callable[[], Report], args: Sequence[Any]) -> Report:
        self.runs += 1
        blame(compiled.program, compiled.settings, args)
        return execute()
