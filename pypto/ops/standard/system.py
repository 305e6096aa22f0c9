"""Ops about cores and tasks."""

from __future__ import annotations

from typing import Literal

from pypto_core import NO_TASK, DataType, Value, primitive

from .. import control
from .. import primitives as prim
from ..boxes import as_tile, valid
from ..enums import KernelType, SyncAllMode
from ..kinds import Data, Index, Scalar, TaskIds, Tensor
from .catalog import standard


@standard()
def get_block_idx() -> Value:
    """Which block of an SPMD task this is."""
    return prim.block_idx()


@standard()
def get_block_num() -> Value:
    """How many blocks the task has."""
    return prim.block_num()


@primitive(strict=True)
def lane_idx() -> Value:
    """The vector lane. A pass replaces it."""
    return Value(control.INDEX)


@primitive(strict=True)
def core_count(kind: Literal["cube", "vector"]) -> Value:
    """How many such cores the chip has. A pass replaces it."""
    return Value(control.INDEX)


@standard()
def get_subblock_idx() -> Value:
    """Which of a block's two vector lanes this is."""
    return lane_idx()


@standard("system.available_cluster_count")
def available_cluster_count() -> Value:
    """How many cube cores the platform's chip has."""
    return core_count("cube")


@standard("system.available_aiv_count")
def available_aiv_count() -> Value:
    """How many vector cores the platform's chip has."""
    return core_count("vector")


_SYNCALL_WORDS = {
    KernelType.MIX: "mix",
    KernelType.AIV: "aiv_only",
    KernelType.AIC: "aic_only",
    SyncAllMode.HARD: "hard",
    SyncAllMode.SOFT: "soft",
}


@standard("system.syncall", enum_words=_SYNCALL_WORDS)
def syncall(
    *,
    core_type: Literal["mix", "aiv_only", "aic_only"] = "mix",
    mode: Literal["hard", "soft"] = "hard",
    gm_workspace: Tensor | None = None,
    used_cores: Index | None = None,
) -> None:
    """Wait until every block of the task is here. The keywords have no effect: each backend has one such barrier."""
    prim.barrier()


@standard("system.task_invalid")
def task_invalid() -> Value:
    """The TaskId that names no task."""
    return prim.scalar_cast(NO_TASK, DataType.TASK_ID)


@standard("system.task_dummy")
def task_dummy(*, deps: tuple[TaskIds | None, ...]) -> Value:
    """A task that only waits for `deps`, so that one TaskId can stand for many."""
    return control.join(tuple(dep for dep in deps if dep is not None))


@standard()
def print_(label: str, value: Data | Scalar) -> None:
    """Print a label and a scalar, or the valid part of a tile, when the program runs."""
    if isinstance(value, Value) and not value.is_scalar:
        tile = as_tile(value)
        prim.show(label, tile, valid(tile))
    else:
        prim.show(label, value)
