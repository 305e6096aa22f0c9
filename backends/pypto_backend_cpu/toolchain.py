"""The system's C compiler: finding it, naming it and the CPU without running it, and calling it."""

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

import attrs

from pypto.cache import cache_dir, scratch_directory
from pypto_core import ConfigError, Error

_FLAGS = (
    *("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-pipe", "-fPIC", "-pthread", "-fvisibility=hidden", "-ffunction-sections"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-Wno-psabi"),
    "-march=native" if os.uname().machine in ("x86_64", "amd64") else "-mcpu=native",
)
_LINK_FLAGS = ("-shared", "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections")
_PROBE = "#include <pthread.h>\ntypedef float lanes __attribute__((vector_size(16)));\nlanes probe;\n"
_CPU_FIELDS = ("vendor_id", "model name", "flags", "CPU implementer", "CPU part", "Features")
_FIX = 'install gcc or clang, or name one in the variable CC; backend="sim" needs none'


class CompilerError(Error, RuntimeError):
    """The C compiler failed."""

    code = "c-compiler"


@attrs.frozen
class Compiler:
    """A C compiler that has been found."""

    command: tuple[str, ...]
    own_flags: tuple[str, ...]
    """Those in $CC. They come after ours, so they win."""
    identity: str
    """Changes when the compiler is replaced."""

    def compile(self, source: Path, output: Path, include: Sequence[Path]) -> None:
        self._run(["-c", source, "-o", output, *(f"-I{folder}" for folder in include)])

    def link(self, inputs: Sequence[Path], output: Path, include: Sequence[Path] = ()) -> None:
        self._run([*_LINK_FLAGS, *inputs, "-o", output, "-lm", *(f"-I{folder}" for folder in include)])

    def _run(self, arguments: Sequence[str | Path]) -> None:
        import subprocess
        import tempfile

        command = [*self.command, *_FLAGS, *self.own_flags, *arguments]
        try:
            # A child that another thread forks would hold a pipe open. Without `close_fds`, Python needs none either.
            with tempfile.TemporaryFile("w+", errors="replace") as log:
                nothing = subprocess.DEVNULL
                done = subprocess.run(command, stdin=nothing, stdout=nothing, stderr=log, close_fds=False)
                log.seek(0)
                messages = log.read()
        except OSError as failure:
            raise CompilerError(f"the C compiler {self.command[0]} does not start: {failure}", fix=_FIX) from None
        if done.returncode:
            output = "\n".join(messages.splitlines()[:20])
            raise CompilerError(
                f"the C compiler {self.command[0]} ended with status {done.returncode}:\n{output}".rstrip(":\n"),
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
            return Compiler((programs[0], *command[1:]), tuple(words[len(command) :]), repr((words, stamps, _FLAGS)))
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
    with scratch_directory() as scratch:
        source = Path(scratch, "probe.c")
        source.write_text(_PROBE)
        try:
            found.link([source], source.with_suffix(".so"))
        except CompilerError as failure:
            return failure.cause
        if not source.with_suffix(".so").exists():
            return f"the C compiler {found.command[0]} makes no output"
    with contextlib.suppress(OSError):
        mark.touch()
    return ""
