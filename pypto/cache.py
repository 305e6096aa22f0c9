"""The disk cache: built programs by key. It is private to its user, bounded, and safe for many processes."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import functools
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pypto_core import ConfigError

DEFAULT_LIMIT_MB = 1024
_DIGESTS = ".digests.json"
_ALIASES = ".aliases"
"""A folder beside the entries, of links to them."""


def default_root() -> Path:
    if chosen := os.environ.get("PYPTO_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return Path(platformdirs.user_cache_dir("pypto-sdk")).absolute()


def cache_dir() -> Path:
    """The root of the cache, which `PYPTO_CACHE_DIR` moves."""
    return _made(default_root())


def _made(root: Path) -> Path:
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as failure:
        raise _unusable(root, failure) from None
    return root


def _unusable(root: Path, why: object) -> ConfigError:
    return ConfigError(
        f"the cache directory {root} cannot be used: {why}",
        fix="set PYPTO_CACHE_DIR to a directory of your own that has room",
        code="cache",
    )


@contextlib.contextmanager
def scratch_directory(prefix: str = "pypto-", parent: Path | None = None) -> Iterator[str]:
    """A temporary directory. One of `tempfile` would be deleted under us when a child, forked meanwhile, exits."""
    path = tempfile.mkdtemp(prefix=prefix, dir=parent)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def private_root() -> Path:
    """A cache that lasts as long as this process."""
    return _private_root(os.getpid())


@functools.cache
def _private_root(process: int) -> Path:
    root = tempfile.mkdtemp(prefix="pypto-")

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # and not in a forked child
            shutil.rmtree(root, ignore_errors=True)

    return Path(root)


def _check_trusted(programs: Path) -> None:
    status = programs.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise _unusable(programs, "it holds code that we load, and another user can write to it")


def path_of(key: str, root: Path | None = None) -> Path:
    return (root or default_root()) / "programs" / key


@contextlib.contextmanager
def writing_to(root: Path) -> Iterator[Path]:
    """Gives the folder of a cache's entries. What the disk refuses meanwhile becomes an error that says so."""
    programs = _made(root) / "programs"
    try:
        programs.mkdir(mode=0o700, exist_ok=True)
        _check_trusted(programs)
        yield programs
    except OSError as failure:
        raise _unusable(programs, failure) from None


def lookup(key: str, root: Path | None = None, *, touches: bool = True) -> Path | None:
    """The directory for `key`, unless it is missing or damaged. With `touches`, it counts as used just now."""
    path = path_of(key, root)
    if not _is_whole(path):
        return None
    _check_trusted(path.parent)
    if touches:
        with contextlib.suppress(OSError):  # a read-only cache still serves hits
            os.utime(path)
    return path


def aliased(names: Iterable[str], root: Path | None = None) -> dict[str, Path]:
    """For each of these names that is an alias of a whole entry, the directory of the last one that took it."""
    keys, folder = {}, path_of(_ALIASES, root)
    for name in names:
        with contextlib.suppress(OSError):
            keys[name] = os.path.basename(os.readlink(folder / name))
    entries = {key: lookup(key, root) for key in set(keys.values())}
    return {name: found for name, key in keys.items() if (found := entries[key])}


def entry(key: str, build: Callable[[Path], None], root: Path | None = None, *, aliases: Iterable[str] = ()) -> Path:
    """The directory for `key`. If it is missing or damaged, `build` fills an empty one, which then appears whole.

    `aliased` finds it by any of `aliases` too.
    """
    root = root or default_root()
    with writing_to(root) as programs:
        if not lookup(key, root):
            with scratch_directory(".building-", programs) as scratch:
                fresh = Path(scratch, "entry")
                fresh.mkdir()
                build(fresh)
                (fresh / _DIGESTS).write_text(json.dumps(_digests(fresh)))
                _publish(fresh, programs / key)
        _add_aliases(programs / key, aliases)
    return programs / key


def copy_entry(source: Path, directory: Path) -> None:
    """Raises an OSError unless the copy is whole: an entry may be evicted at any time."""
    shutil.copytree(source, directory, dirs_exist_ok=True, copy_function=shutil.copy)
    if not _is_whole(directory):
        raise FileNotFoundError(source)


def _add_aliases(path: Path, names: Iterable[str]) -> None:
    for name in names:
        link = path.with_name(_ALIASES) / name
        with contextlib.suppress(OSError):  # another process was faster, or the disk has no links: no harm follows
            link.parent.mkdir(mode=0o700, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(Path("..", path.name))


@contextlib.contextmanager
def _locked(file: Path) -> Iterator[None]:
    """A lock between threads and processes. Importing a library for it would add a twentieth to a first result."""
    with file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough: a child, forked meanwhile, has it open too


def _publish(fresh: Path, path: Path) -> None:
    with _locked(path.parent.with_suffix(".lock")):
        if not _is_whole(path):
            shutil.rmtree(path, ignore_errors=True)
            fresh.rename(path)
        _evict(path.parent, keep=path)


def _digests(directory: Path) -> dict[str, str]:
    found = {}
    for folder, _, names in os.walk(directory):
        for file in (os.path.join(folder, name) for name in names if name != _DIGESTS):
            with open(file, "rb", buffering=0) as contents:
                found[os.path.relpath(file, directory)] = hashlib.sha256(contents.read()).hexdigest()
    return found


def _is_whole(path: Path) -> bool:
    try:
        recorded = json.loads((path / _DIGESTS).read_bytes())
        return isinstance(recorded, dict) and recorded.items() <= _digests(path).items()
    except (OSError, ValueError):
        return False


def _evict(programs: Path, keep: Path) -> None:
    """Drop the least recently used entries while the cache is over its limit."""
    setting = os.environ.get("PYPTO_CACHE_LIMIT_MB", str(DEFAULT_LIMIT_MB))
    if not setting.isdecimal():
        raise ConfigError(f"PYPTO_CACHE_LIMIT_MB is {setting!r}", fix="set it to a whole number of megabytes")
    # The ledger holds the size at the last count plus what came since, so that most builds walk only their own entry.
    ledger = programs.with_suffix(".size")
    try:
        total = int(ledger.read_text()) + _size(keep)
    except (OSError, ValueError):
        total = None
    limit = int(setting) << 20
    if total is None or total > limit:
        total = 0
        for path in sorted(set(programs.iterdir()) - {programs / _ALIASES}, key=_last_use, reverse=True):
            size = _size(path)
            under_way = path.name.startswith(".") and _last_use(path) > _last_use(keep) - 3600
            if total + size > limit * 0.9 and path != keep and not under_way:
                shutil.rmtree(path, ignore_errors=True)
            else:
                total += size
        for link in programs.glob(f"{_ALIASES}/*"):
            if not link.exists():
                link.unlink(missing_ok=True)
    ledger.write_text(str(total))


def _last_use(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:  # another process has just finished its build
        return 0


def _size(directory: Path) -> int:
    total = 4096
    with contextlib.suppress(OSError):
        for file in directory.rglob("*"):
            total += file.stat().st_size
    return total
