"""Gets a program's build: from the disk cache, from a build of the same code at other lines, or from the backend.

A backend may go on building after `compile` has returned. One build at a time does: it has all cores.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from pypto_core import Error, PendingBuild, Span
from pypto_core.forking import Lock

from .. import cache
from ..cache_config import CacheConfig, count
from .lowering import Lowering

_PLACES = ".places.json"
"""In an entry: the places of the program that it was built for."""


class _Unfinished:
    """A build that a backend is still working on."""

    def __init__(self, lowering: Lowering, root: Path, pending: PendingBuild) -> None:
        self.lowering, self.root, self.pending = lowering, root, pending
        self.copies: list[Path] = []
        """Directories that have its sources, and are to get the rest."""


_unfinished: _Unfinished | None = None
_lock = Lock()


def _forget() -> None:
    """It is the parent's. A forked child builds for itself what it needs."""
    global _unfinished
    _unfinished = None


os.register_at_fork(after_in_child=_forget)


def _finish(build: _Unfinished) -> Path:
    """Call it under the lock. After an error, or Ctrl-C, whoever needs the build starts it again."""
    global _unfinished
    try:
        entry = _publish(build.lowering, build.root, build.pending.finish)
    finally:
        _unfinished = None
        build.pending.close()
    for directory in build.copies:
        with contextlib.suppress(OSError):  # it is the user's, who may have removed it
            for file in entry.glob("[!.]*"):
                if not (directory / file.name).exists():
                    shutil.copy(file, directory)
    return entry


def _at_exit() -> None:
    """A script that only compiles fills the cache too. One that has failed, or was interrupted, ends at once."""
    if _unfinished and (hasattr(sys, "last_value") or not _unfinished.root.exists()):
        _unfinished.pending.close()
    elif _unfinished:
        with _lock:
            _make_way()


def _make_way() -> None:
    """Finish the build of a program that nobody is waiting for. Its error is raised if somebody comes to need it."""
    if _unfinished:
        with contextlib.suppress(Error):
            _finish(_unfinished)


def _publish(lowering: Lowering, root: Path, fill: Callable[[Path], None]) -> Path:
    aliases = _aliases_of(lowering)

    def write(directory: Path) -> None:
        fill(directory)
        if aliases:
            (directory / _PLACES).write_text(json.dumps(lowering.places))

    return cache.entry(lowering.key, write, root, aliases=aliases)


def _aliases_of(lowering: Lowering) -> list[str]:
    """The name, if any, by which the same program at other lines finds this one's build."""
    can_move = lowering.key_without_places and lowering.settings.target.backend.moves_places
    return [lowering.key_without_places] if can_move else []


class _Unmovable(Exception):
    """The backend cannot give a build other places."""


class Building:
    """The build of one program, wherever it has got to. Creating it raises what the passes or the backend refuse."""

    def __init__(self, lowering: Lowering, config: CacheConfig) -> None:
        self._lowering, self._config = lowering, config
        self._target = lowering.settings.target
        self._shared_root = config.root or cache.default_root()
        if config.enabled and self._is_in(self._shared_root):
            count("requests", "ready_hits")
            return
        is_damaged = cache.path_of(lowering.key, self._shared_root).exists()
        if self._root == self._shared_root or not self._is_in(self._root):
            if self._target.backend.builds_in_background:
                self._start()
            else:
                self._build()
        if config.enabled:
            count("requests", "misses", *(["invalid_entries"] if is_damaged else []))
        else:
            count("requests", "disabled_requests")

    @property
    def _root(self) -> Path:
        """The cache that it is written to."""
        return self._shared_root if self._config.enabled and not self._config.readonly else cache.private_root()

    def _own_unfinished(self) -> _Unfinished | None:
        build = _unfinished
        return build if build and (build.lowering.key, build.root) == (self._lowering.key, self._root) else None

    def _is_in(self, root: Path) -> bool:
        return bool((root == self._root and self._own_unfinished()) or self._find_in(root))

    def _find_in(self, root: Path) -> Path | None:
        may_write = root != self._shared_root or not self._config.readonly
        return cache.lookup(self._lowering.key, root, touches=may_write) or (self._moved() if may_write else None)

    def _moved(self) -> Path | None:
        """A new entry, made of one for a program that differs only in where its lines stand."""
        earlier = next(iter(cache.aliased(_aliases_of(self._lowering), self._root).values()), None)
        if earlier is None:
            return None

        def fill(directory: Path) -> None:
            try:
                places = [Span(*place) for place in json.loads((earlier / _PLACES).read_bytes())]
                cache.copy_entry(earlier, directory)
            except OSError:  # it has just been evicted
                raise _Unmovable from None
            if not self._target.backend.move_places(directory, dict(zip(places, self._lowering.places, strict=True))):
                raise _Unmovable

        with contextlib.suppress(_Unmovable):
            return _publish(self._lowering, self._root, fill)
        return None

    def _start(self) -> None:
        """Leave the backend building."""
        global _unfinished
        lowered, root = self._lowering.lowered(), self._root
        with _lock, cache.writing_to(root):
            _make_way()
            _unfinished = _Unfinished(
                self._lowering, root, self._target.backend.start_build(lowered, self._target, root)
            )
        atexit.unregister(_at_exit)
        atexit.register(_at_exit)  # last, so that it runs before a temporary cache is removed
        count("generation_builds", "binary_builds")

    def _build(self) -> Path:
        """Build it, and wait."""
        backend, root = self._target.backend, self._root

        def fill(directory: Path) -> None:
            if not backend.builds_in_background:
                backend.build(self._lowering.lowered(), self._target, directory)
                return
            with contextlib.closing(backend.start_build(self._lowering.lowered(), self._target, root)) as pending:
                pending.finish(directory)

        entry = _publish(self._lowering, root, fill)
        count("generation_builds", "binary_builds")
        return entry

    def directory(self) -> Path:
        """The finished build. If it has been evicted or damaged meanwhile, it is built again."""
        if self._own_unfinished():
            with _lock:
                if build := self._own_unfinished():
                    return _finish(build)
        shared = self._find_in(self._shared_root) if self._config.enabled and self._config.readonly else None
        return shared or self._find_in(self._root) or self._build()

    def copy_to(self, directory: Path, *, waits: bool) -> None:
        """Copy the build's files. Unless it `waits`, those that are not ready follow when they are."""
        if not waits and self._own_unfinished():
            with _lock:
                if build := self._own_unfinished():
                    build.pending.write_sources(directory)
                    build.copies.append(directory.absolute())
                    return
        hidden = shutil.ignore_patterns(".*")
        shutil.copytree(self.directory(), directory, ignore=hidden, dirs_exist_ok=True, copy_function=_replace)


def _replace(source: str, destination: str) -> None:
    """Copy to a new file: another process may have the old one mapped."""
    Path(destination).unlink(missing_ok=True)
    shutil.copy(source, destination)
