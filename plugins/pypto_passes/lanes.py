"""LowerLanes: both vector lanes of a `split_aiv` region run on the one strand of their block.

A region that stands alone becomes a loop over the lanes. Where the lanes meet, or keep values of their own from one
region to the next, they go in lockstep instead: each op is emitted for both, within loops and branches that they share.
Before that, `halving` rewrites each region that the chip halves.
"""

from __future__ import annotations

import collections
from collections.abc import Sequence

import attrs

from pypto.findings import CHECK
from pypto.ops import control, marks, scalars
from pypto.ops.chips import CHIPS
from pypto.ops.distributed import signals
from pypto.ops.enums import SplitMode
from pypto.ops.function_attributes import LANE_DEPENDENT_GATHERS
from pypto.ops.kinds import Index
from pypto.ops.placeholders import placeholder
from pypto.ops.standard import hints, lanes, pipes, system
from pypto_core import (
    Block,
    Builder,
    Function,
    Op,
    Operand,
    Program,
    ProgramError,
    Rewriter,
    Target,
    Value,
    current_builder,
    values_in,
    warn,
)

from . import halving
from .groups import runs_on_both_lanes
from .queries import deep, forbid

_COUNTS = {system.available_cluster_count: "cube", system.available_aiv_count: "vector"}
_CROSSINGS = (lanes.aiv_shard, lanes.aic_gather)
_ASK_THE_LANE = (lanes.aiv_shard, system.get_subblock_idx)
_MEETINGS = (lanes.aic_gather, system.syncall, pipes.sync_set, pipes.sync_wait)
_WAITS = (signals.wait, signals.defer_wait)
"""A peer may need both lanes' notifies before it answers, so neither lane may wait while the other has not begun."""
_LOWERED = (control.split_aiv, system.get_subblock_idx, *_CROSSINGS, *_COUNTS)


def _has(op: Op, definitions: Sequence[object]) -> bool:
    return any(inner.definition in definitions for inner in deep(op))


def _uses_memory(op: Op) -> bool:
    return bool(op.effects.reads or op.effects.writes) or op.definition is hints.cacheinvalid


def _steering(op: Op) -> list[Value]:
    """The values that decide how often, and which of, an op's regions run."""
    exits = [inner for region in op.regions for inner in region.ops if inner.definition.ends_loop]
    return [*values_in(tuple(op.steering.values())), *(value for test in exits for value in test.operands)]


def _varying(body: Block, *, whole_shards: bool = True) -> set[Value]:
    """The values that may differ between the lanes. `whole_shards` counts those of mode NONE, which are only copies."""
    varying: set[Value] = set()
    dependents: dict[Value, list[Value]] = collections.defaultdict(list)
    for op in body.walk():
        is_whole_shard = op.definition is lanes.aiv_shard and not op["split"]
        if op.definition in _ASK_THE_LANE and (whole_shards or not is_whole_shard):
            varying.update(op.results)
        elif op.definition is control.split_aiv:
            varying.update(op.index_params)
        if op.definition is lanes.aic_gather:
            continue
        defined = [*op.results, *(param for region in op.regions for param in region.params)]
        for value in _steering(op):
            dependents[value] += defined
        feeds = op.feeds
        if not op.definition.forwards_yields:
            for region in op.regions:
                feeds.update({result: (item,) for result, item in zip(op.results, region.results, strict=False)})
        for value, sources in feeds.items():
            for source in values_in(sources):
                dependents[source].append(value)
    pending = list(varying)
    while pending:
        reached = set(dependents.pop(pending.pop(), ())) - varying
        varying |= reached
        pending += reached
    return varying


class _Lane(Rewriter):
    """Copies ops as one lane runs them."""

    def __init__(self, target: Target, lane: Index) -> None:
        super().__init__()
        self._target, self.lane = target, lane

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is system.get_subblock_idx:
            return [self.lane]
        if op.definition in _COUNTS:
            return [getattr(CHIPS[self._target.chip].cores, _COUNTS[op.definition])]
        if op.definition is lanes.aiv_shard:
            return [lanes.lane_part(op["x"], self.lane, op["split"])]
        if op.definition is control.split_aiv:
            raise ProgramError("pl.split_aiv regions cannot nest", fix="put them one after the other")
        return self.keep(op)

    def copy(self, op: Op) -> None:
        self.splice(Block(ops=(op,)))

    def copy_as_its_own(self, op: Op) -> None:
        """For an op that both lanes run in lockstep. The checker is told whose accesses these are."""
        if self._target[CHECK] and any(map(_uses_memory, deep(op))):
            marks.mark_lane(self.lane)
            self.copy(op)
            marks.mark_lane(None)
        else:
            self.copy(op)


