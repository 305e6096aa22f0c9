"""Where compiled programs are kept, and how often they were found there. The names are upstream's."""

from __future__ import annotations

import dataclasses
import os
import threading
from pathlib import Path

from pypto_core import ConfigError, warn


@dataclasses.dataclass(frozen=True)
class CacheConfig:
    """How to use the disk cache. Without one, it is on."""

    enabled: bool = False
    """If not, programs are built in a directory that lasts as long as the process."""
    root: Path | None = None
    """In place of `PYPTO_CACHE_DIR`, for compiled programs."""
    readonly: bool = False
    """Programs are looked up, and one that is missing is built as if the cache were off."""
    extra_source_paths: tuple[Path, ...] = ()
    extra_fingerprint: str | None = None

    def __post_init__(self) -> None:
        if not (type(self.enabled) is type(self.readonly) is bool and isinstance(self.root, str | os.PathLike | None)):
            raise ConfigError("enabled= and readonly= take True or False, and root= takes a path")
        if self.root is not None:
            object.__setattr__(self, "root", Path(self.root).absolute())
        for name in ("extra_source_paths", "extra_fingerprint"):
            if getattr(self, name):
                warn(f"{name}= has no effect here: the cache key already holds all that shapes a program")


@dataclasses.dataclass(frozen=True)
class CacheStats:
    """This process's look-ups on disk. A jit function that has its program in memory makes none."""

    requests: int = 0
    ready_hits: int = 0
    misses: int = 0
    invalid_entries: int = 0
    """The misses that found a damaged entry."""
    disabled_requests: int = 0
    generation_builds: int = 0
    binary_builds: int = 0
    """One build makes both the sources and the binary, so this equals `generation_builds`."""

    # Upstream's cache has these outcomes too. Here they never happen.
    generated_hits: int = 0
    bypasses: int = 0
    forced_rebuilds: int = 0
    storage_errors: int = 0
    last_bypass_reason: str | None = None


_ALWAYS = CacheConfig(enabled=True)
_configured = _ALWAYS
_stats = CacheStats()
_lock = threading.Lock()


def _unlock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock)


def checked_cache_config(config: object) -> CacheConfig:
    """The config that holds, where a `RunConfig` gives this one or None."""
    if not isinstance(config, CacheConfig | None):
        raise ConfigError(f"a {type(config).__name__} cannot configure the cache", fix="pass a pypto.CacheConfig")
    return config or _configured


def configure_cache(config: CacheConfig | None) -> None:
    """Set how later compilations use the disk cache. None restores the default."""
    global _configured
    _configured = checked_cache_config(_ALWAYS if config is None else config)


def cache_stats() -> CacheStats:
    """The counts so far."""
    return _stats


def count(*names: str) -> None:
    """Add one to each of these counts."""
    global _stats
    with _lock:
        _stats = dataclasses.replace(_stats, **{name: getattr(_stats, name) + 1 for name in names})
