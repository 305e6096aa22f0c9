"""Sorting, by the support library."""

from __future__ import annotations

import math

from pypto.ops import primitives
from pypto.ops.standard.sorting import sorted_runs
from pypto_core import DataType, Op

from ..kernels.builder import KernelBuilder
from ..kernels.tiles import Stored
from ..rule import OpRule
from ..spelling import listed, width
from .reductions import keys_of

_RECORD_BYTES = 8


def _work_for(length: int, kernel: KernelBuilder) -> Stored:
    """As pt_tiles.h asks."""
    return kernel.placement.new_tile((36 * (length + 32),), DataType.UINT8)


class Argsort(OpRule):
    """One call for all rows."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        *rows, length = op["x"].shape
        keys, kind = keys_of(op["x"], kernel)
        result, work = kernel.placement.place_for_result(op, keys), _work_for(length, kernel)
        arguments = [f"(int *)({result.address})", keys.address, kind, math.prod(rows), length, work.address]
        kernel.call(f"pt_argsort({listed(arguments)});", keys, result, work)
        kernel.bind(op, result)


class SortedRuns(OpRule):
    """The chip sorts by merging ever longer runs. Here only the last of those sorts runs, as far as it is read."""

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        if self._is_sorted_again(op, kernel):
            kernel.bind(op, kernel.stored(op["records"]))
            return
        length, key_size = op["run"], width(op.result.dtype)
        records = kernel.dense(op["records"])
        result, work = kernel.placement.place_for_result(op, records), _work_for(length, kernel)
        runs = math.prod(op.result.shape) * key_size // _RECORD_BYTES // length
        arguments = [result.address, records.address, key_size, runs, length, self._wanted(op, kernel), work.address]
        kernel.call(f"pt_sort_records({listed(arguments)});", records, result, work)
        kernel.bind(op, result)

    @staticmethod
    def _is_sorted_again(op: Op, kernel: KernelBuilder) -> bool:
        """Ties keep their order, so sorting a run gives the same whether or not its parts were sorted first."""
        users = kernel.liveness.users(op.result)
        return all(user and user.definition is sorted_runs and user["run"] % op["run"] == 0 for user in users)

    @staticmethod
    def _wanted(op: Op, kernel: KernelBuilder) -> int:
        """How many records of each run are read."""
        per_record, read = _RECORD_BYTES // width(op.result.dtype), kernel.plan.needed(op.result)[-1]
        length: int = op["run"]
        is_row = length * per_record == op.result.shape[-1]
        return -(-read // per_record) if is_row and isinstance(read, int) else length


RULES = [
    Argsort(primitives.argsort),
    SortedRuns(sorted_runs),
]
