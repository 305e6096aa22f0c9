"""How the `pypto` command sees what a user's script compiles and runs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pypto_core import Program, Report

if TYPE_CHECKING:
    from .compiled_program import CompiledProgram
    from .config import Settings


class Interceptor:
    """Is told of each compilation and each run. This one changes nothing."""

    def compiling(self, program: Program, settings: Settings) -> None:
        """A program is about to go through the passes."""

    def compiled(self, compiled: CompiledProgram) -> None:
        """A program has been compiled."""

    def sampled(self, compiled: CompiledProgram, samples: Mapping[str, Any]) -> None:
        """A jit function's `compile` has been given these arguments, by name."""

    def run(self, compiled: CompiledProgram, execute: Callable[[], Report], args: Sequence[Any]) -> Report:
        """Stands in for one run, whose arguments have been checked."""
        return execute()


ACTIVE: list[Interceptor] = []
"""Process-wide, since a script may run programs from any thread."""


@contextlib.contextmanager
def intercepted(interceptor: Interceptor) -> Iterator[None]:
    ACTIVE.append(interceptor)
    try:
        yield
    finally:
        ACTIVE.remove(interceptor)
