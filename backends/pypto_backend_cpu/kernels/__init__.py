"""The C code generator for kernels. docs/cpu.md says how it works."""

from __future__ import annotations

from pathlib import Path

from .emitter import emit_kernel, uses_bf16_dot

INCLUDE_DIR = Path(__file__).parent / "c"
SUPPORT_SOURCES = tuple(sorted(INCLUDE_DIR.glob("*.c")))
PRELUDE = '#include "kernel.h"\n#include "pt_ranges.h"\n#include "pt_tiles.h"\n'


def fingerprint() -> str:
    """The environment switches that shape the code."""
    return f"bf16-dot={int(uses_bf16_dot())}"


__all__ = ["INCLUDE_DIR", "PRELUDE", "SUPPORT_SOURCES", "emit_kernel", "fingerprint"]
