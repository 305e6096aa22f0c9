"""`mgather` of rows as one transfer for each. The standard expansion would fetch every element alone."""

from __future__ import annotations

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto.ops.boxes import as_tile, boxed, valid
from pypto.ops.kinds import Data, Index, Indices, Tensor
from pypto.ops.standard.memory import dim
from pypto.ops.standard.shapes import reshape
from pypto_core import Op, Value, composite

_POLICIES = ("undefined", "clamp", "wrap", "zero")
_UNSIGNED = (1 << 32) - 1


def _row_number(index: Index, count: Index, policy: str) -> tuple[Index, Index]:
    """The row that an index stands for, and 0 if it gives zeros or else 1. A policy reads the index as unsigned."""
    if policy == "undefined":
        return index, 1
    index = scalars.apply("and", index, _UNSIGNED)
    if policy == "wrap":
        return scalars.apply("mod", index, count), 1
    is_read = scalars.clamp(scalars.apply("sub", count, index), 1) if policy == "zero" else 1
    return scalars.apply("min", index, scalars.apply("sub", count, 1)), is_read


@composite
def chip_mgather(mem: Tensor, idx: Data, policy: str, valid_shape: Indices | None) -> Value:
    """`mgather` of the rows of a matrix."""
    height, width = max(idx.shape), mem.shape[1]
    places = reshape(as_tile(idx), (1, height))
    box = tuple(map(scalars.clamp, valid_shape or (height, width), (valid(places)[1], width)))

    def with_row(n: Value, rows: Value) -> list[Value]:
        number, is_read = _row_number(scalars.index(prim.get(places, (0, n))), dim(mem, 0), policy)
        row = prim.load(mem, (number, 0), (1, width), (is_read, box[1]))
        return [prim.insert(rows, row, (n, 0), (1, width))]

    (rows,) = control.repeat(box[0], [prim.empty((height, width), mem.dtype)], with_row)
    return boxed(rows, box)


def takes_rows_of_a_matrix(mgather: Op) -> bool:
    return mgather["coalesce"] in ("row", 0) and len(mgather["mem"].shape) == 2


def selected(mgather: Op) -> Value:
    policy = mgather["gather_oob"]
    name = _POLICIES[policy] if isinstance(policy, int) else policy
    return chip_mgather(mgather["mem"], mgather["idx"], name, mgather["valid_shape"])
