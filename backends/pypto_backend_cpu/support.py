"""The C that is the same for every program. It is built once, and kept in the disk cache."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

import attrs

import pypto_tasks
from pypto import cache
from pypto.rules.cpu import CpuRule, Elementwise, TileFunction
from pypto_core import Runtime, installed

from . import kernels
from .toolchain import compiler, cpu_identity, digest
from .workshop import HOST_DIR, INCLUDE, Workshop

_RUNTIME_LIBRARY = "runtime.so"


@functools.cache
def _text_digest(folder: Path) -> str:
    return digest(*(file.read_bytes() for file in sorted(folder.iterdir()) if file.suffix in (".c", ".h")))


def _key(kind: str, *folders: Path) -> str:
    return f"{kind}-{digest(compiler().identity, cpu_identity(), *map(_text_digest, folders))}"


def headers_key() -> str:
    """All that shapes the object code of generated C, beyond its own text."""
    return _key("kernels", *INCLUDE)


def _runtime_key(runtime: Runtime) -> str:
    folders = sorted({source.parent for source in runtime.c_sources})
    names = digest(*(source.name for source in runtime.c_sources))[:8]
    return _key(f"runtime-{names}", pypto_tasks.C_DIR, HOST_DIR, *folders)


def fingerprint(runtime: Runtime) -> str:
    return f"{_runtime_key(runtime)} {headers_key()} {kernels.fingerprint()} {_plugins_key()}"


def _plugins_key() -> str:
    """Other plugins' C. They may read it from any file, or compute it, so their own sources do not cover it."""
    rules = [rule for rule in installed().third_party_rules(CpuRule) if isinstance(rule, Elementwise | TileFunction)]
    return digest(*(ascii(attrs.asdict(rule)) for rule in rules))


def _objects(key: str, sources: Sequence[Path], workshop: Workshop) -> list[Path]:
    if found := cache.lookup(key):
        return workshop.take_all(sorted(found.glob("*.o")))
    objects = [workshop.compile(source) for source in sources]
    assert len({file.name for file in objects}) == len(objects)
    workshop.keep(key, objects, cache.cache_dir())
    return objects


def kernel_objects(workshop: Workshop, *, products: bool) -> list[Path]:
    """The matmul routines, or all the others. The former are half of a first build, and not every program has one."""
    sources = [source for source in kernels.SUPPORT_SOURCES if source.name.startswith("product") == products]
    return _objects(_key("products" if products else "kernels", *INCLUDE), sources, workshop)


def runtime_library(runtime: Runtime, workshop: Workshop) -> Path:
    """The shared part of all runtimes, linked with this one's C form if it has one."""
    key = _runtime_key(runtime)
    if found := cache.lookup(key):
        return workshop.take(found / _RUNTIME_LIBRARY)
    sources = [*sorted(pypto_tasks.C_DIR.glob("*.c")), *sorted(HOST_DIR.glob("*.c"))]
    shared = _objects(_key("tasks", pypto_tasks.C_DIR, HOST_DIR), sources, workshop)
    library = workshop.link([*shared, *map(workshop.compile, runtime.c_sources)], _RUNTIME_LIBRARY)
    workshop.keep(key, [library], cache.cache_dir())
    return library
