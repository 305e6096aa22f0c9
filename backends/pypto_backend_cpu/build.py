"""Turns a lowered program into a directory: its C, its library, the runtime's library and a manifest."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs

from pypto.ops import control, primitives
from pypto_core import Op, Program, Runtime, Value, type_of

from . import kernels, support
from .kernels.emitter import emit_kernel
from .manifest import Manifest, Site, library_name
from .orchestration import Orchestration, uses
from .toolchain import compiler, cpu_identity

_UNIT_CHARACTERS = 12_000
"""Below this much C, starting another compiler costs more than it saves."""


def _site(op: Op, program: Program) -> Site:
    if op.definition is control.call:
        callee = program.functions[op["callee"]]
        params = sorted(callee.params, key=lambda param: not param.is_tensor)
        return Site(op.span, callee.name, dtypes=tuple(param.dtype.name for param in params))
    if op.definition is primitives.show:
        shown = type_of(op["value"])
        return Site(op.span, op["label"], shown.shape, (shown.dtype.name,))
    if op.definition is primitives.require:
        return Site(op.span, op["message"])
    if op.definition is primitives.allocate:
        return Site(op.span, op.result.name)
    if op.definition is control.join:
        return Site(op.span, "task_dummy")
    for role in ("tensor", "target", "source", "x"):
        if isinstance(operand := op.args.get(role), Value):
            return Site(op.span, operand.name, operand.shape, (operand.dtype.name,))
    return Site(op.span)


def _units(pieces: list[str], cpus: int) -> list[str]:
    """Spread pieces of C evenly over translation units."""
    count = max(1, min(cpus, len(pieces), sum(map(len, pieces)) // _UNIT_CHARACTERS))
    units = [kernels.PRELUDE] * count
    for piece in sorted(pieces, key=len, reverse=True):
        units[units.index(min(units, key=len))] += f"\n{piece}\n"
    return units


def _generate(program: Program, cpus: int) -> tuple[list[str], list[Site]]:
    numbers: dict[Op, int] = {}

    def site_of(op: Op) -> int:
        return numbers.setdefault(op, len(numbers))

    orchestration = Orchestration(program, site_of)
    pieces = [emit_kernel(program.functions[name], symbol, site_of) for name, symbol in orchestration.kernels.items()]
    return _units([*pieces, orchestration.text(len(numbers))], cpus), [_site(op, program) for op in numbers]


def build(program: Program, runtime: Runtime, directory: Path) -> None:
    cc, directory = compiler(), directory.absolute()
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    units, sites = _generate(program, cpus)
    sources = [directory / f"program{number}.c" for number in range(len(units))]
    for source, text in zip(sources, units, strict=True):
        source.write_text(text, encoding="utf-8")

    with (
        ThreadPoolExecutor(cpus) as compilers,
        ThreadPoolExecutor(3) as waiters,
        tempfile.TemporaryDirectory() as scratch,
    ):

        def compile_all(files: Sequence[Path], into: Path) -> list[Path]:
            objects = [into / f"{number}-{file.stem}.o" for number, file in enumerate(files)]
            list(compilers.map(lambda file, output: cc.compile(file, output, support.INCLUDE), files, objects))
            return objects

        multiplies = any(uses(function, primitives.contract) for function in program.functions.values())
        groups = (True, False) if multiplies else (False,)
        kernel_objects = [waiters.submit(support.kernel_objects, compile_all, products=group) for group in groups]
        runtime_library = waiters.submit(support.runtime_library, runtime, compile_all)
        linked = Path(scratch, "program.so")
        objects = compile_all(sources, Path(scratch))
        cc.link([*objects, *(file for group in kernel_objects for file in group.result())], linked)
        libraries = _install(runtime_library.result(), directory), _install(linked, directory)

    parameters = [(param.dtype.name, param.is_tensor) for param in program.entry.params]
    rows = [list(attrs.astuple(site, recurse=False)) for site in sites]
    Manifest(cpu_identity(), runtime.wire_name, *libraries, parameters, rows).write(directory)


def _install(library: Path, directory: Path) -> str:
    target = directory / library_name(library.stem, library.read_bytes())
    target.unlink(missing_ok=True)  # writing over a library that is loaded would crash the process
    shutil.copy(library, target)
    return target.name
