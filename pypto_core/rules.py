"""A backend is a set of rules, one for each op that it implements. They are found by definition, never by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar

import attrs

from .definitions import OpDef
from .errors import UnsupportedError
from .nodes import Op


@attrs.frozen(eq=False)
class Rule:
    """How a backend implements one op. Each form that a rule can take is a subclass, in a plain library.

    A plugin returns its rules from the hook `pypto_rules`.
    """

    backend: ClassVar[str]
    """The name of the backend that uses rules of this class."""
    place: ClassVar[str] = ""
    """Where such a rule applies, as an error says it: "in a kernel"."""

    op: OpDef[..., Any]


R = TypeVar("R", bound=Rule)


class Rules(Mapping[OpDef[..., Any], R], Generic[R]):
    """All installed rules of one class, by the definition of their op. `installed().rules(kind)` gives them."""

    def __init__(self, kind: type[R], rules: Mapping[OpDef[..., Any], R]) -> None:
        self._kind = kind
        self._rules = rules

    def __getitem__(self, definition: OpDef[..., Any]) -> R:
        """The rule for a definition. `of` gives a user's error in place of the KeyError."""
        return self._rules[definition]

    def __iter__(self) -> Iterator[OpDef[..., Any]]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def of(self, op: Op) -> R:
        """The rule for an op. Without one, raise an `UnsupportedError` of code "no-rule" at the op's line."""
        if op.definition not in self._rules:
            kind = self._kind
            raise UnsupportedError(
                f"the {kind.backend} backend has no rule for pl.{op.name} {kind.place}".rstrip(),
                op.span,
                fix=f"use another backend, or let the op's plugin return a {kind.__name__} from `pypto_rules`",
                code="no-rule",
            )
        return self._rules[op.definition]
