"""Reaching other ranks: their copies of windows, and signals."""

from __future__ import annotations

from pypto.ops import primitives
from pypto_core import Op

from ..abi import addition_of
from ..kernels.builder import KernelBuilder
from ..kernels.steps import AccessFlag
from ..kernels.views import deliver, open_view
from ..rule import OpRule
from ..spelling import braced, listed
from .boxes import Load, Store


class DomainField(OpRule):
    """A field of the `pt_domain` that a window lies in."""

    subject = "window"
    field: str

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code = kernel.code
        domain, window = code.fresh_name("domain"), code.names[op["window"]]
        code.line(f"const pt_domain *{domain} = pt_find_domain(strand, {code.site_of(op)}, {window}.data);")
        code.line(f"if (pt_unlikely(!{domain})) return;")
        kernel.define(op.result, f"{domain}->{self.field}")


class RankIn(DomainField):
    """The rank's place in the domain."""

    field = "rank"


class RankCount(DomainField):
    """The size of the domain."""

    field = "ranks"


class PeerLoad(Load):
    """A view of the peer's copy, or a tile that the link has fetched."""

    subject = "window"


class PeerStore(Store):
    """A store straight into the peer's copy. A tile for the link is first put together in scratch."""

    subject = "window"
    flags: tuple[AccessFlag, ...] = ()

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code, tile, window = kernel.code, op["tile"], op["window"]
        view = open_view(kernel, op, "store", tile, window, op["extent"], self.flags)
        record = view.buffer.view
        kernel.before_tensors_change(op, f"{record}->low, {record}->high")
        deliver(kernel, tile, op["extent"], view)
        arguments = [record, "strand", f"&{code.names[window]}", code.operand(op["peer"]), addition_of(tile.dtype)]
        kernel.attempt(f"pt_close_peer_store({listed(arguments)})", view)


class PeerAccumulate(PeerStore):
    """The tile is put together in scratch, and added with atomics."""

    flags = (AccessFlag.ADDS,)


def _cell_address(op: Op, kernel: KernelBuilder) -> str:
    """Once a signal has gone or come, other ranks may write: so loaded tiles move out of the tensors first."""
    kernel.before_tensors_change(op)
    return kernel.code.element_address(op, op["signal"], op["indices"])


class Notify(OpRule):
    """An atomic write, or a message through the link."""

    subject = "signal"
    notifies = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code, adds = kernel.code, op.definition is primitives.signal_add
        peer, value = code.operands((op["peer"], op["value"]))
        arguments = ["strand", code.site_of(op), _cell_address(op, kernel), peer, f"(int){value}", int(adds)]
        kernel.attempt(f"pt_notify_peer({listed(arguments)})")


class SignalWait(OpRule):
    """A service of the runtime. No wait holds a thread, so a deferred one differs only in how it compares."""

    subject = "signal"
    waits_for_strands = awaits_signals = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code = kernel.code
        at_least = "PT_AT_LEAST_UNSIGNED" if op["deferred"] else "PT_AT_LEAST"
        fields = [
            code.site_of(op),
            "PT_EQUAL" if op["comparison"] == "eq" else at_least,
            f"(int){code.operand(op['expected'])}",
            f"(const int *)({_cell_address(op, kernel)})",
            braced(code.operands(op["indices"])),
        ]
        kernel.attempt(f"strand->services->wait(strand, &(pt_wait){braced(fields)})")


class EnterCollective(OpRule):
    """Only the checker has a use for it."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        """It leaves no code."""


RULES = [
    RankIn(primitives.rank_in),
    RankCount(primitives.rank_count),
    PeerLoad(primitives.peer_load),
    PeerStore(primitives.peer_store),
    PeerAccumulate(primitives.peer_accumulate),
    Notify(primitives.signal_set),
    Notify(primitives.signal_add),
    SignalWait(primitives.signal_wait),
    EnterCollective(primitives.enter_collective),
]
