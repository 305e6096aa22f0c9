"""What each chip holds, and which conversions it has."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pypto_core import DataType

BLOCK = 32
"""Addresses, and the rows of a vector tile, are multiples of this many bytes."""
FRACTAL = 16
"""The rows of a fractal, and the columns too in Acc."""
EVENT_IDS = 8
MAX_MATMUL_EXTENT = 4095
MAX_TRANSFER_ROWS = 4095

_KB = 1024


class Chip(NamedTuple):
    name: str
    capacity: Mapping[str, int]
    """Usable bytes, by memory space."""
    conversions: Mapping[DataType, frozenset[DataType]]
    """What one TCVT can make of each dtype."""
    in_order_pipes: frozenset[str]
    """The pipes on which an instruction sees the one before it without a barrier."""


def dtypes(names: str) -> frozenset[DataType]:
    return frozenset(DataType[name] for name in names.split())


def _conversions(**targets: str) -> dict[DataType, frozenset[DataType]]:
    return {DataType[source]: dtypes(names) for source, names in targets.items()}


CHIPS = {
    "a2a3": Chip(
        "a2a3",
        {"Vec": 184 * _KB, "Mat": 512 * _KB, "Left": 64 * _KB, "Right": 64 * _KB, "Acc": 128 * _KB},
        _conversions(
            FP32="FP16 BF16 INT16 INT32 INT64",
            FP16="FP32 INT32 INT16 INT8 UINT8",
            BF16="FP32 INT32",
            INT8="FP16",
            UINT8="FP16",
            INT16="FP16 FP32",
            INT32="FP32 FP16 INT16 INT64",
            INT64="FP32 INT32",
        ),
        frozenset({"S"}),
    ),
    "a5": Chip(
        "a5",
        {"Vec": 240 * _KB, "Mat": 512 * _KB, "Left": 64 * _KB, "Right": 64 * _KB, "Acc": 256 * _KB},
        _conversions(
            FP32="FP16 BF16 INT16 INT32 INT64 FP8E4M3FN FP8E5M2",
            FP16="FP32 INT32 INT16 INT8 UINT8",
            BF16="FP32 FP16 INT32",
            INT8="FP16 INT16 INT32",
            UINT8="FP16 UINT16",
            INT16="FP16 FP32 UINT8 INT32 UINT32",
            INT32="FP32 INT16 UINT16 INT64 UINT8",
            UINT32="UINT8 UINT16 INT16",
            INT64="FP32 INT32",
            FP8E4M3FN="FP32",
            FP8E5M2="FP32",
        ),
        frozenset({"S", "V"}),
    ),
}


def round_up(n: int, unit: int) -> int:
    return -(-n // unit) * unit


def per_block(dtype: DataType) -> int:
    """How many elements one block holds."""
    return BLOCK // dtype.get_byte()
