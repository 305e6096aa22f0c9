"""Makes Python's cycle collector run seldom while we import or compile.

Both make many objects that stay alive. By default that sets off collection after collection, and some of those walk
all of the process: with PyTorch loaded, one takes as long as parsing ten kernels.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextlib.contextmanager
def collecting_seldom() -> Iterator[None]:
    """Of several that overlap, in any threads, the first sets the threshold and puts it back."""
    usual = gc.get_threshold()[0]
    is_first = 0 < usual < _OBJECTS_BETWEEN_COLLECTIONS
    if is_first:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if is_first and gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:
            gc.set_threshold(usual)


def count_as_old() -> None:
    """Move all objects to the oldest generation without walking them. Call it once, after the imports."""
    if not gc.get_freeze_count():  # or this would thaw what the script has frozen
        gc.freeze()
        gc.unfreeze()
