"""Running without the vendor's runtime: each task executes on the on-chip addresses that were planned for it.

`sim` interprets the orchestration. It is given the kernels without their bodies, and a session that puts ours in.
An external kernel keeps its body, which is its stand-in.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from pypto.ops.chips import CHIPS
from pypto_core import Block, Executable, Program, Report, RunOptions, Session, Target, Task, installed, warn
from pypto_machine.attribute import kernels_of
from pypto_tasks.options import DEVICE_ID

from . import kernels
from .arguments import checked_tensors
from .artifact import Manifest


class _PlannedSession:
    """A session in which each task runs its kernel's machine code, in place of the empty body that `sim` has."""

    def __init__(self, session: Session, kernel: Callable[[str], Callable[[Task], None] | None]) -> None:
        self._session, self._kernel = session, kernel

    def submit(self, task: Task) -> int:
        if task.run:
            task.run = self._kernel(task.launch.name) or task.run
        return self._session.submit(task)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)


def planned_executable(program: Program, target: Target, directory: Path) -> Executable:
    """Runs kernels in NumPy."""
    kernel = functools.cache(lambda name: kernels.planned_kernel(program, name, target))
    return _with_kernels(kernel, program, target, directory)


def device_headers_executable(program: Program, target: Target, directory: Path) -> Executable:
    """Runs the kernels' C++, through the device's headers."""
    from .device_headers.kernels import runners

    return _with_kernels(runners(kernels_of(program), CHIPS[target.chip]).__getitem__, program, target, directory)


def interpreter(
    kernel: Callable[[str], Callable[[Task], None]], program: Program, target: Target, directory: Path
) -> Executable:
    """The program's orchestration on `sim`. For the name of a kernel, `kernel` gives what runs one task of it."""
    planned = kernels_of(program)
    hollow = program.with_functions(
        [f.with_body(Block(f.params)) if f.name in planned else f for f in program.functions.values()]
    )

    def runner(name: str) -> Callable[[Task], None] | None:
        return kernel(name) if name in planned else None

    runtime = attrs.evolve(target.runtime, start=lambda options: _PlannedSession(target.runtime.start(options), runner))
    sim = installed().backends["sim"]
    return sim.load(directory, Target(sim, runtime, target.platform), lambda: hollow)


def _with_kernels(
    kernel: Callable[[str], Callable[[Task], None]], program: Program, target: Target, directory: Path
) -> Executable:
    interpret = interpreter(kernel, program, target, directory)
    params = Manifest.read(directory).params

    def run(args: Sequence[Any], options: RunOptions) -> Report:
        checked_tensors(params, args)
        if options[DEVICE_ID]:
            warn("device_id= has no effect on planned addresses: no device takes part")
        return interpret(args, options)

    return run
