"""An estimate as the run page shows it: blocks on cores, instructions on pipes, and tiles in buffers."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pypto.ops.chips import CHIPS, Chip
from pypto.run_page.record import Pipe, PipeStep, PlacedTile, TimedBlock, TimedKernel, TimedTask, Timeline, Tip
from pypto_machine.code import PIPES, Kernel, instructions

from .kernels import KernelModel, Traces
from .pipes import UNITS, Steps
from .schedule import cores_for

if TYPE_CHECKING:
    from .estimate import Estimate

MOST_STEPS_OF_A_PIPE = 1000
"""Past this, neighbours are shown as one."""
_STEPS_KEPT = 100_000
"""Past this, a kernel keeps the pipes of its longest block only."""


def timeline_of(estimate: Estimate) -> Timeline:
    chip = CHIPS[estimate.chip]
    cubes = chip.cores.cube
    pipes, places = _kept_pipes(estimate)
    tasks = []
    for recorded, task in zip(estimate.recorded, estimate.tasks, strict=True):
        blocks = [
            TimedBlock(_cores(placed.core, recorded.model.kind, chip), placed.start, placed.end, places.get(id(traces)))
            for placed, traces in zip(task.timing.blocks, recorded.blocks, strict=True)
        ]
        tasks.append(TimedTask(recorded.ran, task.timing.ready, blocks))
    code = {recorded.model.name: recorded.model.kernel for recorded in estimate.recorded}
    kernels = {
        code[name].name: TimedKernel(code[name].span, kernel.bound, kernel.busy, _tiles(code[name]))
        for name, kernel in estimate.kernels.items()
    }
    return Timeline(
        chip.name,
        estimate.microseconds,
        estimate.accuracy,
        {"cube": range(cores_for("cube", chip)), "vector": range(cubes, cubes + cores_for("vector", chip))},
        tasks,
        [tasks[number].task.id for number in estimate.critical_path],
        kernels,
        pipes,
        [Tip(tip.kind, code[tip.kernel].name, tip.span, tip.text, tip.microseconds) for tip in estimate.advice],
    )


def _cores(core: int, kind: str, chip: Chip) -> tuple[int, ...]:
    """A mixed block takes the vector cores beside its cube too."""
    if kind != "mixed":
        return (core,)
    lanes = chip.cores.vector // chip.cores.cube
    first = chip.cores.cube + core * lanes
    return core, *range(first, first + lanes)


def _tiles(kernel: Kernel) -> list[PlacedTile]:
    buffers = (tile.buffer for instruction in instructions(kernel.code) for tile in instruction.tiles)
    return list(dict.fromkeys(PlacedTile(b.name, b.span, b.space, b.address, b.size) for b in buffers))


def _kept_pipes(estimate: Estimate) -> tuple[list[list[Pipe]], dict[int, int]]:
    """The pipes of some blocks, and the place of each by the identity of its traces.

    Blocks that run the same statements share their traces. Kernels take turns, each with its longest blocks first.
    """
    distinct: dict[KernelModel, dict[int, Traces]] = collections.defaultdict(dict)
    for task in estimate.recorded:
        distinct[task.model].update((id(traces), traces) for traces in task.blocks)
    queues = [
        [(model, traces) for traces in _longest_first(model, list(own.values()))] for model, own in distinct.items()
    ]
    pipes: list[list[Pipe]] = []
    places: dict[int, int] = {}
    steps = 0
    for turn, blocks in enumerate(itertools.zip_longest(*queues)):
        for model, traces in filter(None, blocks):
            if turn and steps > _STEPS_KEPT:
                return pipes, places
            places[id(traces)] = len(pipes)
            pipes.append(list(_pipes(model, traces)))
            steps += sum(map(len, traces))
    return pipes, places


def _longest_first(model: KernelModel, blocks: Sequence[Traces]) -> list[Traces]:
    return sorted(blocks, key=lambda traces: -sum(model.time(traces).phases))


def _pipes(model: KernelModel, traces: Traces) -> Iterator[Pipe]:
    for core, steps in model.steps(traces).items():
        for pipe in PIPES:
            if own := [step for step in steps if step[0].pipe == pipe]:
                size = -(-len(own) // MOST_STEPS_OF_A_PIPE)
                groups = (own[first : first + size] for first in range(0, len(own), size))
                yield Pipe(core, pipe, UNITS[pipe], [_as_one(g, model.rates.cycles_per_microsecond) for g in groups])


def _as_one(steps: Steps, cycles_per_microsecond: float) -> PipeStep:
    longest, _, _ = max(steps, key=lambda step: step[2] - step[1])
    cycles = steps[0][1], steps[-1][2], sum(end - start for _, start, end in steps)
    start, end, busy = (count / cycles_per_microsecond for count in cycles)
    return PipeStep(longest.name, longest.span, start, end, len(steps), busy)
