"""A change to a program that may make it faster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pypto_core import Span

from ..schedule import Job


class Change(NamedTuple):
    """What to tell the user, if it gains."""

    kind: str
    kernel: str
    span: Span | None
    text: str
    jobs: Mapping[int, Job]
    """What becomes of the tasks that it concerns, by their places."""
