"""The garbage in a matrix product outside the part that it computes. Here that part is zero, or the accumulator."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto_core import Op

from . import taint
from .memory import Origin, Origins


def with_padding(origins: Origins, op: Op, product: Any, a: Any, b: Any, acc: Any, extent: Any) -> Any:
    """The product of `contract`, with garbage in the rows and columns past its extent."""
    (m, n, k), (rows, columns) = taint.plain(extent), op.result.shape
    if m >= rows and n >= columns:
        return product
    fed = np.zeros((rows, columns), np.uint8)
    if type(a) is taint.Tainted and m < rows:
        fed[m:] = a.origins[m:, :k].max(axis=1, keepdims=True, initial=0)
    if type(b) is taint.Tainted and n < columns:
        np.maximum(fed[:, n:], b.origins[:k, n:].max(axis=0, keepdims=True, initial=0), out=fed[:, n:])

    # The cube works in whole fractals, so it may or may not touch what lies past the valid box.
    note = "it computes only the valid rows and columns of its operands"
    doubtful = np.uint8(origins.number(Origin(op.result.name or "a product", op.span, note, "warning")))
    known = taint.origins_of(product)
    if acc is None:
        outside = np.where(fed, fed, doubtful)
        outside[:m, :n] = 0
    else:
        outside = np.where(fed, doubtful, fed)
    return taint.tile(taint.plain(product), np.where(known, known, outside))
