"""What upstream's parser knows of an expression."""

from __future__ import annotations

from typing import Any

import attrs

from pypto_core import DataType, Type

from .signatures import Level


@attrs.frozen
class Fact:
    """Each field is empty where we cannot tell, and then no rule speaks."""

    level: Level | None = None
    """For a tensor or a tile."""
    type: Type | None = None
    """Its shape and dtype here, where an op or a parameter tells them."""
    is_computed: bool = False
    """Whether it is the result of arithmetic on tensors or tiles, and no view or allocation."""
    is_untraced: bool = False
    """Whether the jit decorator, which reads the text for the shapes that it gives to helpers, loses track of it."""
    dtype: DataType | None = None
    """For a scalar."""
    parts: tuple[Fact, ...] | None = None
    """For a list or a tuple."""
    is_literal: bool = False
    """Whether the parser meets a number as written. The jit decorator first writes in those that it knows."""
    folds: bool = False
    """Whether the parser has Python compute it: arithmetic on literals and on names from outside the body."""
    is_variable: bool = False
    """Whether it surely is, or holds, a variable of the IR. A name that the body binds is one, even to a literal."""


UNKNOWN = Fact()
INDEX_VARIABLE = Fact(dtype=DataType.INDEX, is_variable=True)
EXTENT = Fact(dtype=DataType.INDEX, is_literal=True, folds=True)


def of_constant(item: Any, *, is_literal: bool) -> Fact:
    if isinstance(item, list | tuple):
        return Fact(parts=(UNKNOWN,) * len(item), folds=True)
    for kind, dtype in ((bool, DataType.BOOL), (int, DataType.INDEX), (float, DataType.FP32)):
        if isinstance(item, kind):
            return Fact(dtype=dtype, is_literal=is_literal, folds=True)
    return Fact(folds=True)


def promoted(left: DataType | None, right: DataType | None) -> DataType | None:
    """The dtype of scalar arithmetic upstream: the wider of two integers, or of two floats."""
    if left is None or right is None or left.is_float != right.is_float:
        return None
    if left is not right and left.bits == right.bits:
        return None
    return max(left, right, key=lambda dtype: dtype.bits)


def bound(fact: Fact) -> Fact:
    """What a name holds once it is assigned this."""
    return attrs.evolve(fact, is_literal=False, folds=False, is_variable=True)
