"""What a plugin adds to the checker: findings that come from a program as it was written, or from a run's report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import attrs

from .backend import Target
from .nodes import Program
from .options import Option
from .tasks import Report


@attrs.frozen(eq=False)
class Check:
    """From the hook `pypto_checks`. It takes part in each run under the checker in which its `switch` is on.

    Both functions give `pypto.findings.Finding`s, which are reported and silenced with the checker's own.
    """

    name: str
    switch: Option[bool]
    of_program: Callable[[Program, Target], Iterable[Any]] = lambda program, target: ()
    """Is given the IR before any pass, once for each compiled program."""
    of_run: Callable[[Program, Target, Report], Iterable[Any]] = lambda program, target, report: ()
    """Is given the same, and the report, after each run that comes to its end."""
