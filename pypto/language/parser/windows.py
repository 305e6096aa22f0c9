"""A named slice of an accumulator is a window on it: a product that is added to the slice is added to the whole."""

from __future__ import annotations

from typing import Any

import attrs

from pypto_core import Op, UnsupportedError, Value

from ...ops.standard import memory, shapes


@attrs.frozen(eq=False)
class _Window:
    whole: str
    offset: tuple[Any, ...]


def _accumulator(op: Op | None) -> Value | None:
    return op["acc"] if op and getattr(op.definition, "updates", "") == "acc" else None


class Windows:
    """Each window is also kept as a hidden variable, which tells whether its offset is still in scope."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._open: dict[str, _Window] = {}

    def written_through(self, item: Any, variables: dict[str, Any]) -> tuple[str, Value] | None:
        """If a new value is a sum into a window: the variable of the whole, and its new value."""
        start = _accumulator(item.producer) if isinstance(item, Value) else None
        name = next((name for name in self._open if start and variables.get(name) is start), None)
        if name is None:
            return None
        window = self._open[name]
        if variables.get(f"%window {name}") is not window:
            raise UnsupportedError(
                f"`{name}` was sliced from `{window.whole}` in a block that has ended, so this sum cannot reach it",
                fix="compute the offset there, and take the slice here",
            )
        whole = variables.get(window.whole)
        return (window.whole, memory.assemble(whole, item, window.offset)) if isinstance(whole, Value) else None

    def note_binding(self, name: str, item: Any, variables: dict[str, Any]) -> None:
        """Call it before a variable is bound."""
        op = item.producer if isinstance(item, Value) else None
        start = _accumulator(op)
        if start and variables.get(name) is start:
            return
        kept = next((window for key, window in self._open.items() if start and variables.get(key) is start), None)
        self._open = {key: window for key, window in self._open.items() if name not in (key, window.whole)}
        if self._enabled and op and op.definition is shapes.slice_ and op["input"].is_tile:
            whole = next((key for key, value in variables.items() if value is op["input"] and key != name), None)
            kept = _Window(whole, op["offset"]) if whole else None
        if kept and kept.whole != name:
            self._open[name] = variables[f"%window {name}"] = kept
