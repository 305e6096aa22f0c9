"""Plans the compiler's runs for one library: what the disk cache has is taken from there, and the rest is put there."""

from __future__ import annotations

import functools
import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pypto_tasks
from pypto import cache

from . import kernels
from .background import Command, Job
from .toolchain import compiler

HOST_DIR = Path(__file__).parent / "c"
INCLUDE = (pypto_tasks.C_DIR, kernels.INCLUDE_DIR, HOST_DIR)


class _Entry(NamedTuple):
    """Files that go into the cache once they are made."""

    key: str
    files: Sequence[Path]
    root: Path
    aliases: Sequence[str]


class Workshop:
    """Say what to compile and link, then `start`, and `finish` when the outputs are needed. `close` in any case."""

    def __init__(self) -> None:
        self._compiler = compiler()
        self._job = Job()
        self._compiling: list[tuple[int, Command]] = []
        """Each with the size of its source."""
        self._linking: list[Command] = []
        self._entries: list[_Entry] = []
        self._serial = itertools.count()

    def _new_folder(self) -> Path:
        folder = self._job.folder / str(next(self._serial))
        folder.mkdir()
        return folder

    def write(self, text: str) -> Path:
        """A new source file."""
        source = self._new_folder() / "program.c"
        source.write_text(text, encoding="utf-8")
        return source

    def take(self, file: Path) -> Path:
        """A copy of a file in the cache, which may be emptied before the job has ended."""
        return self.take_all([file])[0]

    def take_all(self, files: Sequence[Path]) -> list[Path]:
        """As `take`, for files whose names differ."""
        folder = self._new_folder()
        return [Path(shutil.copy(file, folder / file.name)) for file in files]

    def compile(self, source: Path, *, is_quick: bool = False) -> Path:
        """The object file that it is going to be."""
        output = self._new_folder() / f"{source.stem}.o"
        command = self._compiler.compiling(source, output, INCLUDE, is_quick=is_quick)
        self._compiling.append((source.stat().st_size, command))
        return output

    def link(self, objects: Sequence[Path], name: str, *, borrows_libc: bool = False) -> Path:
        """The library that they are going to be."""
        self._linking.append(self._compiler.linking(objects, self._job.folder / name, borrows_libc=borrows_libc))
        return self._job.folder / name

    def keep(self, key: str, files: Sequence[Path], root: Path, aliases: Sequence[str] = ()) -> None:
        """Make these outputs an entry of a cache."""
        self._entries.append(_Entry(key, files, root, aliases))

    def start(self) -> None:
        longest_first = sorted(self._compiling, key=lambda pair: pair[0], reverse=True)
        self._job.start([command for _, command in longest_first], self._linking)

    def finish(self) -> None:
        """Wait for the compiler, and fill the cache."""
        self._compiler.check(self._job.wait())
        while self._entries:
            key, files, root, aliases = self._entries.pop()
            cache.entry(key, functools.partial(_copy, files), root, aliases=aliases)

    def close(self) -> None:
        self._job.close()


def _copy(files: Sequence[Path], directory: Path) -> None:
    for file in files:
        shutil.copy(file, directory)
