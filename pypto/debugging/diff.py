"""`pypto diff`: compares each run of a script with another way to run it, and words the result."""

from __future__ import annotations

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pypto_core import ConfigError, Error, Program, ProgramError, Report, installed

from ..host.compiled_program import CompiledProgram
from ..host.interception import Interceptor, intercepted
from .backends import against_backend
from .fp64 import against_fp64
from .gaps import Outcome, placed, rounding_step
from .replay import Replay, copies_of
from .versions import against_version

_LEAST_TOLERANCE = 1e-4
_LINES_SHOWN = 5
_LEAST_SHARE = 0.02

Comparison = Callable[[CompiledProgram, Sequence[Any], float], list[Outcome]]


def default_tolerance(program: Program) -> float:
    """One rounding step of the narrowest float of 16 bits or more that the program computes with."""
    ops = (op for function in program.functions.values() for op in function.body.walk())
    dtypes = {value.dtype for op in ops for value in op.results if value.is_tile}
    steps = [rounding_step(dtype.numpy) for dtype in dtypes if dtype.is_float and dtype.bits >= 16]
    return max([*steps, _LEAST_TOLERANCE])


class _Verdict(NamedTuple):
    """Of one run."""

    title: str
    tolerance: float
    outcomes: list[Outcome]

    @property
    def excess(self) -> float:
        """Above 1, an output is past the tolerance."""
        return max((outcome.gap.error for outcome in self.outcomes), default=0.0) / max(self.tolerance, 1e-300)

    def lines(self) -> Iterator[str]:
        yield f"{self.title}, with a tolerance of {self.tolerance:.2g}:"
        for name, gap, _ in self.outcomes:
            side = "past" if gap.error > self.tolerance else "within"
            differs = f"is off by {gap.error:.2g} of its greatest magnitude, {side} the tolerance: {gap.worst}"
            yield f"`{name}` {differs if gap.error else 'is the same'}"
        if not self.excess:
            return
        name, _, lineage = max(self.outcomes, key=lambda outcome: (outcome.lineage is not None, outcome.gap.error))
        parted = [one.lineage for one in self.outcomes if one.gap.error > self.tolerance and one.lineage]
        if first := min((one.parting for one in parted if one.parting), default=None):
            yield f"\nthe values first part here:\n{placed(first.span, first.text)}"
            yield from filter(None, [first.hint])
        onsets = [one.lineage.onset for one in self.outcomes if one.gap.error and one.lineage and one.lineage.onset]
        if (onset := min(onsets, default=None)) and not (first and first.span == onset.span):
            yield f"\nthey begin to differ here, within the tolerance:\n{placed(onset.span, onset.text)}"
        shares = sorted(lineage.shares.items() if lineage else (), key=lambda item: -item[1])[:_LINES_SHOWN]
        if shares:
            yield f"\nthe lines that add most to the error of `{name}`:"
            yield from (placed(span, f"{share:.0%}") for span, share in shares if share >= _LEAST_SHARE)


class _Finished(BaseException):
    """Ends the script at the first run whose values part, or that cannot be compared."""


class _Differ(Interceptor):
    """Compares each run before it happens, and keeps the verdict that is furthest from agreement."""

    def __init__(self, compare: Comparison, against: str, tolerance: float | None) -> None:
        self._compare, self._against, self._tolerance = compare, against, tolerance
        self.runs = 0
        self.worst: _Verdict | None = None
        self.failure: Exception | None = None
        """Kept from the script, which may catch it, or take it for its own."""

    def run(self, compiled: CompiledProgram, execute: Callable[[], Report], args: Sequence[Any]) -> Report:
        self.runs += 1
        title = f"run {self.runs}, of `{compiled.program.name}`, against {self._against}"
        try:
            Replay.refuse_ranks(compiled)
            tolerance = default_tolerance(compiled.program) if self._tolerance is None else self._tolerance
            verdict = _Verdict(title, tolerance, self._compare(compiled, args, tolerance))
        except Exception as failure:
            self.failure = failure
            raise _Finished from None
        if self.worst is None or verdict.excess > self.worst.excess:
            self.worst = verdict
        if verdict.excess > 1:
            raise _Finished
        return execute()


