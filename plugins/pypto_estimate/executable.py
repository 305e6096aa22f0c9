"""Runs a program on `sim`, for its task graph and its values, and times each task by its machine code."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

from pypto.ops import primitives as prim
from pypto.ops import properties
from pypto.ops.chips import CHIPS
from pypto.ops.externals import external_of
from pypto.ops.function_attributes import NAME_HINT
from pypto_core import (
    WITHOUT_DATA,
    Array,
    Backend,
    Executable,
    Program,
    Report,
    RunOptions,
    Span,
    Target,
    UnsupportedError,
    installed,
)
from pypto_machine import FLAGS_PLACED, KERNELS_PLANNED, WHOLE_OPS
from pypto_machine.attribute import kernels_of

from . import ESTIMATE
from .estimate import estimate_of
from .kernels import KernelModel
from .observing import observed
from .recording import RecordingSession


class _MachineCode(Backend):
    """Asks for what `ascend` asks for, where that is not installed."""

    name = "ascend"
    runs_on_host = False
    requires = (properties.OUTLINED, properties.SIMPLIFIED, properties.SELF_CONTAINED, KERNELS_PLANNED, FLAGS_PLACED)
    whole_ops = WHOLE_OPS

    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        raise UnsupportedError("the ascend backend is not installed", fix="pip install ./backends/ascend")


def _for_the_chip(target: Target, lower: Callable[[Backend], Program]) -> Program:
    """Raises whatever `ascend` would refuse."""
    backends = installed().backends
    backend = backends[_MachineCode.name] if _MachineCode.name in backends else _MachineCode()
    program = lower(backend)
    for function in filter(external_of, program.functions.values()):
        cause = f"`{function.name}` is written in C++, so its time cannot be estimated"
        raise UnsupportedError(cause, function.span, fix="call its stand-in in its place")
    with tempfile.TemporaryDirectory() as scratch:
        backend.build(program, attrs.evolve(target, backend=backend), Path(scratch))
    return program


def _lines_that_fill(program: Program) -> set[Span | None]:
    ops = (op for function in program.functions.values() for op in function.body.walk())
    return {op.span for op in ops if op.definition is prim.allocate and op["init"] is not None}


class EstimatingExecutable:
    """Its report has the section `estimate`."""

    def __init__(self, target: Target, lower: Callable[[Backend], Program]) -> None:
        self._chip, self._runtime = CHIPS[target.chip], target.runtime
        on_chip = _for_the_chip(target, lower)
        self._models = {
            name: KernelModel(on_chip.functions[name].attributes.get(NAME_HINT, name), kernel, self._chip.rates)
            for name, kernel in kernels_of(on_chip).items()
        }
        sim = installed().backends["sim"]
        program = lower(sim)
        self._kernels, self._filling = program.functions, _lines_that_fill(program)
        functions = dict(program.functions)
        for name, model in self._models.items():
            if model.observed_lines:
                functions[name] = observed(functions[name], model.observed_lines, model.log)
        on_sim = attrs.evolve(target, backend=sim, runtime=attrs.evolve(target.runtime, start=self._start))
        self._simulation = sim.load(Path(), on_sim, lambda: attrs.evolve(program, functions=functions))

    def _start(self, options: RunOptions) -> RecordingSession:
        session = self._runtime.start(options)
        self.session = RecordingSession(session, self._models, self._filling, runs_kernels=not options[WITHOUT_DATA])
        return self.session

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        report = self._simulation(args, attrs.evolve(options, report=True))
        tasks, is_on_chip = self.session.tasks, not self._runtime.records_graphs
        estimate = estimate_of(tasks, self._kernels, self._chip, orchestrates_on_chip=is_on_chip)
        return report.with_section(ESTIMATE, estimate)
