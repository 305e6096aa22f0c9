"""A forked child has only the thread that forked. These keep it from waiting for a lock that another thread held."""

from __future__ import annotations

import importlib
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


class Lock:
    """A lock for `with`, which is free again in a forked child."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: Any) -> None:
        if self._lock.locked():  # it is not if the holder itself has forked
            self._lock.release()


if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property
else:

    class cached_property:
        """As that of `functools`, which before Python 3.12 computes under one lock for all instances."""

        def __init__(self, function: Callable[[Any], Any]) -> None:
            self.func, self.__doc__ = function, function.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.func.__name__, self.func(instance))


def _forget_unfinished_imports() -> None:
    """Passes and backends are imported at first use. Python keeps a module locked for a thread that is gone."""
    module_locks = getattr(getattr(importlib, "_bootstrap", None), "_module_locks", {})
    for name, reference in list(module_locks.items()):
        if getattr(reference(), "owner", None) not in (None, threading.get_ident()):
            del module_locks[name]
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


def _in_child() -> None:
    for lock in _locks:
        lock._lock = threading.Lock()
    _forget_unfinished_imports()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
