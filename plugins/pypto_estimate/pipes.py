"""The time of one block. Each pipe of a core works through its instructions in order, and flags make one wait."""

from __future__ import annotations

import collections
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple

import attrs

from pypto.ops.chips import Rates
from pypto_core import Span
from pypto_machine import code as m
from pypto_machine.code import PIPES, GlobalRef, Instruction, Statement
from pypto_machine.isa.costs import Price
from pypto_machine.scalars import Calc, Expr, Var

from .tracing import Event, Trace, Tracer, sizes_of

UNITS = {"S": "scalar", "V": "vector", "M": "cube", "MTE1": "cube", "MTE2": "loads", "MTE3": "stores", "FIX": "stores"}
"""What users call each pipe's work."""


def _totals() -> dict[Any, float]:
    return collections.defaultdict(float)


@attrs.define
class BlockTime:
    """All in cycles. A barrier among the task's blocks ends a phase."""

    phases: list[float] = attrs.field(factory=lambda: [0.0])
    busy: dict[tuple[str, str], float] = attrs.field(factory=_totals)
    """By core and pipe."""
    moved: collections.Counter[int] = attrs.field(factory=collections.Counter)
    """The bytes that go to or from each of the task's tensors."""
    latency: dict[tuple[str, str], float] = attrs.field(factory=_totals)
    """By core and pipe: how long its results are under way, after it has gone on to the next."""
    looped_loads: dict[Span | None, float] = attrs.field(factory=_totals)
    """By line: the loads in loops."""
    unstaged_loads: dict[Span | None, float] = attrs.field(factory=_totals)
    """Those of them whose loops have one set of buffers."""
    waste: dict[Span | None, float] = attrs.field(factory=_totals)
    """What short rows cost, by line."""


def _operations(expr: Expr) -> int:
    return 1 + sum(map(_operations, expr.args)) if isinstance(expr, Calc) else 0


def _unstaged(tracer: Tracer) -> set[int]:
    """The sites that work on one buffer in every turn of a loop. A pipelined loop repeats each line for each stage."""
    copies: dict[tuple[int, Span | None, str], list[int]] = collections.defaultdict(list)
    for site, (statement, loop) in enumerate(zip(tracer.sites, tracer.loops, strict=True)):
        if loop and isinstance(statement, Instruction):
            copies[id(loop), statement.span, statement.pipe].append(site)
    return {sites[0] for sites in copies.values() if len(sites) == 1}


class Prices:
    """Of the events of one core's code."""

    def __init__(self, tracer: Tracer, rates: Rates) -> None:
        self.tracer, self.rates = tracer, rates
        self._known: dict[Event, tuple[Statement, str, float, Price]] = {}
        self.unstaged = _unstaged(tracer)

    def of(self, event: Event) -> tuple[Statement, str, float, Price]:
        """Its statement, its pipe, the scalar unit's cycles for issuing it, and its price."""
        if (known := self._known.get(event)) is None:
            site, *given = (event,) if isinstance(event, int) else event
            statement, values = self.tracer.sites[site], iter(given)
            if isinstance(statement, Instruction):
                sizes = [next(values) if isinstance(size, Var | Calc) else size for size in sizes_of(statement)]
                price = statement.opcode.cost.price(statement, self.rates, *sizes)
                known = statement, statement.pipe, 1 if statement.pipe == "S" else self.rates.issue_cycles, price
            else:
                known = statement, "", _operations(statement.value) if isinstance(statement, m.Assign) else 1, Price(0)
            self._known[event] = known
        return known


_Signals = collections.defaultdict[tuple[str, str, object], collections.deque[float]]
"""When each signal was raised that nobody has taken yet: by its sender, the core that it is for, and its kind."""


class _Port(NamedTuple):
    """One core's end of the signals of its block."""

    core: str
    others: Sequence[str]
    signals: _Signals

    @property
    def partners(self) -> list[str]:
        """The vector lanes exchange tiles only with the cube."""
        return [other for other in self.others if "cube" in (other, self.core)]

    def send(self, kind: object, cores: Sequence[str], time: float) -> None:
        for other in cores:
            self.signals[self.core, other, kind].append(time)

    def take(self, kind: object, cores: Sequence[str]) -> Generator[None, None, float]:
        """Pauses until each of these cores has sent one. Gives the time of the last."""
        queues = [self.signals[other, self.core, kind] for other in cores]
        while not all(queues):
            yield
        return max((queue.popleft() for queue in queues), default=0)