class _Lockstep:
    """Emits each op once for both lanes where they agree, and once for each where they may not."""

    def __init__(self, function: Function, target: Target) -> None:
        self._lanes = [_Lane(target, 0), _Lane(target, 1)]
        self._varying = _varying(function.body)

    def function(self, function: Function) -> Function:
        params = [param.fresh() for param in function.params]
        self._bind(function.params, [params, params])
        with Builder(function.span, isolated=True) as body:
            self._ops(function.body, False)
        return function.with_body(body.block(params, self._lanes[0].substitute(function.body.results)))

    def _bind(self, old: Sequence[Value], new: Sequence[Sequence[Operand]]) -> None:
        for lane, values in zip(self._lanes, new, strict=True):
            lane.replacements.update(zip(old, values, strict=True))

    def _share(self, values: Sequence[Value]) -> None:
        self._lanes[1].replacements.update({value: self._lanes[0].substitute(value) for value in values})

    def _ops(self, block: Block, in_region: bool) -> None:
        for op in block.ops:
            current_builder().span = op.span
            if op.definition is control.split_aiv and not in_region:
                self._region(op)
            elif op.definition in _CROSSINGS and not in_region:
                raise ProgramError(f"pl.{op.name} stands in no pl.split_aiv region", op.span, fix="move it into one")
            elif op.definition is lanes.aic_gather:
                first, second = (lane.substitute(op["x"]) for lane in self._lanes)
                whole = lanes.joined_lanes(first, second, op["split"])
                self._bind(op.results, [[whole], [whole]])
            elif (op.regions and _has(op, _MEETINGS if in_region else (control.split_aiv, *_CROSSINGS))) or (
                op.regions and in_region and _has(op, _WAITS) and self._varying.isdisjoint(_steering(op))
            ):
                self._shared_construct(op, in_region)
            elif op.definition not in _MEETINGS and op.definition is not control.cond and in_region:
                for lane in self._lanes:
                    lane.copy_as_its_own(op)
            elif op.regions and self._varying.intersection([*op.results, *Block(ops=(op,)).captures()]):
                self._outside(op)
            elif op.definition in (*_MEETINGS, control.cond):
                self._agree(op)
                self._lanes[0].copy(op)
            elif self._varying.intersection([*op.operands, *op.results]):
                self._outside(op)
            else:
                self._lanes[0].copy(op)
                self._share(op.results)

    def _outside(self, op: Op) -> None:
        """An op outside all regions that uses what the lanes left behind."""
        if op.regions:
            self._shared_construct(op, False)
            return
        if any(value.is_tile for value in op.results):
            raise ProgramError(
                "this stands outside pl.split_aiv, and uses a value of which each lane has its own",
                op.span,
                fix="move it into a region, or hand the value to the cube with pl.aic_gather",
            )
        for lane in self._lanes:
            lane.copy(op)

    def _agree(self, op: Op) -> None:
        steering = [arg for arg in op.steering.values() if isinstance(arg, Value)]
        for value in (value for value in steering if value in self._varying and value.is_scalar):
            same = scalars.apply("eq", *(lane.substitute(value) for lane in self._lanes))
            cause, fix = "the two vector lanes part ways here, before they meet", "let both take the same path"
            if same is False:
                raise ProgramError(cause, op.span, fix=fix)
            scalars.ensure(same, cause, fix)

    def _shared_construct(self, op: Op, in_region: bool) -> None:
        """One loop or branch for both lanes. What differs between them is carried twice."""
        self._agree(op)
        twice = [n for n, result in enumerate(op.results) if result in self._varying]

        def defined(old: Sequence[Value]) -> list[Value]:
            first = [value.fresh() for value in old]
            second = [value.fresh() if n in twice else value for n, value in enumerate(first)]
            self._bind(old, [first, second])
            return first + [second[n] for n in twice if old]

        def passed(old: Sequence[Operand]) -> tuple[Operand, ...]:
            first, second = (lane.substitute(tuple(old)) for lane in self._lanes)
            return (*first, *(second[n] for n in twice))

        args = {name: self._lanes[0].substitute(arg) for name, arg in op.steering.items()}
        if op.is_loop:
            args[op.definition.carries] = passed(op.initial_values)
        regions = []
        for region in op.regions:
            indices = region.params[: len(region.params) - len(op.carries)]
            shared = [param.fresh() for param in indices]
            self._bind(indices, [shared, shared])
            params = [*shared, *defined([carry.param for carry in op.carries])]
            with Builder() as body:
                self._ops(region, in_region)
            regions.append(body.block(params, passed(region.results)))
        current_builder().span = op.span
        op.definition.emit(args, defined(op.results), regions)

    def _region(self, op: Op) -> None:
        (region,) = op.regions
        inherits = self._varying.intersection(region.captures())
        if op["mode"] is not SplitMode.NONE and not inherits and not _has(op, _CROSSINGS):
            # What is left cannot be halved. Once on whole tiles, it computes what the two halves are meant to.
            if not halving.asks_for_the_lane(region):
                self._bind(op.results, [self._lanes[0].splice(region, [0])] * 2)
                return
            warn("an op keeps the tiles of this region from being halved, so both lanes run all of it", op.span)
        if inherits or _has(op, (*_MEETINGS, *_WAITS)) or self._varying.intersection(op.results):
            self._bind(region.params, [[0], [1]])
            self._ops(region, True)
            self._bind(op.results, [lane.substitute(region.results) for lane in self._lanes])
        else:
            self._bind(op.results, [self._loop(op)] * 2)

    def _loop(self, op: Op) -> Sequence[Operand]:
        copier, lane = self._lanes[0], Value(control.INDEX, "lane")
        inits = tuple(placeholder(result.type) for result in op.results)
        copier.lane = lane
        with Builder() as body:
            yielded = copier.splice(op.regions[0], [lane])
        copier.lane = 0
        region = body.block([lane, *(result.fresh() for result in op.results)], yielded)
        args = {"start": 0, "stop": 2, "step": 1, "init_values": inits, "kind": "lanes"}
        return control.for_.emit(args, [result.fresh() for result in op.results], [region]).results


