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
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

from pypto_core import ConfigError

from .cache_config import CacheConfig, count

DEFAULT_LIMIT_MB = 1024
_DIGESTS = ".digests.json"


def _default_root() -> Path:
    return Path(os.environ.get("PYPTO_CACHE_DIR") or platformdirs.user_cache_dir("pypto-sdk")).absolute()


def cache_dir() -> Path:
    """The root of the cache, which `PYPTO_CACHE_DIR` moves."""
    return _made(_default_root())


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


@functools.cache
def _private_root(process: int) -> Path:
    """A cache that lasts as long as this process."""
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


def program_entry(key: str, build: Callable[[Path], None], config: CacheConfig, *, is_counted: bool) -> Path:
    """As `entry`, in the place that a `CacheConfig` chooses. With `is_counted`, `cache_stats` shows this request."""
    root = config.root or _default_root()
    shared = root / "programs" / key
    events = ["ready_hits"]

    def counted_build(directory: Path) -> None:
        events[:] = ["misses", "invalid_entries"] if shared.exists() else ["misses"]
        build(directory)
        count("generation_builds", "binary_builds")

    if config.enabled and not config.readonly:
        path = entry(key, counted_build, root)
    elif config.enabled and _is_whole(shared):
        _check_trusted(shared.parent)
        path = shared
    else:
        events[:] = ["misses"]
        path = entry(key, counted_build, _private_root(os.getpid()))
    if is_counted:
        count("requests", *(events if config.enabled else ["disabled_requests"]))
    return path


def entry(key: str, build: Callable[[Path], None], root: Path | None = None) -> Path:
    """The directory for `key`. If it is missing or damaged, `build` fills an empty one, which then appears whole."""
    programs = _made(root or _default_root()) / "programs"
    path = programs / key
    try:
        programs.mkdir(mode=0o700, exist_ok=True)
        _check_trusted(programs)
        if _is_whole(path):
            with contextlib.suppress(OSError):  # a read-only cache still serves hits
                os.utime(path)
            return path
        with scratch_directory(".building-", programs) as scratch:
            fresh = Path(scratch, "entry")
            fresh.mkdir()
            build(fresh)
            (fresh / _DIGESTS).write_text(json.dumps(_digests(fresh)))
            _publish(fresh, path)
    except OSError as failure:
        raise _unusable(programs, failure) from None
    return path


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
    files = sorted(file for file in directory.rglob("*") if file.is_file() and file.name != _DIGESTS)
    return {file.relative_to(directory).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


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
        for path in sorted(programs.iterdir(), key=_last_use, reverse=True):
            size = _size(path)
            under_way = path.name.startswith(".") and _last_use(path) > _last_use(keep) - 3600
            if total + size > limit * 0.9 and path != keep and not under_way:
                shutil.rmtree(path, ignore_errors=True)
            else:
                total += size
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