Steps = list[tuple[Instruction, float, float]]
"""The instructions that one core has run, each with the cycles at which it took its pipe and left it."""


def _run(
    trace: Trace, prices: Prices, port: _Port, phases: list[float], waste: float, steps: Steps | None
) -> Iterator[None]:
    """One core. It pauses where it needs a signal that the other has not got to."""
    free = dict.fromkeys(PIPES, 0.0)
    done = dict(free)
    flags: dict[tuple[str, str, int], float] = {}
    now, phase, price_of = 0.0, 0, prices.of
    for event in trace:
        statement, pipe, issue, price = price_of(event)
        now += issue
        if pipe == "S":
            now += price.cycles
        elif pipe:
            free[pipe] = max(free[pipe], now) + price.cycles - price.waste * (1 - waste)
            done[pipe] = max(done[pipe], free[pipe] + price.latency)
        elif type(statement) is m.Flag:
            key = statement.source, statement.target, statement.event
            if statement.action == "set":
                flags[key] = max(done[statement.source], free[statement.source], now)
            elif statement.target == "S":
                now = max(now, flags.get(key, 0))
            else:
                free[statement.target] = max(free[statement.target], flags.get(key, 0))
        elif type(statement) is m.PipeBarrier:
            if statement.pipe == "ALL":
                now = max(now, *done.values())
            else:
                free[statement.pipe] = max(free[statement.pipe], done[statement.pipe])
        elif type(statement) is m.Signal:
            kind = statement.sender, statement.about
            if statement.pipe:
                port.send(kind, port.partners, max(now, done.get(statement.pipe, 0), free.get(statement.pipe, 0)))
            else:
                now = max(now, (yield from port.take(kind, port.partners)) + prices.rates.signal_cycles)
        elif type(statement) is m.BlockBarrier:
            now = max(now, *done.values())
            port.send("barrier", port.others, now)
            now = _end_phase(phases, phase, max(now, (yield from port.take("barrier", port.others))))
            phase += 1
        if steps is not None and type(statement) is Instruction:
            end = now if pipe == "S" else free[pipe]
            steps.append((statement, end - price.cycles, end))
    _end_phase(phases, phase, max(now, *done.values()))


def _end_phase(ends: list[float], phase: int, time: float) -> float:
    ends += [0.0] * (phase + 1 - len(ends))
    ends[phase] = max(ends[phase], time)
    return time


def block_time(
    cores: Sequence[tuple[str, Trace, Prices]], *, waste: float = 1, steps: dict[str, Steps] | None = None
) -> BlockTime:
    """With `waste` 0, every row is as cheap as a long one. `steps` is filled in, for the cores that it names."""
    result, ends = BlockTime(), [0.0]
    signals: _Signals = collections.defaultdict(collections.deque)
    ports = {core: _Port(core, [other for other, *_ in cores if other != core], signals) for core, *_ in cores}
    running = [_run(trace, prices, ports[core], ends, waste, (steps or {}).get(core)) for core, trace, prices in cores]
    # Each turn takes at least one signal. If values that we do not know have made the traces disagree, the turns end.
    for _ in range(1 + sum(len(trace) for _, trace, _ in cores)):
        running = [core for core in running if next(core, core) is None]
        if not running:
            break
    result.phases = [max(0.0, end - start) for start, end in zip([0.0, *ends], ends, strict=False)]
    for core, trace, prices in cores:
        _add_totals(result, core, trace, prices)
    return result


def _add_totals(result: BlockTime, core: str, trace: Trace, prices: Prices) -> None:
    for event, count in collections.Counter(trace).items():
        statement, pipe, issue, price = prices.of(event)
        result.busy[core, "S"] += count * issue
        if not isinstance(statement, Instruction):
            continue
        result.busy[core, pipe] += count * price.cycles
        result.latency[core, pipe] += count * price.latency
        if pipe == "MTE2" and count > 1:
            result.looped_loads[statement.span] += count * price.cycles
            if (event if isinstance(event, int) else event[0]) in prices.unstaged:
                result.unstaged_loads[statement.span] += count * price.cycles
        if price.moved:
            place = next(item for item in (statement.target, *statement.sources) if isinstance(item, GlobalRef))
            result.moved[place.tensor] += count * price.moved
            result.waste[statement.span] += count * price.waste
