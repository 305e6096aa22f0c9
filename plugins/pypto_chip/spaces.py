"""Which memory space a tile stays in while it is updated, and while loops and branches hand it on."""

from __future__ import annotations

from pypto.ops.chips import Chip
from pypto_core import Block, DataType, Value, values_in

from . import cube
from .selection import Origin, rule_of


class Spaces:
    """Chooses from how the tiles of one kernel come about. Besides Vec, only the `allowed` spaces are chosen."""

    def __init__(self, body: Block, chip: Chip, allowed: frozenset[str]) -> None:
        self._chip, self._allowed = chip, allowed
        self._feeds = {value: values_in(feeds) for op in body.walk() for value, feeds in op.feeds.items()}
        self._histories: dict[Value, list[Origin]] = {}

    def history(self, value: Value) -> list[Origin]:
        """Every op that may have made or updated the tile."""
        if value not in self._histories:
            origins, pending, seen = [], [value], {value}
            while pending:
                origin, earlier = self._step_back(pending.pop())
                if origin:
                    origins.append(origin)
                pending += [tile for tile in earlier if tile not in seen]
                seen.update(earlier)
            self._histories[value] = origins
        return self._histories[value]

    def _step_back(self, value: Value) -> tuple[Origin | None, list[Value]]:
        """The op that makes a tile, unless it is only handed on, and the tiles that it continues."""
        if value in self._feeds:
            return None, self._feeds[value]
        op = value.producer
        assert op is not None
        rule = rule_of(op)
        if same := rule.same_matrix(op):
            return None, [same]
        origin = rule.origin(op)
        return origin, [origin.updates] if origin.updates else []

    def is_blank(self, value: Value) -> bool:
        """Whether it holds nothing yet, or only zeros."""
        return all(origin.is_blank for origin in self.history(value))

    def operand_dtype(self, value: Value) -> DataType:
        """That of the products that make a tile in Acc."""
        return next(origin.multiplies for origin in self.history(value) if origin.multiplies)

    def of(self, value: Value) -> str:
        shape, history = cube.pair(value.shape), self.history(value)
        if shape is None:
            return "Vec"
        writers = [origin for origin in history if not origin.is_blank]
        products = [origin.multiplies for origin in writers if origin.multiplies]
        if writers and len(products) == len(writers):
            fits = all(cube.fits_acc(self._chip, shape, dtype) for dtype in products)
            return "Acc" if fits and "Acc" in self._allowed else "Vec"
        starts = [origin for origin in history if origin.multiplies or not origin.updates]
        return "Mat" if "Mat" in self._allowed and all(origin.asks_for_mat for origin in starts) else "Vec"
