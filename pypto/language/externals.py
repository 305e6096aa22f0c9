"""Declaring an external C++ kernel: `@pl.jit.extern`, and `external_source=` of `@pl.function`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pypto_core import FunctionType, ProgramError

from ..ops.externals import External, new_key
from .source import Source

_SOURCES_OF = {"aic": {"source"}, "aiv": {"source"}, "mixed": {"aic_source", "aiv_source"}}


def _absolute(declaration: Source, path: Any) -> str:
    """A relative path starts at the file of the declaration. It need not exist, unless a chip is compiled for."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ProgramError(f"{path!r} is no path", fix="give a string or a pathlib.Path")
    return os.path.abspath(Path(declaration.file).parent / path)


def declare_external(
    declaration: Source,
    /,
    *,
    core_type: str = "aiv",
    source: Any = None,
    aic_source: Any = None,
    aiv_source: Any = None,
    include_dirs: Iterable[Any] | None = None,
    dual_aiv_dispatch: bool = False,
) -> Source:
    """Apply the options of `@pl.jit.extern`."""
    paths = {"source": source, "aic_source": aic_source, "aiv_source": aiv_source}
    if {name for name, path in paths.items() if path is not None} != _SOURCES_OF.get(str(core_type)):
        raise ProgramError(
            f"core_type={core_type!r} does not go with these sources",
            fix='give source= for "aic" or "aiv", and aic_source= and aiv_source= for "mixed"',
        )
    if dual_aiv_dispatch and core_type != "mixed":
        raise ProgramError("dual_aiv_dispatch= is for a mixed kernel", fix='drop it, or give core_type="mixed"')
    if isinstance(include_dirs, str) or not isinstance(include_dirs, Iterable | None):
        raise ProgramError("include_dirs= takes a list of paths", fix="put it in brackets")
    cube, vector = {"aic": (source, None), "aiv": (None, source), "mixed": (aic_source, aiv_source)}[core_type]
    cube, vector = ("" if path is None else _absolute(declaration, path) for path in (cube, vector))
    folders = tuple(_absolute(declaration, folder) for folder in include_dirs or ())
    key = new_key(declaration.name, cube or vector)
    declaration.external = External(key, cube, vector, folders, bool(dual_aiv_dispatch), 0)
    return declaration


def declare_one_core(declaration: Source, path: Any) -> Source:
    """Apply `external_source=`."""
    if declaration.func_type not in (FunctionType.AIC, FunctionType.AIV):
        raise ProgramError("external_source= is for one core", fix="give type=pl.FunctionType.AIC, or .AIV")
    return declare_external(declaration, core_type=declaration.func_type.name.lower(), source=path)
