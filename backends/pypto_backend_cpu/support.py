"""The C that is the same for every program. It is built once, and kept in the disk cache."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import attrs

import pypto_tasks
from pypto import cache
from pypto.rules.cpu import CpuRule, Elementwise, TileFunction
from pypto_core import Runtime, installed

from . import kernels
from .toolchain import compiler, cpu_identity, digest

HOST_DIR = Path(__file__).parent / "c"
INCLUDE = (pypto_tasks.C_DIR, kernels.INCLUDE_DIR, HOST_DIR)
_RUNTIME_LIBRARY = "runtime.so"

CompileAll = Callable[[Sequence[Path], Path], list[Path]]
"""Compiles sources into a directory, and returns the objects."""


@functools.cache
def _text_digest(*folders: Path) -> str:
    files = [file for folder in folders for file in sorted(folder.iterdir()) if file.suffix in (".c", ".h")]
    return digest(*(file.read_bytes() for file in files))


def _key(kind: str, *folders: Path) -> str:
    return f"{kind}-{digest(compiler().identity, cpu_identity(), _text_digest(*folders))}"


def _runtime_key(runtime: Runtime) -> str:
    folders = sorted({source.parent for source in runtime.c_sources})
    names = digest(*(source.name for source in runtime.c_sources))[:8]
    return _key(f"runtime-{names}", pypto_tasks.C_DIR, HOST_DIR, *folders)


def fingerprint(runtime: Runtime) -> str:
    return f"{_runtime_key(runtime)} {_key('kernels', *INCLUDE)} {kernels.fingerprint()} {_plugins_key()}"


def _plugins_key() -> str:
    """Other plugins' C. They may read it from any file, or compute it, so their own sources do not cover it."""
    rules = [rule for rule in installed().third_party_rules(CpuRule) if isinstance(rule, Elementwise | TileFunction)]
    return digest(*(ascii(attrs.asdict(rule)) for rule in rules))


def _objects(key: str, sources: Sequence[Path], compile_all: CompileAll) -> list[Path]:
    def build(directory: Path) -> None:
        compile_all(sources, directory)

    return sorted(cache.entry(key, build).glob("*.o"))


def kernel_objects(compile_all: CompileAll, *, products: bool) -> list[Path]:
    """The matmul routines, or all the others. The former are half of a first build, and not every program has one."""
    sources = [source for source in kernels.SUPPORT_SOURCES if source.name.startswith("product") == products]
    return _objects(_key("products" if products else "kernels", *INCLUDE), sources, compile_all)


def runtime_library(runtime: Runtime, compile_all: CompileAll) -> Path:
    """The shared part of all runtimes, linked with this one's C form if it has one."""

    def build(directory: Path) -> None:
        sources = [*sorted(pypto_tasks.C_DIR.glob("*.c")), *sorted(HOST_DIR.glob("*.c"))]
        shared = _objects(_key("tasks", pypto_tasks.C_DIR, HOST_DIR), sources, compile_all)
        compiler().link([*shared, *compile_all(runtime.c_sources, directory)], directory / _RUNTIME_LIBRARY)

    return cache.entry(_runtime_key(runtime), build) / _RUNTIME_LIBRARY
