"""Ops that only a chip needs: they order or speed up its memory traffic, and change no value."""

from __future__ import annotations

from pypto_core import DataType, Value, composite

from .. import primitives as prim
from ..enums import CachePolicy, PipeType
from ..kinds import Index, Indices, Tensor
from .catalog import standard


def _handle() -> Value:
    return prim.scalar_cast(0, DataType.INT64)


@standard("prefetch.make_context")
def make_context() -> Value:
    """A handle for prefetches. No effect on any backend."""
    return _handle()


@composite
def start_prefetch() -> None:
    """Marks the place of a prefetch, for a backend that takes it whole."""


@standard("prefetch.async_prefetch")
def async_prefetch(src: Tensor, ctx: Index) -> Value:
    """Start to pull a tensor into the L2 cache, and give an event to wait for. No effect on any backend."""
    start_prefetch()
    return _handle()


@standard("prefetch.session")
def session(ctx: Index) -> Value:
    """The handle under which a context's events are waited for. No effect on any backend."""
    return _handle()


@standard("prefetch.wait")
def wait(event: Index, session_handle: Index) -> Value:
    """Wait for a prefetch, and say that it is done. No effect on any backend."""
    return prim.scalar_cast(True, DataType.BOOL)


@composite
def unused_hint(hint: str) -> None:
    """Marks the place of a hint that no backend follows, so that the backend of a chip can say so."""


@standard()
def set_cache_policy(tensor: Tensor, policy: CachePolicy) -> None:
    """Whether this kernel's reads of a tensor go through the L2 cache. No effect on any backend."""
    if policy is CachePolicy.BYPASS:
        unused_hint("pl.CachePolicy.BYPASS")


@standard("system.fence")
def fence() -> None:
    """Wait until this core's writes are visible. No effect on a CPU."""


@standard("system.cacheinvalid")
def cacheinvalid(tensor: Tensor | None = None, shapes: Indices | None = None, offsets: Indices | None = None) -> None:
    """Drop the cache line where a box starts, or with no arguments all cached global memory. No effect on a CPU."""


@standard("system.sync_src")
def sync_src(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: int) -> None:
    """Signal from one unit of this core to another. No effect on any backend."""


@standard("system.sync_dst")
def sync_dst(*, set_pipe: PipeType, wait_pipe: PipeType, event_id: int) -> None:
    """Wait for a `sync_src`. No effect on any backend."""


@standard("system.bar_v")
def bar_v() -> None:
    """Wait for this core's vector unit. No effect on a CPU."""


@standard("system.bar_m")
def bar_m() -> None:
    """Wait for this core's matrix unit. No effect on a CPU."""


@standard("system.bar_all")
def bar_all() -> None:
    """Wait for all units of this core. No effect on a CPU."""
