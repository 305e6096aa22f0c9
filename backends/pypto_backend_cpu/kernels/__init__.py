"""The C code generator for kernels. docs/cpu.md says how it works. A cached program needs only this file."""

from __future__ import annotations

import os
from pathlib import Path

from pypto_core import ConfigError

INCLUDE_DIR = Path(__file__).parent / "c"
SUPPORT_SOURCES = tuple(sorted(INCLUDE_DIR.glob("*.c")))


def uses_bf16_dot() -> bool:
    setting = os.environ.get("PYPTO_CPU_BF16_DOT") or "1"
    if setting not in ("0", "1"):
        raise ConfigError(f"PYPTO_CPU_BF16_DOT is {setting!r}", fix="set it to 0 or 1")
    return setting == "1"


def fingerprint() -> str:
    """The environment switches that shape the code."""
    return f"bf16-dot={int(uses_bf16_dot())}"
