"""Running without the vendor's runtime: each task executes on the on-chip addresses that were planned for it.

`sim` interprets the orchestration, and schedules the ranks. It is given each kernel as a function that runs a task,
in place of its body. An external kernel keeps its body, which is its stand-in.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from pypto.ops.chips import CHIPS
from pypto.ops.function_attributes import TASK_RUNNER
from pypto_core import (
    Block,
    Dispatch,
    Engine,
    Executable,
    Function,
    Program,
    Report,
    RunOptions,
    Target,
    Task,
    Windows,
    installed,
    warn,
)
from pypto_machine.attribute import kernels_of
from pypto_tasks.options import DEVICE_ID

from . import kernels
from .arguments import check_dispatch, checked_tensors
from .artifact import Manifest
from .orchestration.limits import too_many_ranks

Runners = Callable[[str], Callable[[Task], None]]
"""For the name of a kernel, it gives what runs one task of it."""


def _on_sim(target: Target) -> Target:
    return Target(installed().backends["sim"], target.runtime, target.platform)


def interpreter(kernel: Runners, program: Program, target: Target, directory: Path) -> Executable:
    """The program's orchestration on `sim`, with other runners for its kernels."""
    planned = kernels_of(program)

    def hollow(function: Function) -> Function:
        attributes = {**function.attributes, TASK_RUNNER: lambda task: kernel(function.name)(task)}
        return attrs.evolve(function, body=Block(function.params), attributes=attributes)

    functions = [hollow(f) if f.name in planned else f for f in program.functions.values()]
    return _on_sim(target).backend.load(directory, _on_sim(target), lambda: program.with_functions(functions))


class InterpretedExecutable:
    """A program whose orchestration `sim` interprets."""

    def __init__(self, kernel: Runners, program: Program, target: Target, directory: Path) -> None:
        self.interpreter = interpreter(kernel, program, target, directory)
        self.manifest = Manifest.read(directory)

    def __call__(self, args: Sequence[Any], options: RunOptions) -> Report:
        checked_tensors(self.manifest.params, args)
        if options[DEVICE_ID]:
            warn("device_id= has no effect on planned addresses: no device takes part")
        return self.interpreter(args, options)


def planned_executable(program: Program, target: Target, directory: Path) -> Executable:
    """Runs kernels in NumPy."""
    kernel = functools.cache(lambda name: kernels.planned_kernel(program, name, target))
    return InterpretedExecutable(kernel, program, target, directory)


def device_headers_executable(program: Program, target: Target, directory: Path) -> Executable:
    """Runs the kernels' C++, through the device's headers."""
    from .device_headers.kernels import runners

    kernel = runners(kernels_of(program), CHIPS[target.chip]).__getitem__
    return InterpretedExecutable(kernel, program, target, directory)


@attrs.frozen
class _ProgramOfSim:
    """A `ChipProgram` that loads as `sim`'s own executable."""

    key: str
    directory: Path
    interpreter: Executable

    def load(self) -> Executable:
        return self.interpreter


def _for_sim(dispatch: Dispatch) -> Dispatch:
    if callable(dispatch.work):
        return dispatch
    executable = dispatch.work.load()
    assert isinstance(executable, InterpretedExecutable)
    check_dispatch(executable.manifest, dispatch)
    return attrs.evolve(
        dispatch, work=_ProgramOfSim(dispatch.work.key, dispatch.work.directory, executable.interpreter)
    )


def engine(target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> Engine:
    """Runs several ranks, each as an `InterpretedExecutable` runs alone."""
    for problem in filter(None, map(too_many_ranks, windows.copies)):
        warn(f"{problem}, so this runs only on planned addresses")
    return _on_sim(target).backend.engine(_on_sim(target), list(map(_for_sim, dispatches)), windows, options)
