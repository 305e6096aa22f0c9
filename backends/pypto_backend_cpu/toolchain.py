"""The system's C compiler: finding it, naming it and the CPU without running it, and its commands."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import itertools
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from pypto.cache import cache_dir
from pypto_core import ConfigError, Error

from .background import Command, Failure, Job

_FLAGS = (
    *("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-pipe", "-fPIC", "-pthread", "-fvisibility=hidden", "-ffunction-sections"),
    *("-fdata-sections", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-Wno-psabi"),
    "-march=native" if os.uname().machine in ("x86_64", "amd64") else "-mcpu=native",
)
_QUICK_FLAGS = ("-Og",)
"""They change no result: floats are never contracted or reordered, and the C has no undefined behaviour."""
_LINK_FLAGS = ("-shared", "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections")
_BORROWING_LIBC = "-nolibc" if sys.platform == "linux" else "-lm"
"""Reading libc and libm is most of a small link. Python has loaded both, and the loader finds their functions there."""
_PROBE = "#include <pthread.h>\ntypedef float lanes __attribute__((vector_size(16)));\nlanes probe;\n"
_CPU_FIELDS = ("vendor_id", "model name", "flags", "CPU implementer", "CPU part", "Features")
_FIX = 'install gcc or clang, or name one in the variable CC; backend="sim" needs none'


class CompilerError(Error, RuntimeError):
    """The C compiler failed."""

    code = "c-compiler"


class Compiler(NamedTuple):
    """A C compiler that has been found."""

    command: tuple[str, ...]
    own_flags: tuple[str, ...]
    """Those in $CC. They come after ours, so they win."""
    identity: str
    """Changes when the compiler is replaced."""

    def compiling(self, source: Path, output: Path, include: Sequence[Path], *, is_quick: bool = False) -> Command:
        """The command that makes an object file."""
        flags = [*_FLAGS, *(_QUICK_FLAGS if is_quick else ()), *self.own_flags]
        return [*self.command, *flags, "-c", source, "-o", output, *(f"-I{folder}" for folder in include)]

    def linking(self, inputs: Sequence[Path], output: Path, *, borrows_libc: bool = False) -> Command:
        """The command that makes a library. One that `borrows_libc` gets the oldest version of each function there."""
        libraries = _BORROWING_LIBC if borrows_libc else "-lm"
        return [*self.command, *_FLAGS, *self.own_flags, *_LINK_FLAGS, *inputs, "-o", output, libraries]

    def check(self, failure: Failure | None) -> None:
        """Raise a `CompilerError` for a command that has failed."""
        if failure:
            output = "\n".join(failure.messages.splitlines()[:20])
            raise CompilerError(
                f"the C compiler {self.command[0]} ended with status {failure.status}:\n{output}".rstrip(":\n"),
                fix='if the cause is not your compiler or your disk, report this, and use backend="sim" meanwhile',
            )


def compiler() -> Compiler:
    return _find(os.environ.get("CC", "").strip(), os.environ.get("PATH"))


@functools.cache
def _find(setting: str, search_path: str | None) -> Compiler:
    try:
        choices = [shlex.split(setting)] if setting else [["cc"], ["gcc"], ["clang"]]
    except ValueError as problem:
        raise ConfigError(f"CC is {setting!r}, which is no command: {problem}", fix=_FIX) from None
    for words in choices:
        command = tuple(itertools.takewhile(lambda word: not word.startswith("-"), words))
        programs = [shutil.which(word, path=search_path) for word in command]
        if programs and programs[0]:
            files = [Path(program).resolve() for program in programs if program]
            stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
            identity = repr((words, stamps, _FLAGS, _QUICK_FLAGS, _LINK_FLAGS))
            return Compiler((programs[0], *command[1:]), tuple(words[len(command) :]), identity)
    raise ConfigError(
        f"CC is {setting!r}, which is not installed" if setting else "no C compiler is installed", fix=_FIX
    )


@functools.cache
def cpu_identity() -> str:
    """All that `-march=native` depends on."""
    if sys.platform == "darwin":
        name = ctypes.create_string_buffer(256)
        ctypes.CDLL(None).sysctlbyname(b"machdep.cpu.brand_string", name, ctypes.byref(ctypes.c_size_t(255)), None, 0)
        return name.value.decode()
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as info:
        first_cpu = itertools.takewhile(str.strip, info)
        return os.uname().machine + digest(*(line for line in first_cpu if line.startswith(_CPU_FIELDS)))
    return repr(os.uname())


def digest(*parts: str | bytes) -> str:
    hashes = (hashlib.sha256(part if isinstance(part, bytes) else os.fsencode(part)).digest() for part in parts)
    return hashlib.sha256(b"".join(hashes)).hexdigest()[:32]


def why_unavailable() -> str:
    try:
        found = compiler()
    except ConfigError as missing:
        return missing.cause
    return _why_broken(found)


@functools.cache
def _why_broken(found: Compiler) -> str:
    mark = cache_dir() / f"compiler-{digest(found.identity)}.works"
    if mark.exists():
        return ""
    with contextlib.closing(Job()) as job:
        source = job.folder / "probe.c"
        source.write_text(_PROBE)
        job.start([found.linking([source], source.with_suffix(".so"))])
        try:
            found.check(job.wait())
        except CompilerError as failure:
            return failure.cause
        if not source.with_suffix(".so").exists():
            return f"the C compiler {found.command[0]} makes no output"
    with contextlib.suppress(OSError):
        mark.touch()
    return ""
