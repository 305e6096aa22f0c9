"""Places a kernel's buffers in its scratch memory. Those that are never in use together share bytes."""

from __future__ import annotations

import bisect

import attrs

ALIGNMENT = 64
VIEW_BYTES = 192
"""PT_VIEW_BYTES."""
HISTORY_BYTES = 32
"""sizeof(pt_history)."""


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


@attrs.define(eq=False)
class Buffer:
    """`name` is a C constant for its offset. A view's bytes are a `pt_view`, then its spare tile."""

    name: str
    size: int
    is_view: bool = False
    first_line: int = -1
    last_line: int = -1
    awaits_products: bool = False
    """Whether some matrix product into it is put off until it is needed."""
    may_bypass: bool = False
    """Whether it is the view of a store that may go past the cache."""

    @property
    def view(self) -> str:
        return f"PT_VIEW({self.name})"


class Scratch:
    def __init__(self) -> None:
        self.buffers: list[Buffer] = []
        self._histories = 0

    def new_history(self) -> int:
        """The number of a `pt_history`. These come first, and share their bytes with nothing."""
        self._histories += 1
        return self._histories - 1

    def new(self, size: int, *, is_view: bool = False) -> Buffer:
        self.buffers.append(Buffer(f"b{len(self.buffers)}", size + VIEW_BYTES * is_view, is_view))
        return self.buffers[-1]

    def use(self, buffer: Buffer, line: int) -> None:
        if buffer.first_line < 0:
            buffer.first_line = line
        buffer.last_line = line

    def close_loop(self, first_line: int, last_line: int) -> None:
        """What a loop takes from outside stays in use until its last iteration."""
        for buffer in self.buffers:
            if buffer.first_line < first_line <= buffer.last_line:
                buffer.last_line = last_line

    def place(self) -> tuple[dict[str, int], int]:
        """The offset of each buffer by name, and the bytes that they take in all."""
        offsets: dict[str, int] = {}
        total = first = _aligned(self._histories * HISTORY_BYTES)
        taken: list[tuple[int, int, int]] = []  # start, end, last line
        for buffer in sorted(self.buffers, key=lambda buffer: buffer.first_line):
            if buffer.first_line < 0:
                continue
            taken = [entry for entry in taken if entry[2] >= buffer.first_line]
            size, offset = _aligned(buffer.size), first
            for start, end, _ in taken:
                if offset + size <= start:
                    break
                offset = end
            bisect.insort(taken, (offset, offset + size, buffer.last_line))
            offsets[buffer.name] = offset
            total = max(total, offset + size)
        return offsets, total
