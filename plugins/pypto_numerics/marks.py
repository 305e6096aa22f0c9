"""A mark says of one element that it is wrong, and which element of which event is the cause. 0 says that it is sound.

Of two marks, the greater is that of the earlier event, so `np.maximum` keeps the first cause.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto_core import Array

DTYPE = np.int64
_LAST_EVENT = (1 << 30) - 1

ON_PURPOSE = 2
"""An integer that was meant to wrap. Nothing is reported for it, nor for what is made from it."""


def marks_of(event: int, mask: Array, *, is_limit: bool) -> Array:
    """Marks for the faulty elements of one result. `is_limit`: their reciprocal, 0, is as good as exact."""
    places = np.arange(mask.size, dtype=DTYPE).reshape(mask.shape)
    return np.where(mask, (_LAST_EVENT - event) << 32 | places << 1 | int(is_limit), 0)


def is_limit(marks: Any) -> Any:
    return marks & 1 == 1


def event_of(marks: Any) -> Any:
    return _LAST_EVENT - (marks >> 32)


def place_of(mark: int) -> int:
    """The element's row-major number in the result of its event."""
    return (mark & 0xFFFFFFFF) >> 1
