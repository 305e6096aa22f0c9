"""The `PYPTO_…` variables, as they are now. Every call of a program reads a dozen, so that has to be cheap."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

_last: tuple[Any, Mapping[str, str]] = None, {}


def variables() -> Mapping[str, str]:
    """One miss in `os.environ` costs more than comparing all of the dict behind it, which CPython keeps in `_data`."""
    global _last
    current = getattr(os.environ, "_data", os.environ)
    seen, found = _last
    if current != seen:
        seen = dict(current)
        found = {name: text for name, text in os.environ.copy().items() if name.startswith("PYPTO_")}
        _last = seen, found
    return found