class _Halving(Rewriter):
    """Puts a region of mode NONE in the place of each that the chip halves."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self._varying = _varying(function.body)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.definition is not control.split_aiv or op["mode"] is SplitMode.NONE or _has(op, _CROSSINGS):
            return self.keep(op)
        inherited = self._varying.intersection(op.regions[0].captures())
        if any(value.is_tile for value in inherited):  # each lane has its own part already
            return self.keep(op)
        region = self.block(op.regions[0])
        halved = halving.halved(region, op["mode"], lanes_agree=not inherited and not halving.asks_for_the_lane(region))
        return self.keep(op.with_args(mode=SplitMode.NONE), [halved]) if halved else self.keep(op, [region])


def _as_one_region(kernel: Function) -> Function:
    with Builder(kernel.span, isolated=True) as body:
        control.split_aiv.emit({"mode": SplitMode.NONE}, [], [Block((Value(control.INDEX),), kernel.body.ops)])
    return kernel.with_body(body.block(kernel.params))


def _marked_for_the_checker(kernel: Function) -> Function:
    gathers = [op for op in kernel.body.walk() if op.definition is lanes.aic_gather and not op["split"]]
    varying = _varying(kernel.body, whole_shards=False) if gathers else set()
    spans = tuple(tuple(op.span) for op in gathers if op.span and op["x"] in varying)
    return attrs.evolve(kernel, attributes={**kernel.attributes, LANE_DEPENDENT_GATHERS: spans}) if spans else kernel


def run(program: Program, target: Target) -> Program:
    def lowered(function: Function) -> Function:
        used = {op.definition for op in function.body.walk()}
        if used.intersection((control.split_aiv, *_CROSSINGS)):
            function = _Halving(function).function(function)
            function = _marked_for_the_checker(function) if target[CHECK] else function
            return _Lockstep(function, target).function(function)
        if system.get_subblock_idx in used and runs_on_both_lanes(function, target):
            return lowered(_as_one_region(function))
        return _Lane(target, 0).function(function) if used.intersection(_LOWERED) else function

    return program.with_functions(list(map(lowered, program.functions.values())))


def verify(program: Program, target: Target) -> None:
    forbid(program, lambda op: op.definition in _LOWERED, "is not lowered")
