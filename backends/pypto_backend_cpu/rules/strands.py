"""Which strand runs a kernel, and how strands wait for each other."""

from __future__ import annotations

from pypto.ops import primitives
from pypto.ops.function_attributes import MEMBERS
from pypto_core import Op

from ..kernels.builder import KernelBuilder
from ..kernels.footprint import Footprint, Interval
from ..kernels.tiles import byte_size
from ..rule import OpRule
from ..spelling import listed


class BlockIdx(OpRule):
    """A field of the strand."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.define(op.result, "strand->block")

    def interval(self, op: Op, footprint: Footprint) -> Interval:
        return footprint.between("0", "blocks - 1")


class BlockNum(OpRule):
    """A field of the strand."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.define(op.result, "strand->blocks")

    def interval(self, op: Op, footprint: Footprint) -> Interval:
        return footprint.between("blocks", "blocks")


class MemberIdx(OpRule):
    """A field of the strand."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.define(op.result, "strand->member")

    def interval(self, op: Op, footprint: Footprint) -> Interval:
        return Interval(0, footprint.kernel.attributes.get(MEMBERS, 1) - 1)


def _service(op: Op, kernel: KernelBuilder, name: str, *arguments: object) -> str:
    """A call of a member of `pt_services`. While it waits, other strands may write any tensor."""
    return f"strand->services->{name}({listed(['strand', kernel.code.site_of(op), *arguments])})"


class Barrier(OpRule):
    """A service of the runtime."""

    waits_for_strands = waits_for_blocks = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.before_tensors_change(op)
        member_mask = sum(1 << member for member in set(op["members"]))
        kernel.attempt(_service(op, kernel, "barrier", member_mask))


class PipePush(OpRule):
    """The runtime copies a dense tile into the queue."""

    waits_for_strands = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.before_tensors_change(op)
        tile = kernel.dense(op["tile"])
        kernel.attempt(_service(op, kernel, "push", op["pipe"], op["depth"], tile.address, byte_size(op["tile"])), tile)


class PipePop(OpRule):
    """The runtime copies a tile out of the queue."""

    waits_for_strands = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.before_tensors_change(op)
        tile = kernel.placement.place_for_result(op)
        kernel.attempt(_service(op, kernel, "pop", op["pipe"], tile.address, byte_size(op.result)), tile)
        kernel.bind(op, tile)


class PipeFree(OpRule):
    """A service of the runtime."""

    waits_for_strands = True

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        kernel.before_tensors_change(op)
        kernel.attempt(_service(op, kernel, "release", op["pipe"]))


RULES = [
    BlockIdx(primitives.block_idx),
    BlockNum(primitives.block_num),
    MemberIdx(primitives.member_idx),
    Barrier(primitives.barrier),
    PipePush(primitives.pipe_push),
    PipePop(primitives.pipe_pop),
    PipeFree(primitives.pipe_free),
]
