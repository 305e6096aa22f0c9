"""Shows the measured times of `profile=True` to a user who gets no report."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pypto_core import Report
from pypto_tasks.profile import KERNEL_TIMES, KernelTime, add_times, longest_first

from .interception import ACTIVE, Interceptor

if TYPE_CHECKING:
    from .compiled_program import CompiledProgram


def table_of(title: str, times: Mapping[str, KernelTime]) -> str:
    total = sum(kernel.seconds for kernel in times.values())
    lines = [
        f"{title}: {total * 1e3:,.3f} ms in kernels, measured on this CPU and added up over its threads",
        f"  {'ms':>10}  {'share':>6}  {'tasks':>7}  {'blocks':>8}  {'us/block':>10}  kernel",
    ]
    for name, (tasks, blocks, seconds) in longest_first(times).items():
        share, per_block = seconds / total if total else 0, seconds * 1e6 / max(1, blocks)
        lines.append(f"  {seconds * 1e3:10.3f}  {share:6.1%}  {tasks:7}  {blocks:8}  {per_block:10.2f}  {name}")
    return "\n".join(lines)


def _is_timed(report: Report | None) -> bool:
    """A plugin's executable may return nothing where no report is wanted."""
    return report is not None and KERNEL_TIMES.name in report.sections


def show_times(name: str, report: Report) -> None:
    """After a plain call. The `pypto` command prints one table for all calls instead."""
    if _is_timed(report) and not ACTIVE:
        print(table_of(f"`{name}`", report.sections[KERNEL_TIMES.name]), file=sys.stderr)


class Profiler(Interceptor):
    """Adds up the times of all runs of each program."""

    def __init__(self) -> None:
        self._totals: dict[str, dict[str, KernelTime]] = {}
        self._runs: dict[str, int] = {}

    def run(self, compiled: CompiledProgram, execute: Callable[[], Report], args: Sequence[Any]) -> Report:
        report, name = execute(), compiled.program.name
        if _is_timed(report):
            add_times(self._totals.setdefault(name, {}), report.tasks)
            self._runs[name] = self._runs.get(name, 0) + 1
        return report

    def show(self) -> None:
        for name, times in self._totals.items():
            runs = "1 run" if self._runs[name] == 1 else f"{self._runs[name]} runs"
            print(table_of(f"`{name}`, {runs}", times))
