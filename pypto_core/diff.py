"""How two programs differ, as text."""

from __future__ import annotations

from .nodes import Program

_MAX_LINES = 200


def text_diff(old: Program, new: Program, old_label: str, new_label: str) -> str:
    import difflib

    before, after = old.as_python().splitlines(), new.as_python().splitlines()
    lines = list(difflib.unified_diff(before, after, old_label, new_label, n=2, lineterm=""))
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES} more lines"]
    return "\n".join(lines)
