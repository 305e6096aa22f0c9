"""`PassContext`: compile options for a `with` block."""

from __future__ import annotations

import contextvars
import enum
from collections.abc import Sequence
from typing import Any

from pypto_core import warn


class RuntimeKind(enum.Enum):
    """Upstream's names for the two runtimes. The values are their wire names."""

    TENSORMAP_AND_RINGBUFFER = "tensormap_and_ringbuffer"
    HOST_BUILD_GRAPH = "host_build_graph"


MemoryPlanner = enum.Enum("MemoryPlanner", "PYPTO DSA_RP PTOAS")
"""Values for `memory_planner`, which has no effect here."""

_current: contextvars.ContextVar[PassContext | None] = contextvars.ContextVar("pypto_pass_context", default=None)


class PassContext:
    """Within `with PassContext([], runtime=...)`, that runtime is the default. An argument still beats it."""

    def __init__(
        self, instruments: Sequence[Any] = (), *others: Any, runtime: RuntimeKind | str | None = None, **options: Any
    ) -> None:
        self.runtime = runtime
        if instruments or others or options:
            warn("PassContext takes only runtime= here: its other options steer upstream's passes, and have no effect")
        self._tokens: list[contextvars.Token[PassContext | None]] = []

    @staticmethod
    def current() -> PassContext | None:
        """The innermost open context, or None."""
        return _current.get()

    def __enter__(self) -> PassContext:
        self._tokens.append(_current.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._tokens.pop())


__all__ = ["MemoryPlanner", "PassContext", "RuntimeKind"]
