"""Measured times by kernel, for a backend that times its tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import attrs

from pypto_core import Option, Report, ReportSection, TaskRecord


class KernelTime(NamedTuple):
    """One kernel, over all its tasks. `seconds` adds up the time of every thread that ran its blocks."""

    tasks: int = 0
    blocks: int = 0
    seconds: float = 0.0


PROFILE = Option("profile", False, "measure the time of each kernel")
KERNEL_TIMES: ReportSection[Mapping[str, KernelTime]] = ReportSection(
    "kernel_times", MappingProxyType({}), "under `profile`: the measured time of each kernel, the longest first"
)


def add_times(totals: dict[str, KernelTime], tasks: Iterable[TaskRecord]) -> None:
    """Count the tasks that have been timed into these totals."""
    for task in tasks:
        if task.seconds is not None:
            old = totals.get(task.name, KernelTime())
            totals[task.name] = KernelTime(old.tasks + 1, old.blocks + task.blocks, old.seconds + task.seconds)


def longest_first(totals: Mapping[str, KernelTime]) -> dict[str, KernelTime]:
    return dict(sorted(totals.items(), key=lambda item: -item[1].seconds))


def with_kernel_times(report: Report) -> Report:
    """The report with the totals of its tasks, if any has been timed."""
    totals: dict[str, KernelTime] = {}
    add_times(totals, report.tasks)
    return report.with_section(KERNEL_TIMES, longest_first(totals)) if totals else report


def profiled(report: Report, seconds: Iterable[float]) -> Report:
    """The report with the time of each of its tasks, and the totals by kernel."""
    tasks = tuple(attrs.evolve(task, seconds=own) for task, own in zip(report.tasks, seconds, strict=True))
    return with_kernel_times(attrs.evolve(report, tasks=tasks))
