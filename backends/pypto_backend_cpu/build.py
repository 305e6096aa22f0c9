"""Turns a lowered program into a directory: its C, its library, the runtime's library and a manifest."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import attrs

from pypto.cache import scratch_directory
from pypto_core import Op, Program, Runtime

from . import support
from .kernels.emitter import PRELUDE, emit_kernel
from .manifest import Manifest, Site, library_name
from .orchestration import Orchestration
from .public_rules import installed_rules
from .rule import OpRule, RuleBook
from .toolchain import CompilerError, compiler, cpu_identity

_UNIT_CHARACTERS = 12_000
"""Below this much C, starting another compiler costs more than it saves."""


def _units(pieces: list[str], cpus: int) -> list[str]:
    """Spread pieces of C evenly over translation units."""
    count = max(1, min(cpus, len(pieces), sum(map(len, pieces)) // _UNIT_CHARACTERS))
    units = [PRELUDE] * count
    for piece in sorted(pieces, key=len, reverse=True):
        units[units.index(min(units, key=len))] += f"\n{piece}\n"
    return units


def _generate(program: Program, rules: RuleBook, cpus: int) -> tuple[list[str], list[Site]]:
    numbers: dict[Op, int] = {}

    def site_of(op: Op) -> int:
        return numbers.setdefault(op, len(numbers))

    orchestration = Orchestration(program, rules, site_of)
    pieces = [
        emit_kernel(program.functions[name], symbol, rules, site_of) for name, symbol in orchestration.kernels.items()
    ]
    pieces.append(orchestration.text(len(numbers)))
    return _units(pieces, cpus), [rules.of(op).site(op, program) for op in numbers]


@contextlib.contextmanager
def _suspecting_plugins(used: Sequence[OpRule]) -> Iterator[None]:
    """When C from a plugin does not compile, send the user to that plugin and not to us."""
    try:
        yield
    except CompilerError as failure:
        suspects = " and ".join(repr(rule.op) for rule in used if rule.plugin_source)
        if not suspects:
            raise
        raise CompilerError(
            failure.cause,
            fix=f"check the C source in the cpu rule for {suspects}: its functions must be static, and fit the op",
        ) from None


def build(program: Program, runtime: Runtime, directory: Path) -> None:
    cc, directory = compiler(), directory.absolute()
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    rules = installed_rules()
    units, sites = _generate(program, rules, cpus)
    used = rules.used_by(*program.functions.values())
    sources = [directory / f"program{number}.c" for number in range(len(units))]
    for source, text in zip(sources, units, strict=True):
        source.write_text(text, encoding="utf-8")

    with (
        ThreadPoolExecutor(cpus) as compilers,
        ThreadPoolExecutor(3) as waiters,
        scratch_directory() as scratch,
    ):

        def compile_all(files: Sequence[Path], into: Path) -> list[Path]:
            objects = [into / f"{number}-{file.stem}.o" for number, file in enumerate(files)]
            list(compilers.map(lambda file, output: cc.compile(file, output, support.INCLUDE), files, objects))
            return objects

        multiplies = any(rule.multiplies_matrices for rule in used)
        groups = (True, False) if multiplies else (False,)
        kernel_objects = [waiters.submit(support.kernel_objects, compile_all, products=group) for group in groups]
        runtime_library = waiters.submit(support.runtime_library, runtime, compile_all)
        linked = Path(scratch, "program.so")
        with _suspecting_plugins(used):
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
