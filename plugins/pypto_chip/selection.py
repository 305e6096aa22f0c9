"""The form of this plugin's own rules. One rule holds all that the chip knows of one op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import attrs

from pypto.rules.ascend import AscendRule
from pypto_core import DataType, Op, Value, installed
from pypto_machine.scalars import Expr

from .cube import Matrix, stays_in_mat
from .strided import Strided
from .tensors import Box, View
from .writer import no_instruction

if TYPE_CHECKING:
    from .lowering import Lowering
    from .tiles import Tiles

Result: TypeAlias = Strided | View | Expr | None
"""An op's result: a tile in Vec, a tensor or a scalar. None if it has none, or if the rule has recorded where it is."""
Comparison: TypeAlias = tuple[str, Sequence[Any]]
"""A function of `COMPARISONS`, and its operands."""


class Origin(NamedTuple):
    """How an op makes its tile, as far as that decides the tile's memory space."""

    is_blank: bool = False
    """It holds nothing yet, or only zeros."""
    is_zero: bool = False
    asks_for_mat: bool = False
    updates: Value | None = None
    """The tile that it is a changed copy of."""
    multiplies: DataType | None = None
    """The dtype of the operands, if it is a product."""
    writes_transposed: bool = False


@attrs.frozen(eq=False)
class Selection(AscendRule):
    """Selects the instructions for an op. Most rules only `lower`, and are a `Direct`.

    A rule for a view or a constant emits nothing there. It answers the other questions when the tile is used, since
    only a use tells which unit needs it.
    """

    def lower(self, kernel: Lowering, op: Op) -> Result:
        """Emit what the op does where it stands."""
        return None

    def reads(self, op: Op) -> Sequence[Value]:
        """The operands that its code needs."""
        return op.operands

    def into_vec(self, tiles: Tiles, op: Op) -> Strided:
        """Bring a result that is not in Vec there."""
        raise stays_in_mat()

    def view_in_mat(self, tiles: Tiles, op: Op) -> Matrix | None:
        """The result as a view of a tile in Mat."""
        same = self.same_matrix(op)
        return tiles.matrix(same) if same else None

    def box(self, tiles: Tiles, op: Op, for_later: bool) -> Box | None:
        """The global memory that holds the result. See `Tiles.box`."""
        return None

    def constant(self, tiles: Tiles, op: Op) -> Expr | None:
        """The number that fills the result."""
        return None

    def same_elements(self, op: Op) -> Value | None:
        """The tile that has the result's elements, in their order."""
        return None

    def same_matrix(self, op: Op) -> Value | None:
        """The tile that the result only renames."""
        return None

    def same_product(self, op: Op) -> Value | None:
        """The tile that can stand for the result while it is in Acc. See `Tiles.product`."""
        return self.same_matrix(op)

    def comparison(self, op: Op) -> Comparison | None:
        """The comparison that gives a BOOL result."""
        return None

    def origin(self, op: Op) -> Origin:
        return Origin()


@attrs.frozen(eq=False)
class Direct(Selection):
    """A rule that is one function, which does what `lower` does."""

    function: Callable[[Lowering, Op], Result]

    def lower(self, kernel: Lowering, op: Op) -> Result:
        return self.function(kernel, op)


def rule_of(op: Op) -> Selection:
    """An op's rule, once expansions are applied. Without one, raise the error that names the op and the backend."""
    rule = installed().rules(AscendRule).of(op)
    if not isinstance(rule, Selection):
        raise no_instruction(f"pl.{op.name}", f"give it an Expansion, not a {type(rule).__name__}")
    return rule
