"""Finds the user's clang and PTO-ISA, and builds with them. Each product is an entry of the disk cache."""

from __future__ import annotations

import functools
import hashlib
import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pypto import cache
from pypto_core import ConfigError, Error
from pypto_machine.code import Core

from ..kernels.cpp import shared_head
from ..vendor.tools import digest, pto_isa_problem, pto_isa_root

MODEL = Path(__file__).with_name("model")
_INCLUDE = Path(__file__).with_name("include")

_DIALECT = (
    *("-std=c++17", "-w", "-fPIC", "-fno-exceptions", "-fwrapv", "-ffp-contract=off", "-mf16c"),
    # Nothing unwinds through a kernel or looks for its templates, and it compiles faster without those tables.
    *("-fno-asynchronous-unwind-tables", "-fvisibility-inlines-hidden"),
    # `half` is a type like any other.
    *("-Xclang", "-fnative-half-type", "-Xclang", "-fnative-half-arguments-and-returns"),
    # The model reports a count that is cut short on its way to an intrinsic.
    "-fsanitize=implicit-integer-truncation",
    # The cache's keys cover the headers' contents, whatever their dates.
    *("-Xclang", "-fno-pch-timestamp"),
)
# Kernels find all that they call in the process, and linking no library halves the time that a small one takes.
_LINKING = ("-shared", "-nostdlib", "-fno-sanitize-link-runtime", "-Wl,-Bsymbolic")
_CORE_MACROS = {"aic": "-D__DAV_CUBE__", "aiv": "-D__DAV_VEC__"}
_SHOWN_ERRORS = 6


class HeadersBuildError(Error, RuntimeError):
    """clang refused a kernel, or the headers."""

    code = "device-headers-build"


def missing_tools() -> list[str]:
    """What this run needs and does not find, each as a clause."""
    missing = [] if shutil.which("clang++") else ["clang++ is not on PATH"]
    if problem := pto_isa_problem():
        missing.append(problem)
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        missing.append("this is not x86-64 Linux")
    elif "f16c" not in Path("/proc/cpuinfo").read_text().split():
        missing.append("this processor lacks the F16C instructions")
    return missing


def require_tools() -> None:
    if missing := missing_tools():
        raise ConfigError(
            f"PYPTO_ASCEND_RUN=device-headers cannot run here: {'; '.join(missing)}",
            fix="install clang 14 or newer and check out PTO-ISA, or set PYPTO_ASCEND_RUN=planned",
            code="vendor-tools",
        )


def _clang(*args: str | Path, source: str = "") -> str:
    done = subprocess.run(["clang++", *args], input=source, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        lines = done.stderr.splitlines()
        shown = [line for line in lines if "error" in line][:_SHOWN_ERRORS] or lines[-_SHOWN_ERRORS:]
        raise HeadersBuildError(
            "\n  ".join(["clang cannot build this against the device's headers:", *(line[:400] for line in shown)]),
            fix="check that PTO-ISA is at the revision in docs/ascend.md; if it is, report this to us",
        )
    return done.stdout


def _key(*inputs: object) -> str:
    return "device-headers-" + hashlib.sha256(ascii(inputs).encode()).hexdigest()[:40]


def model_source() -> str:
    """The whole model as one translation unit, so that its small functions are inlined."""
    return "".join(f'#include "{file.name}"\n' for file in sorted(MODEL.glob("*.cpp")))


class Toolchain:
    """clang, with one checkout of PTO-ISA."""

    def __init__(self, root: Path) -> None:
        self._headers = root / "include"
        self._ours = _clang("--version"), digest([MODEL])
        # A precompiled header names the files that it was made of, so their places count too.
        self._inputs = self._ours, _DIALECT, str(_INCLUDE), str(root), digest([_INCLUDE, self._headers])
        self._flags = functools.cache(self._find_flags)

    def model(self) -> Path:
        """The model, as a shared library."""

        def build(entry: Path) -> None:
            flags = "-std=c++17", "-O3", "-mf16c", "-fPIC", "-fno-semantic-interposition", "-shared", f"-I{MODEL}"
            _clang(*flags, "-xc++", "-", "-o", entry / "model.so", source=model_source())

        return cache.entry(_key(self._ours), build) / "model.so"

    def _find_flags(self, instruction_set: str, core: Core) -> list[str | Path]:
        """What compiles a kernel for that core, with everything that it includes precompiled."""
        flags = [*_DIALECT, _CORE_MACROS[core], f"-I{_INCLUDE}", f"-I{self._headers}"]

        def build(entry: Path) -> None:
            _clang(*flags, "-xc++-header", _INCLUDE / f"{instruction_set}.h", "-o", entry / "prelude.pch")

        return [*flags, "-include-pch", cache.entry(_key(self._inputs, instruction_set, core), build) / "prelude.pch"]

    def library(self, instruction_set: str, core: Core, sources: Sequence[str]) -> Path:
        """The sources as one shared library, in which the nth has the entry `kernel_n`."""
        whole = _joined(sources)

        def build(entry: Path) -> None:
            flags = *self._flags(instruction_set, core), *_LINKING
            _clang(*flags, "-xc++", "-", "-o", entry / "kernels.so", source=whole)

        return cache.entry(_key(self._inputs, instruction_set, core, whole), build) / "kernels.so"

    def check(self, instruction_set: str, core: Core, sources: Sequence[str]) -> None:
        """Instantiates every template and static assertion that the sources reach, and builds nothing."""
        whole = _joined(sources)

        def build(entry: Path) -> None:
            _clang(*self._flags(instruction_set, core), "-fsyntax-only", "-xc++", "-", source=whole)
            (entry / "compiles").touch()

        cache.entry(_key(self._inputs, instruction_set, core, whole), build)


def _joined(sources: Sequence[str]) -> str:
    """One compilation for many kernels, which share their head and so its templates.

    Macros give each kernel a namespace within the head's, and an entry of its own.
    """
    head = shared_head()
    renamed = "#define pypto_kernel pypto_kernel::part_{n}\n#define kernel_entry kernel_{n}\n{text}\n"
    restored = "#undef pypto_kernel\n#undef kernel_entry\n"
    bodies = [text.replace(head, "namespace pypto_kernel {\n") for text in sources]
    return head + "}\n" + "".join(renamed.format(n=n, text=text) + restored for n, text in enumerate(bodies))


@functools.cache
def _toolchain(root: Path, search_path: str, cache_directory: Path) -> Toolchain:
    return Toolchain(root)


def toolchain() -> Toolchain:
    """The one that the environment names."""
    require_tools()
    return _toolchain(pto_isa_root(), os.environ.get("PATH", ""), cache.cache_dir())
