"""The table of the rules about source, by the kind of node that each looks at."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from ..problems import Problem
from .positions import Visit

Rule = Callable[[Any, Visit], Problem | None]
R = TypeVar("R", bound=Rule)

RULES: dict[type[ast.AST], list[Rule]] = {}


def rule(*kinds: type[ast.AST]) -> Callable[[R], R]:
    """Register a function `(node, visit)` that returns a `Problem`, or None."""

    def register(function: R) -> R:
        for kind in kinds:
            RULES.setdefault(kind, []).append(function)
        return function

    return register
