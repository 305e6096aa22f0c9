"""Sizes in whole blocks."""

from __future__ import annotations

from pypto.ops.chips import BLOCK_BYTES
from pypto_core import DataType


def round_up(n: int, unit: int) -> int:
    return -(-n // unit) * unit


def per_block(dtype: DataType) -> int:
    """How many elements one block holds."""
    return BLOCK_BYTES // dtype.get_byte()
