"""Runs a user's program once more, on copies of its arguments, to look inside."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from pypto_core import Observation, Observer, Program, RunOptions, Session, UnsupportedError, installed
from pypto_core.passes import plan, run_pipeline
from pypto_tasks.regions import address_of

from ..cache import cache_dir, scratch_directory
from ..findings import CHECK
from ..host.compiled_program import CompiledProgram
from ..host.options import observer_switches
from ..ops.function_attributes import has_host_level
from ..ops.probes import without_probes


def copies_of(args: Sequence[Any]) -> list[Any]:
    """Arguments that overlap do so in the copy too."""
    copied, end = list(args), 0
    groups: list[list[int]] = []
    arrays = [n for n, arg in enumerate(args) if isinstance(arg, np.ndarray) and arg.size]
    for n in sorted(arrays, key=lambda n: address_of(args[n])):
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


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The real run says it all."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


class Replay:
    """A program on one backend, unchecked, under a runtime that runs each task as it is submitted."""

    @staticmethod
    def refuse_ranks(compiled: CompiledProgram) -> None:
        if has_host_level(compiled.program):
            raise UnsupportedError(
                "a program for several chips cannot be followed line by line",
                compiled.program.entry.span,
                fix="call a chip's function on its own, if it uses no window; numerics= and dump= work on ranks",
            )

    def __init__(self, compiled: CompiledProgram, backend: str = "sim") -> None:
        self.refuse_ranks(compiled)
        watching = {CHECK.name, *observer_switches()}
        values = tuple(pair for pair in compiled.settings.values if pair[0] not in watching)
        settings = compiled.settings._replace(backend=backend, runtime="tensormap", values=values)
        self._target = target = settings.target
        steps = plan(installed(), {*target.backend.needs(target), *target.runtime.requires}, settings.passes)
        with _quietly():
            self.program = run_pipeline(installed(), steps, without_probes(compiled.program), target)

    def observe(self, args: Sequence[Any], observation: Observation) -> None:
        """Run it on these very arguments, on a backend that can observe."""
        target = Observer("replay", (), lambda *_: observation).given_in(self._target)
        with _quietly():
            target.backend.load(cache_dir(), target, lambda: self.program)(args, RunOptions())

    def drive(self, args: Sequence[Any], wrapped: Callable[[Session], Any]) -> None:
        """Run it on these very arguments, on any backend, with the runtime's session as it is `wrapped`."""
        runtime = self._target.runtime
        in_python = attrs.evolve(runtime, start=lambda options: wrapped(runtime.start(options)), c_sources=())
        target = attrs.evolve(self._target, runtime=in_python)
        cache_dir().mkdir(parents=True, exist_ok=True)
        with _quietly(), scratch_directory(parent=cache_dir()) as directory:
            target.backend.build(self.program, target, Path(directory))
            target.backend.load(Path(directory), target, lambda: self.program)(args, RunOptions())


def written_tensors(compiled: CompiledProgram) -> list[int]:
    """The places of the entry's tensors that a run may write."""
    return [place for place, is_written in enumerate(compiled._signature.writes) if is_written]


def parameter_name(program: Program, place: int) -> str:
    return program.entry.params[place].name
