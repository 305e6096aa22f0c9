"""A hard `syncall` waits for every core of its kind on the chip, so its launch must fill them all at once."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding
from pypto.ops import control
from pypto_core import Op, Value

from ..problems import Problem, refused
from .kernels import Kernel

_COUNTS = {"vector": "system.available_aiv_count", "cube": "system.available_cluster_count"}


def unfilled(kernel: Kernel) -> Iterator[Finding]:
    for op in kernel.ops:
        if op.name == "system.syncall" and op["mode"] == "hard" and (problem := _problem(kernel, op)):
            yield problem.at(op.span, (kernel.launch.span, "it is launched here"))


def _problem(kernel: Kernel, barrier: Op) -> Problem | None:
    blocks = kernel.launch.args.get("core_num")
    if kernel.launch.definition is control.at:
        message = "upstream accepts this, and the chip hangs: a hard barrier waits for all cores, and one comes"
        return Problem(message, 'launch it with pl.spmd on every core, or use mode="soft"')
    query = blocks.producer.name if isinstance(blocks, Value) and blocks.producer else ""
    if type(blocks) is not int and query not in _COUNTS.values():
        return None
    kind = "cube" if kernel.uses_cube else "vector"
    if kind == "vector" and barrier["core_type"] != "aiv_only":
        return refused("a hard barrier that waits for cube cores in a vector kernel", 'give core_type="aiv_only"')
    cores = getattr(kernel.chip.cores, kind)
    fix = f'launch pl.{_COUNTS[kind]}() blocks with sync_start=True, or use mode="soft"'
    if blocks != cores and query != _COUNTS[kind]:
        return refused(f"a hard barrier in a launch that does not fill the chip's {cores} {kind} cores", fix)
    if not kernel.launch["sync_start"]:
        return refused("a hard barrier in a launch whose blocks may start in waves", fix)
    return None
