"""Writes the C text of a kernel, once all has been decided."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from ..code import Step, lines_of
from ..spelling import braced, width
from .loops import write_loop
from .prefetch import Prefetch
from .scratch import Layout
from .steps import Access, Schedule, TileStatement, TileStep, VectorLoop
from .tiles import Stored

_PARAMETERS = "const pt_tensor *tensors, const pt_scalar *scalars, pt_strand *strand"


def write_run_function(
    symbol: str, schedule: Schedule, prefetches: Sequence[Prefetch], layout: Layout, most_optimised_lines: int
) -> str:
    """The function `<symbol>_run`, after its loops and its table of accesses."""
    writer = _StepWriter(symbol, schedule, prefetches)
    statements = list(lines_of(schedule.steps, writer.statements_of))
    attribute = "PT_UNOPTIMISED " if len(statements) > most_optimised_lines else ""
    offsets = [f"{buffer.name} = {offset}" for buffer, offset in layout.offsets.items()]
    deferred = [buffer.name for buffer in schedule.buffers if buffer in schedule.deferred]
    lines = [
        *(f"static __attribute__((noinline)) void {name}{definition}" for definition, name in writer.loops.items()),
        *_access_table(symbol, schedule.accesses),
        f"static {attribute}void {symbol}_run({_PARAMETERS}) {{",
        f"  enum {{ {', '.join([*offsets, f'work = {layout.size}'])} }};",
        "  char *const scratch = strand->scratch;",
        *(f"  pt_product {name}_product; {name}_product.k = 0;" for name in deferred),
        *statements,
        "}",
    ]
    return "\n".join(lines)


def _access_table(symbol: str, accesses: Sequence[Access]) -> Iterator[str]:
    if not accesses:
        return
    yield f"static const pt_access {symbol}_accesses[] = {{"
    for access in accesses:
        flags = " | ".join(flag.value for flag in access.flags) or 0
        yield f"  {braced([access.site, len(access.shape), width(access.dtype), flags, braced(access.shape)])},"
    yield "};"


class _StepWriter:
    """Spells the steps that touch tiles, and collects the functions of the loops among them."""

    def __init__(self, symbol: str, schedule: Schedule, prefetches: Sequence[Prefetch]) -> None:
        self.loops: dict[str, str] = {}
        """The name of each loop function, by its definition."""
        self._symbol = symbol
        self._deferred = schedule.deferred
        self._next_tiles: dict[VectorLoop, dict[Stored, str]] = collections.defaultdict(dict)
        for prefetch in prefetches:
            self._next_tiles[prefetch.loop][prefetch.tile] = prefetch.distance(symbol)

    def statements_of(self, step: Step) -> Iterator[str]:
        assert isinstance(step, TileStep)
        for name in sorted(buffer.name for buffer in step.awaits & self._deferred):
            yield f"pt_finish(&{name}_product, scratch + work);"
        if isinstance(step, TileStatement):
            yield step.text
        elif isinstance(step, VectorLoop):
            definition, arguments = write_loop(step, self._next_tiles[step])
            name = self.loops.setdefault(definition, f"{self._symbol}_loop{len(self.loops)}")
            yield f"{name}({arguments});"
