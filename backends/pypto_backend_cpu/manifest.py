"""What a built directory says about itself, so that it runs and reports errors without the IR."""

from __future__ import annotations

import ctypes
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pypto_core import Span

from .toolchain import digest

FORMAT = 3
"""It covers this file and all of `abi.py`. A directory of another format is built again from its IR."""
FILE = "cpu.json"
PROGRAM_SYMBOL = "pt_this_program"


class Site(NamedTuple):
    """An op that the C code can speak of by number."""

    span: Span | None = None
    name: str = ""
    """Of the tensor, kernel or Graph function that it concerns; or its message, or its label."""
    shape: tuple[int, ...] = ()
    """Of the value that it shows or accesses."""
    dtypes: tuple[str, ...] = ()
    """Of that value; or of a call's tensors, then its scalars."""
    directions: tuple[str, ...] = ()
    """Only for a stand-in. Then `name` is its key, and each argument has a rank in `shape`, a dtype and a direction."""


class Manifest(NamedTuple):
    """The contents of `cpu.json`."""

    cpu: str
    runtime: str
    """The wire name."""
    runtime_library: str
    library: str
    parameters: list[tuple[str, bool]]
    """Each one's dtype, and whether it is a tensor."""
    sites: list[list[Any]]

    def site(self, number: int) -> Site:
        """A negative number stands for no place in the program."""
        if number < 0:
            return Site()
        span, name, *lists = self.sites[number]
        return Site(Span(*span) if span else None, name, *map(tuple, lists))

    def with_moved_sites(self, moved: Mapping[Span, Span]) -> Manifest | None:
        """None if `moved` lacks the place of some site."""
        places = [Span(*span) if span else None for span, *_ in self.sites]
        if not all(place in moved for place in places if place):
            return None
        sites = [[place and moved[place], *site[1:]] for place, site in zip(places, self.sites, strict=True)]
        return self._replace(sites=sites)

    def write(self, directory: Path) -> None:
        (directory / FILE).write_text(json.dumps({"format": FORMAT, **self._asdict()}))


def library_name(kind: str, contents: bytes) -> str:
    """A library is named after its contents, since a process loads a path only once."""
    return f"{kind}-{digest(contents)}.so"


def open_library(directory: Path, name: str) -> ctypes.CDLL:
    """Raises OSError for a damaged file, which would crash the loader."""
    path = directory.absolute() / name
    if library_name(name.partition("-")[0], path.read_bytes()) != name:
        raise OSError(f"{path} is damaged")
    return ctypes.CDLL(str(path))


def read(directory: Path) -> Manifest | None:
    """None if the file is missing, damaged or of another format."""
    try:
        fields = json.loads((directory / FILE).read_bytes())
        return Manifest(**fields) if fields.pop("format") == FORMAT else None
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
