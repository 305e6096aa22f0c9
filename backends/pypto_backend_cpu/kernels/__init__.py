"""The C code generator for kernels."""

from __future__ import annotations

from pathlib import Path

INCLUDE_DIR = Path(__file__).parent / "c"
SUPPORT_SOURCES = tuple(sorted(INCLUDE_DIR.glob("*.c")))
PRELUDE = '#include "kernel.h"\n#include "pt_scalars.h"\n'


def fingerprint() -> str:
    """The environment switches that shape the code."""
    return ""