class _OldVersion(Interceptor):
    """Keeps the program and the arguments of each run of the old script, and compares the new one's with them."""

    def __init__(self, file: str) -> None:
        self._file = file
        self.runs: list[tuple[CompiledProgram, list[Any]]] = []
        self._earlier: list[Any] = []

    def run(self, compiled: CompiledProgram, execute: Callable[[], Report], args: Sequence[Any]) -> Report:
        Replay.refuse_ranks(compiled)
        copies = copies_of(args)
        for place, (copy, earlier) in enumerate(zip(copies, self._earlier, strict=False)):
            if _is_same_array(copy, earlier):  # weights are kept once
                copies[place] = earlier
        self.runs.append((compiled, copies))
        self._earlier = copies
        return execute()

    def compare(self, new: CompiledProgram, args: Sequence[Any], tolerance: float) -> list[Outcome]:
        if not self.runs:
            raise ProgramError(f"{self._file} has no run left to compare with this one of `{new.program.name}`")
        old, old_args = self.runs.pop(0)
        new_args, pairs = copies_of(args), _paired_parameters(new.program, old.program)
        for place, old_place in pairs.items():
            given, name = old_args[old_place], new.program.entry.params[place].name
            if np.shape(given) != np.shape(args[place]):
                cause = (
                    f"`{name}` has the shape {list(np.shape(args[place]))}, and {list(np.shape(given))} in {self._file}"
                )
                raise ProgramError(cause, new.program.entry.span, fix="both versions must take the same inputs")
            if isinstance(given, np.ndarray):
                new_args[place][...] = given.astype(new_args[place].dtype, copy=False)
            else:
                new_args[place] = type(args[place])(given)
        outcomes = against_version(new, new_args, old, old_args, pairs, tolerance)
        if not outcomes:
            raise ProgramError(
                f"`{new.program.name}` writes no tensor that {self._file} has too", new.program.entry.span
            )
        return outcomes


def _is_same_array(a: Any, b: Any) -> bool:
    are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return are_arrays and (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def _paired_parameters(new: Program, old: Program) -> dict[int, int]:
    """By name. One that has been renamed keeps its place."""
    new_names, old_names = ([param.name for param in program.entry.params] for program in (new, old))
    pairs = {place: old_names.index(name) for place, name in enumerate(new_names) if name in old_names}
    renamed = (n for n, name in enumerate(old_names[: len(new_names)]) if n not in pairs and name not in new_names)
    return pairs | {place: place for place in renamed}


@contextlib.contextmanager
def _forgetting_neighbours(file: str) -> Iterator[None]:
    """The other version may have modules of the same names beside it."""
    path, loaded, folder = list(sys.path), set(sys.modules), Path(file).resolve().parent
    yield
    sys.path[:] = path
    for name in set(sys.modules) - loaded:
        top = folder / name.partition(".")[0]
        source = Path(getattr(sys.modules[name], "__file__", None) or top).resolve()
        if source == top.with_suffix(".py") or (top.is_dir() and source.is_relative_to(top)):
            del sys.modules[name]


def _run_script(run_file: Callable[[str], None], file: str, interceptor: Interceptor) -> None:
    """A script that fails its own comparison is what this is for. It is shown, and the runs so far count."""
    with intercepted(interceptor), _forgetting_neighbours(file), contextlib.suppress(_Finished, SystemExit):
        try:
            run_file(file)
        except Error:
            raise
        except Exception as failure:
            words = "".join(traceback.format_exception_only(failure)).strip().splitlines()
            print(f"{file} has ended with {' '.join(words[:3])}", file=sys.stderr)


def _against_backend(name: str) -> Comparison:
    def compare(compiled: CompiledProgram, args: Sequence[Any], tolerance: float) -> list[Outcome]:
        if compiled.backend_name == name:
            raise ConfigError(f"this would compare `{name}` with itself", fix="name the other backend with --backend")
        return against_backend(compiled, args, name, tolerance)

    return compare


def diff_scripts(run_file: Callable[[str], None], file: str, against: str, tolerance: float | None) -> int:
    """Print the verdict, and return the command's status."""
    if tolerance is not None and not 0 <= tolerance < np.inf:
        raise ConfigError(f"--tolerance is {tolerance}", fix="give a number from 0, such as 1e-3")
    if against.lower() == "fp64":
        differ = _Differ(against_fp64, "FP64", tolerance)
    elif against in installed().backends:
        differ = _Differ(_against_backend(against), f"`{against}`", tolerance)
    elif Path(against).is_file():
        old = _OldVersion(against)
        _run_script(run_file, against, old)
        differ = _Differ(old.compare, f"{against}, both on that one's arguments", tolerance)
    else:
        names = ", ".join(installed().backends)
        raise ConfigError(f"--against is {against!r}", fix=f"give fp64, another version's file, or one of: {names}")
    _run_script(run_file, file, differ)
    if differ.failure:
        raise differ.failure
    if differ.worst is None:
        raise ProgramError(f"{file} ran no program, so nothing was compared", fix="call the kernel in the script")
    if differ.runs > 1 and differ.worst.excess <= 1:
        print(f"all {differ.runs} runs are within the tolerance. The furthest:")
    print("\n".join(differ.worst.lines()))
    return int(differ.worst.excess > 1)
