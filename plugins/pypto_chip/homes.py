"""Which memory a tile stays in while loops and branches hand it on."""

from __future__ import annotations

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.chips import Chip
from pypto.ops.enums import MemorySpace
from pypto_core import Block, DataType, Op, Value

from . import cube


def pair(shape: tuple[int, ...]) -> cube.Pair | None:
    """A shape as rows and columns, if all else is unit axes."""
    *leading, rows, cols = (1, *shape)
    return (rows, cols) if set(leading) <= {1} else None


def passed_on(op: Op) -> Value | None:
    """The tile that an op only renames."""
    is_same_matrix = (
        op.definition is prim.reshape and pair(op.result.shape) and pair(op["x"].shape) == pair(op.result.shape)
    )
    return op["x"] if op.definition is prim.move or is_same_matrix else None


def is_zero(op: Op) -> bool:
    return op.definition is prim.fill and str(op["value"]) in ("0", "0.0")


class Homes:
    def __init__(self, body: Block, chip: Chip, spaces: frozenset[str]) -> None:
        """Only the `spaces` given may be a home, besides Vec."""
        self._chip, self._spaces = chip, spaces
        self._sources: dict[Value, list[Value]] = {}
        self._histories: dict[Value, list[Op]] = {}
        for op in body.walk():
            if op.regions:
                self._join(op)

    def _join(self, op: Op) -> None:
        inits = op.args.get("init_values", ())
        for n, result in enumerate(op.results):
            if result.is_tile:
                self._sources[result] = [*inits[n : n + 1], *(region.results[n] for region in op.regions)]  # type: ignore[list-item]
                if op.definition is not control.if_:
                    self._sources[op.regions[0].params[n - len(inits)]] = self._sources[result]

    def history(self, value: Value) -> list[Op]:
        """The ops that may have made or updated the tile."""
        if value not in self._histories:
            ops, pending, seen = [], [value], {value}
            while pending:
                current = pending.pop()
                op = current.producer
                if current in self._sources:
                    earlier = self._sources[current]
                elif op and (same := passed_on(op)):
                    earlier = [same]
                else:
                    assert op is not None
                    ops.append(op)
                    updated = {prim.contract: "acc", prim.insert: "target"}.get(op.definition)
                    earlier = [op[updated]] if updated and op[updated] else []
                pending += [item for item in earlier if item not in seen]
                seen.update(earlier)
            self._histories[value] = ops
        return self._histories[value]

    def is_blank(self, value: Value) -> bool:
        return all(op.definition is prim.empty or is_zero(op) for op in self.history(value))

    def operand_dtype(self, value: Value) -> DataType:
        return next(op["a"].dtype for op in self.history(value) if op.definition is prim.contract)  # type: ignore[no-any-return]

    def of(self, value: Value) -> str:
        shape = pair(value.shape)
        ops = [op for op in self.history(value) if op.definition is not prim.empty and not is_zero(op)]
        if shape and ops and all(op.definition is prim.contract for op in ops):
            fits = all(cube.fits_acc(self._chip, shape, op["a"].dtype) for op in ops)
            return "Acc" if fits and "Acc" in self._spaces else "Vec"
        starts = [op for op in self.history(value) if op.definition is not prim.insert]
        in_mat = all(op.definition is prim.empty and op["memory"] is MemorySpace.Mat for op in starts)
        return "Mat" if shape and in_mat and "Mat" in self._spaces else "Vec"
