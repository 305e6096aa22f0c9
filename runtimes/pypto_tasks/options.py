"""Options and report sections that several plugins honour. Each plugin that does lists them in `pypto_options`."""

from __future__ import annotations

from typing import Any

from pypto_core import Option, Report, ReportSection

RINGS = 4


def _ring_sizes(given: Any) -> tuple[int, ...]:
    """One size stands for every ring. 0 is the runtime's default."""
    if isinstance(given, str):
        numbers = [int(word) if word.strip().isdecimal() else word for word in given.split(",")]
        given = numbers if len(numbers) > 1 else numbers[0]
    sizes: tuple[Any, ...] = tuple(given) if isinstance(given, list | tuple) else (given or 0,) * RINGS
    if len(sizes) != RINGS or not all(type(size) is int and 0 <= size < 1 << 62 for size in sizes):
        raise ValueError(f"give a positive integer, or a list of {RINGS}, one per ring")
    return sizes


RING_HEAP = Option("ring_heap", (0,) * RINGS, "the bytes of every ring of the heap, or of each", parse=_ring_sizes)
RING_TASK_WINDOW = Option("ring_task_window", (0,) * RINGS, "the tasks of every ring, or of each", parse=_ring_sizes)
THREADS = Option("threads", 0, "how many threads run tasks; 0 follows the CPU affinity", choices=range(1025))
DEVICE_ID = Option("device_id", 0, "which device runs the program", choices=range(1 << 31))

HEAP_PEAK_BYTES = ReportSection("heap_peak_bytes", 0, "the most that the heap held")

OF_BASE_SESSION = (RING_HEAP, RING_TASK_WINDOW, HEAP_PEAK_BYTES)
"""What a runtime honours by building on `BaseSession`."""

FABRIC = Option("fabric", "local", "where the ranks of a program for several chips live; `pypto plugins` lists them")
DISPATCHES: ReportSection[tuple[tuple[str, int, Report], ...]] = ReportSection(
    "dispatches", (), "in a program for several chips: the name, the rank and the report of each dispatch"
)
