"""The limits of upstream's collectives and transfers, and where it runs a notify."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding
from pypto.ops import control
from pypto.ops.function_attributes import ON_HOST
from pypto_core import DataType, Function, Op, Program, Report, Span

from ..problems import Problem, miscomputed, refused
from .kernels import Kernel
from .uses import VECTOR_OPS, Use, rule


def _names(words: str) -> str:
    return " ".join(f"distributed.tensor.{word}" for word in words.split())


_ALLREDUCE = f"{_names('allreduce')} op.allreduce_on_host"
_WITH_DATA = f"{_ALLREDUCE} {_names('broadcast reduce_scatter allgather all_to_all all_to_all_v')}"
_MOST_RANKS_ON_THE_HOST = 16


def _is_allreduce(op: Op) -> bool:
    return op.name in _ALLREDUCE.split()


def _is_ring(op: Op) -> bool:
    return _is_allreduce(op) and op["mode"] == "ring"


@rule(_WITH_DATA)
def _dtype(use: Use) -> Problem | None:
    dtype = use["target"].dtype
    if _is_allreduce(use.op) and not (use.on_host and _is_ring(use.op)):
        allowed = [DataType.FP16, DataType.FP32]
    elif use.on_host:
        allowed = [DataType.FP32]
    else:
        return None
    if dtype in allowed:
        return None
    where = " on the host" if use.on_host else ""
    return refused(f"this collective of {dtype.name}{where}", f"use {' or '.join(one.name for one in allowed)}")


@rule(f"{_ALLREDUCE} {_names('reduce_scatter')}")
def _reduction(use: Use) -> Problem | None:
    if use["op"].name == "Sum" or (_is_allreduce(use.op) and not (use.on_host and _is_ring(use.op))):
        return None
    return refused(f"op=pld.ReduceOp.{use['op'].name} here, and takes only Sum", "use an allreduce in a mesh")


@rule(_ALLREDUCE)
def _cores(use: Use) -> Problem | None:
    if use["core_num"] > 1 and (use.in_kernel or _is_ring(use.op)):
        return refused("core_num above 1, but for a mesh on the host", "leave core_num out")
    return None


@rule(_names("allreduce barrier broadcast reduce_scatter allgather all_to_all"))
def _signal_in_a_kernel(use: Use) -> Problem | None:
    if use.in_kernel and use["signal"] is not None and len(use["signal"].shape) != 2:
        return refused("a signal of one axis for a collective in a kernel", "give it the shape [ranks, 1]")
    return None


@rule(_names("barrier broadcast reduce_scatter"))
def _signal_on_the_host(use: Use) -> Problem | None:
    if use.on_host and len(use["signal"].shape) != 1:
        return refused("a signal of two axes for this collective on the host", "give it the shape [ranks]")
    return None


@rule(_ALLREDUCE)
def _signal_of_a_ring_on_the_host(use: Use) -> Problem | None:
    if not use.on_host or not _is_ring(use.op) or use["signal"] is None:
        return None
    shape = use["signal"].shape
    if len(shape) == 2 and min(shape) > 0 and shape[0] != 2 * shape[1] - 1:
        return refused(f"the signal {list(shape)} for a ring on the host", "give it the shape [2 * ranks - 1, ranks]")
    return None


@rule(_names("put get"))
def _staging(use: Use) -> Problem | None:
    if use["pipeline"] and not (use["chunk_rows"] and use["chunk_cols"]):
        return refused("pipeline=True without both chunk sizes", "give chunk_rows= and chunk_cols=")
    return None


def collectives_in_loops(function: Function) -> Iterator[Finding]:
    loops = [op for op in function.body.walk() if op.is_loop] if ON_HOST in function.attributes else []
    for op in (op for loop in loops if loop.args.get("kind") != "unroll" for op in loop.regions[0].walk()):
        if op.name == _names("all_to_all_v"):
            yield refused("all_to_all_v in a loop of the host", "call it in a kernel").at(op.span)
        elif _is_allreduce(op) and op["signal"] is None:
            yield refused("an allreduce without a signal in a loop of the host", "give it a signal").at(op.span)


def crowded_collectives(program: Program, report: Report) -> Iterator[Finding]:
    """Only a run tells how many ranks a domain has."""
    hosts = (function for function in program.functions.values() if ON_HOST in function.attributes)
    spans = {
        op.span for host in hosts for op in host.body.walk() if op.name in (*_WITH_DATA.split(), _names("barrier"))
    }
    ranks: dict[Span | None, set[int]] = {}
    for _, rank, part in report.dispatches if spans else ():
        for span in spans.intersection(task.span for task in part.tasks):
            ranks.setdefault(span, set()).add(rank)
    for span, members in ranks.items():
        if len(members) > _MOST_RANKS_ON_THE_HOST:
            what = f"on the host, a collective of over {_MOST_RANKS_ON_THE_HOST} ranks does nothing"
            yield miscomputed(f"{what}, and this has {len(members)}", "call it in a kernel").at(span)


def doubled_notifies(kernel: Kernel) -> Iterator[Finding]:
    """A helper's ops are left out, since a region may stand around its call."""
    is_mixed = kernel.uses_cube and any(op.name in VECTOR_OPS and op.result.is_tile for op in kernel.ops)
    if kernel.is_written_by_core or not is_mixed:
        return
    own = list(kernel.block.walk())
    in_regions = {op for region in own if region.definition is control.split_aiv for op in region.regions[0].walk()}
    for op in own:
        if op.name == "distributed.system.notify" and op not in in_regions:
            what = "in a mixed kernel, the cube runs this notify too, and may do so before the data"
            fix = "notify in a task of its own, or in one lane of a pl.split_aiv region of mode NONE"
            yield miscomputed(what, fix).at(op.span)
