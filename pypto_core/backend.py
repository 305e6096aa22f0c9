"""What a backend is."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import attrs

from .nodes import Program
from .tasks import Array, Report, RunOptions, Runtime


@attrs.frozen
class Target:
    """What a program is compiled for. `platform` is "a2a3", "a2a3sim", "a5" or "a5sim"."""

    backend: Backend
    runtime: Runtime
    platform: str = "a2a3sim"
    check: bool = False

    @property
    def chip(self) -> str:
        return self.platform.removesuffix("sim")


class Executable(Protocol):
    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        """Run the entry function. The arguments are checked, and each array's last stride is one element.

        Arrays may overlap. Without `options.report`, the report may be empty.
        """


class Backend(abc.ABC):
    """Turns a lowered program into something that runs. Creating one must be cheap: import late."""

    name: str
    requires: tuple[str, ...] = ()
    """The IR properties that it needs."""
    whole_ops: frozenset[str] = frozenset()
    """The names of the composites that it takes whole. All others are expanded."""
    runs_on_host = True
    """Whether it computes on this CPU, whatever the platform."""

    def needs(self, target: Target) -> tuple[str, ...]:
        """`requires`, for a backend whose needs depend on the target."""
        return self.requires

    def unavailable(self) -> str:
        """Why it cannot work on this machine, or ""."""
        return ""

    def fingerprint(self, target: Target) -> str:
        """All that shapes `build`'s output beyond the program, the target and the plugins' sources."""
        return ""

    def build(self, program: Program, target: Target, directory: Path) -> None:  # noqa: B027
        """Write whatever `load` needs. The directory is cached, and may be moved or copied."""

    @abc.abstractmethod
    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        """Make a built directory runnable. On a cache hit `lowered()` has to run the passes, so avoid it."""
