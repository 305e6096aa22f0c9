"""One description for each chip, and the platforms that name them.

A new chip is one row here. If it has a new instruction set, `pypto_machine/isa/table.py` says what that takes.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pypto_core import DataType

BLOCK_BYTES = 32
"""The unit in which every chip moves data. Addresses, and the rows of a vector tile, are multiples of it."""
FRACTAL = 16
"""The rows of a fractal, and the columns too in Acc."""

_KB = 1024


class Cores(NamedTuple):
    """How many cores of each kind a chip has."""

    cube: int
    vector: int


_A2A3_ACCURACY = "of 22 times measured on this chip and not fitted on, 17 were within 1.5 times, and all within 2.5"
_A5_ACCURACY = "too few times are known for this chip to trust it: 6 of one program, all within 1.5 times"


class Rates(NamedTuple):
    """How fast a chip is. The defaults are the A2/A3's; docs/estimates.md gives the source of each."""

    accuracy: str
    """How far estimates for this chip have been from measured times."""
    clusters: int
    """How many cubes work, each with its vector cores."""
    cycles_per_microsecond: float = 1850

    # Bytes in a cycle, for one core.
    into_vec: float = 58.6
    into_mat: float = 78.4
    out_of_vec: float = 109.4
    out_of_acc: float = 40.6
    into_left: float = 256
    into_right: float = 128
    acc_into_mat: float = 74.3
    mat_fill: float = 18.6
    burst_bytes: int = 256
    """A shorter row takes as long as one of this length."""

    # Cycles.
    memory_latency: float = 780
    vector_latency: float = 26
    issue_cycles: float = 12
    element_cycles: float = 8
    global_element_cycles: float = 60
    signal_cycles: float = 200
    barrier_cycles: float = 3000

    # The whole chip's memory.
    l2_bytes: int = 192 << 20
    l2_bytes_per_microsecond: float = 4e6
    hbm_bytes_per_microsecond: float = 1.6e6

    # The runtime.
    submit_microseconds: float = 0.92
    """Of the orchestrator, for each task."""
    fill_bytes_per_microsecond: float = 1600
    """Of the orchestrator, for an `init_value`."""
    dispatch_microseconds: float = 0.2
    """Of the schedulers together, for each block."""
    pickup_microseconds: float = 0.8
    """From then until the core starts."""
    block_microseconds: float = 0.6
    """What an empty block takes."""
    release_microseconds: float = 3.0
    """From a task's end until those that wait for it are ready."""


class Chip(NamedTuple):
    """All that the SDK knows of one chip."""

    name: str
    instruction_set: str
    """Which of PTO-ISA's device headers it is built with. The instruction table has a column for each."""
    cores: Cores
    capacity: Mapping[str, int]
    """Usable bytes, by memory space."""
    conversions: Mapping[DataType, frozenset[DataType]]
    """What one TCVT can make of each dtype."""
    in_order_pipes: frozenset[str]
    """The pipes on which an instruction sees the one before it without a barrier."""
    event_ids: int
    """How many flags can be open from one pipe to another."""
    has_dual_dispatch: bool
    """Whether `dual_aiv_dispatch` runs a kernel on both vector lanes. If not, lane 1 replays it without its stores."""
    rates: Rates = Rates(_A2A3_ACCURACY, clusters=24)


class Platform(NamedTuple):
    """What `RunConfig.platform` names: a chip, or the vendor's simulator of it."""

    name: str
    chip: Chip
    is_simulator: bool


def dtypes(names: str) -> frozenset[DataType]:
    """The dtypes of these names, which spaces separate."""
    return frozenset(DataType[name] for name in names.split())


def _conversions(**targets: str) -> dict[DataType, frozenset[DataType]]:
    return {DataType[source]: dtypes(names) for source, names in targets.items()}


_ROWS = (
    Chip(
        name="a2a3",
        instruction_set="a2a3",
        cores=Cores(cube=24, vector=48),
        capacity={"Vec": 184 * _KB, "Mat": 512 * _KB, "Left": 64 * _KB, "Right": 64 * _KB, "Acc": 128 * _KB},
        conversions=_conversions(
            FP32="FP16 BF16 INT16 INT32 INT64",
            FP16="FP32 INT32 INT16 INT8 UINT8",
            BF16="FP32 INT32",
            INT8="FP16",
            UINT8="FP16",
            INT16="FP16 FP32",
            INT32="FP32 FP16 INT16 INT64",
            INT64="FP32 INT32",
        ),
        in_order_pipes=frozenset({"S"}),
        event_ids=8,
        has_dual_dispatch=False,
    ),
    Chip(
        name="a5",
        instruction_set="a5",
        cores=Cores(cube=36, vector=72),
        capacity={"Vec": 240 * _KB, "Mat": 512 * _KB, "Left": 64 * _KB, "Right": 64 * _KB, "Acc": 256 * _KB},
        conversions=_conversions(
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
        in_order_pipes=frozenset({"S", "V"}),
        event_ids=8,
        has_dual_dispatch=True,
        rates=Rates(_A5_ACCURACY, clusters=28),
    ),
)

CHIPS = {chip.name: chip for chip in _ROWS}
"""Every chip, by name."""

PLATFORMS = {
    name: Platform(name, chip, is_simulator)
    for chip in _ROWS
    for name, is_simulator in ((f"{chip.name}sim", True), (chip.name, False))
}
"""Every platform, by name."""

DEFAULT_PLATFORM = "a2a3sim"
