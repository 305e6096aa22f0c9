"""One op as its rules see it, and the table of those rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from pypto.ops import control
from pypto.ops.chips import Chip
from pypto.ops.function_attributes import ON_HOST
from pypto_core import DataType, Function, FunctionType, Op, Value, values_in

from ..placement import ops_in_kernels
from ..problems import Problem
from ..source.body import Body
from ..source.signatures import Level

ARITHMETIC = "add sub mul div maximum minimum"
BINARY = f"{ARITHMETIC} fmod rem and_ or_ xor shl shr cmp tile.cmp"
UNARY = "neg abs not_ exp log sin cos sqrt rsqrt recip relu lrelu cast"
ROW_REDUCTIONS = "row_sum row_max row_min row_prod row_argmax row_argmin"
COLUMN_REDUCTIONS = "col_sum col_max col_min col_prod col_argmax col_argmin"
EXPANSIONS = " ".join(
    f"{axis}_expand_{name}" for axis in ("row", "col") for name in ("add", "sub", "mul", "div", "max", "min", "expdif")
)
MATMULS = "matmul matmul_acc tile.matmul_acc matmul_bias"
CUBE_OPS = frozenset(f"{MATMULS} gemv gemv_acc gemv_bias matmul_mx matmul_mx_acc matmul_mx_bias".split())
VECTOR_OPS = frozenset(f"{BINARY} {UNARY} {ROW_REDUCTIONS} {COLUMN_REDUCTIONS} {EXPANSIONS}".split())


@attrs.frozen
class Use:
    """An op, and where it stands."""

    op: Op
    level: Level | None
    """Whether it is upstream's op on tiles or its op on tensors, where the source tells."""
    chip: Chip
    function_type: FunctionType
    in_kernel: bool
    """False in a helper, which may be called from either side."""
    users: dict[Value, list[Op]]
    retyped: set[Value]
    """The values that may have another dtype upstream."""
    on_host: bool

    def __getitem__(self, name: str) -> Any:
        return self.op[name]

    @property
    def name(self) -> str:
        return f"pl.{self.op.name}"

    def arrays(self, *names: str) -> list[Value]:
        """Those of these arguments that the op has, and that are tiles or tensors."""
        return [value for value in values_in(tuple(map(self.op.args.get, names))) if not value.is_scalar]

    def dtypes(self, *names: str) -> list[DataType]:
        """The dtypes of those arrays, as far as upstream surely gives them the same."""
        return [value.dtype for value in self.arrays(*names) if value not in self.retyped]


Rule = Callable[[Use], Problem | None]
RULES: dict[str, list[Rule]] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """Register a function that returns a `Problem` or None, for the ops of these names, which spaces separate."""

    def register(function: Rule) -> Rule:
        for name in names.split():
            RULES.setdefault(name, []).append(function)
        return function

    return register


def uses_in(function: Function, body: Body | None, chip: Chip) -> Iterator[Use]:
    levels = body.levels if body else {}
    users: dict[Value, list[Op]] = {}
    for op in function.body.walk():
        for value in op.operands:
            users.setdefault(value, []).append(op)
    retyped = _retyped(function, levels)
    in_kernels = ops_in_kernels(function)
    for op in function.body.walk():
        level = levels.get(op.span) if op.span else None
        yield Use(
            op,
            level,
            chip,
            function.func_type,
            op in in_kernels,
            users,
            retyped,
            ON_HOST in function.attributes and op not in in_kernels,
        )


def _retyped(function: Function, levels: dict[Any, Level]) -> set[Value]:
    """Upstream gives a tensor-level matmul its `out_dtype`, and a comparison of tiles a packed mask.

    What is made from those inherits the doubt, up to a cast. So does a tile that crosses a call.
    """
    retyped = {param for param in function.params if param.is_tile and not function.func_type.is_kernel}
    for op in function.body.walk():
        if op.regions:
            retyped.update(value for value in op.feeds if value.is_tile)
        elif op.definition is control.call:
            retyped.update(value for value in op.results if value.is_tile)
        elif _changes_dtype(op, levels.get(op.span)) or (op.name != "cast" and retyped.intersection(op.operands)):
            retyped.update(op.results)
    return retyped


def _changes_dtype(op: Op, level: Level | None) -> bool:
    if op.name == "matmul":
        return level is not Level.TILE and (op["out_dtype"] or op["lhs"].dtype) is not op.result.dtype
    return op.name == "cmp" and level is not Level.TENSOR
