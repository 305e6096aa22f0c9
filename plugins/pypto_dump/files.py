"""A run's dumps as a `.npz` file, which needs only NumPy to read."""

from __future__ import annotations

import collections
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from pypto_core import NO_TASK, ConfigError

from .options import Dump, Dumps

FORMAT = 1


def _stem(dump: Dump) -> str:
    if dump.site.task == NO_TASK:
        return dump.name
    return f"{dump.name}@{dump.site.task}.{dump.site.block if dump.when == 'here' else dump.when}"


def _by_key(dumps: Dumps) -> dict[str, Any]:
    arrays: dict[str, Any] = {"#format": np.array(FORMAT)}
    counts: collections.Counter[str] = collections.Counter()
    for dump in dumps:
        stem, is_numpys_own = _stem(dump), dump.array.dtype.type.__module__ == "numpy"
        arrays[f"{stem}#{counts[stem]}"] = dump.array if is_numpys_own else dump.array.astype(np.float32)
        counts[stem] += 1
    return arrays


def write(dumps: Dumps, directory: str, rank: int | None) -> None:
    """To a new file, whose name goes to the standard error."""
    folder = Path(directory or Path(os.environ.get("PYPTO_PROG_BUILD_DIR") or "build_output") / "args_dump")
    names = (f"run_{n}{'' if rank is None else f'_rank_{rank}'}.npz" for n in itertools.count())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = next(folder / name for name in names if not (folder / name).exists())
        with path.open("xb") as file:
            np.savez(file, **_by_key(dumps))
    except OSError as failure:
        raise ConfigError(f"cannot write dumps to {folder}: {failure}", fix="name another dump_dir") from None
    print(f"dumps: {path}", file=sys.stderr)
