"""Finds what a loop carries. The head of a loop is where its entry meets the end of its body.

The body is parsed under a guess at the head, and again whenever merging its end with the entry gives another head.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pypto_core import OpDef, ProgramError, Value, current_builder

from .desugar import Loop, is_hidden, is_pinned
from .items import (
    UNBOUND,
    FrozenList,
    Guarded,
    RunTime,
    Tile,
    Unusable,
    described,
    is_constant,
    is_sequence,
    now,
    number_type,
    run_time_parts,
)
from .merging import Junction, Path
from .state import Parser, Region
from .variables import Variables

_MAX_ATTEMPTS = 64
_ENTRY, _END = 0, 1


class LoopBuilder:
    """Emits one loop."""

    def __init__(
        self, parser: Parser, node: Loop, indices: Sequence[Value] = (), *, surely_runs: bool = False, counter: str = ""
    ) -> None:
        self.node = node
        self._parser = parser
        self._indices = indices
        self._surely_runs = surely_runs
        self._entry = parser.variables
        live = (parser.liveness.after[node] - node.private.keys()) | ({counter} if counter else set())
        self._live = live
        self._rebound, self._written_to = parser.liveness.assigned(node)
        # `+=` on a list makes its other names unusable.
        may_change = {name for name in live if name in self._rebound or type(self._entry.get(name)) is FrozenList}
        may_change |= {*node.pinned, counter} & live
        flowing_in = {name for name in may_change if is_pinned(name) or parser.liveness.survives_body(node, name)}
        self._inflow = sorted(flowing_in)
        """The names whose value at the head matters."""
        self._outflow = sorted(may_change - flowing_in)
        """The names that the body always sets before it reads them, and that are needed after the loop."""
        self._older = list(self._entry.tiles(live, parser.held).values())
        self._memory_key = (node, parser.iterations)

    def emit(self, construct: OpDef[..., Any], args: dict[str, Any], body: Callable[[], None]) -> None:
        opened = now()
        guess = self._first_guess()
        head = self._junction(guess, None, guess)
        for _ in range(_MAX_ATTEMPTS):
            with self._parser.setting(variables=head.variables):
                region = self._parser.region(body, [*self._indices, *head.values], opened)
            merged = self._junction(region.variables, region, head.variables)
            if self._outline(merged) == self._outline(head):
                break
            head = merged
        else:
            raise ProgramError("the types of this loop's variables do not settle", fix="keep each name to one type")
        self._remember(head.variables)
        after = self._junction(region.variables, region, head.variables, is_exit=True)
        region.params += [value.fresh() for value in after.values[len(head.values) :]]
        initial_values = after.operands(_ENTRY)
        with region.builder:
            next_values = after.operands(_END)
        construct.emit({**args, construct.carries: tuple(initial_values)}, after.values, [region.block(next_values)])
        self._parser.variables = after.variables

    def _first_guess(self) -> Variables:
        """The entry, with something new in each name that the body's text assigns to. That is mostly right."""
        guess, entry = self._entry.copy(), self._entry
        learnt_names, learnt_changes = self._parser.loop_heads.get(self._memory_key, ({}, set()))
        for tile in entry.tiles((self._written_to - self._rebound | learnt_changes) & self._live).values():
            content = entry.peek(tile)
            if isinstance(content, Value) and content.is_tile:
                guess.contents[tile.serial] = content.fresh()
        for name in self._inflow:
            item = entry.get(name)
            if name in learnt_names and self._agree(name, item, learnt_names[name]):
                learnt = learnt_names[name]
                if isinstance(learnt, Tile):  # what it was sliced from belongs to the earlier parse
                    learnt = Tile(learnt.value, window=item.window if isinstance(item, Tile) else None)
                guess.names[name] = learnt
            elif name in self._rebound or is_pinned(name):
                guess.names[name] = self._something_like(name, item)
        return guess

    def _agree(self, name: str, item: Any, learnt: Any) -> bool:
        trial = Junction([Path(self._entry), Path(Variables())], Variables(), in_kernel=self._parser.in_kernel)
        return not isinstance(trial.merge_name(name, [item, learnt]), Unusable)

    def _something_like(self, name: str, item: Any) -> Any:
        if isinstance(item, Tile):
            content = self._entry.peek(item)
            # A tile that has other names is left to show for itself whether it is replaced.
            others = self._entry.tiles(self._live - {name}, self._parser.held)
            is_alone = item.serial not in others and isinstance(content, Value) and content.is_tile
            return Tile(content.fresh(), window=item.window) if is_alone and isinstance(content, Value) else item
        if isinstance(item, RunTime):
            return RunTime(item.value.fresh(), item.fallback) if item.value.is_scalar else item
        return RunTime(Value(kind)) if (kind := number_type(item)) else item

    def _remember(self, head: Variables) -> None:
        """An enclosing loop may parse this one again, and each level must not double the work."""
        names = {name: head.get(name) for name in self._inflow if head.get(name) is not self._entry.get(name)}
        changed = {tile.serial for tile in self._older if head.peek(tile) is not self._entry.peek(tile)}
        changes = {name for name in self._live if changed and changed & self._entry.tiles([name]).keys()}
        usable = {
            name: item for name, item in names.items() if not isinstance(item, Unusable) and not is_constant(item)
        }
        self._parser.loop_heads[self._memory_key] = usable, changes

    def _junction(self, end: Variables, region: Region | None, head: Variables, *, is_exit: bool = False) -> Junction:
        """The entry merged with an end of the body. The head so far takes part, so that types only ever widen."""
        entry = self._entry
        paths = [Path(entry), Path(end, region), Path(head, is_taken=False)]
        junction = Junction(paths, entry.copy(), in_kernel=self._parser.in_kernel)
        lost = []
        for name in self._inflow:
            first = self._at_entry(name)
            if not is_pinned(name) and end.get(name) is entry.get(name) is head.get(name):
                continue
            if isinstance(junction.merge_name(name, [first, end.get(name), head.get(name)]), Unusable):
                lost.append(name)
                junction.variables.names[name] = self._lost(name, end.get(name), head.get(name))
        junction.merge_contents(self._older)
        if is_exit:
            for name in (*lost, *self._outflow):
                self._merge_outflow(junction, name, end.get(name), is_lost=name in lost)
            self._keep_what_is_known(junction, end, region)
        junction.relate(self._older, [_END] if is_exit and self._surely_runs else None)
        return junction

    def _at_entry(self, name: str) -> Any:
        """A body may read a global before it assigns to that name."""
        item = self._entry.get(name)
        return self._parser.outer_names.get(name, UNBOUND) if item is UNBOUND else item

    def _lost(self, name: str, end: Any, head: Any) -> Unusable:
        start = self._entry.get(name)
        for item in (head, start, end):
            if isinstance(item, Unusable):
                return item
        title = "this value" if is_hidden(name) else f"`{name}`"
        cause = f"{title} becomes {described(end)} in a loop, which cannot carry that"
        if start is not UNBOUND:
            cause = f"{title} enters this loop as {described(start)} and is {described(end)} at its end"
        fix = "keep its shape and dtype, or use another name in the loop"
        return Unusable(ProgramError(cause, current_builder().span, fix=fix), blames_reader=False)

    def _merge_outflow(self, junction: Junction, name: str, end: Any, is_lost: bool) -> None:
        start = self._entry.get(name)
        if end is start or (is_lost and isinstance(end, Unusable)):
            return
        if self._surely_runs:
            junction.merge_name(name, [UNBOUND, end, UNBOUND], is_surely_bound=True)
        elif is_lost or isinstance(junction.merge_name(name, [start, end, UNBOUND]), Unusable):
            # The name is only being reused, which is well as long as the loop runs.
            before = start.error.cause if isinstance(start, Unusable) else f"it is still {described(start)}"
            complaint = f"the loop that sets `{name}` did not run, and {before}"
            junction.merge_name(name, [Guarded(UNBOUND, True, complaint), end, UNBOUND])

    def _keep_what_is_known(self, junction: Junction, end: Variables, region: Region | None) -> None:
        """After a loop that surely runs, a name holds what the body leaves in it."""
        assert region is not None
        for name in (*self._inflow, *self._outflow) if self._surely_runs else ():
            item = end.get(name)
            if item is not UNBOUND and not is_pinned(name) and not region.made(item):
                junction.variables.names[name] = item

    def _outline(self, junction: Junction) -> Hashable:
        """All that a parse of the body could tell of a head."""
        variables = junction.variables
        places = {value: n for n, value in enumerate(junction.values)}
        in_reach = variables.tiles(self._inflow, tuple(self._older))
        older = {tile.serial for tile in self._older}

        def known_as(serial: int) -> Hashable:
            return serial if serial in older else ("carry", places.get(in_reach[serial].value))

        def content(item: RunTime) -> Hashable:
            found = variables.peek(item)
            return None if isinstance(found, Unusable) else places.get(found, found)

        def outline(item: Any) -> Hashable:
            if isinstance(item, Tile):
                lookalikes = frozenset(known_as(serial) for serial in item.lookalikes if serial in in_reach)
                window = item.window and (item.window.whole.serial, item.window.offsets is None)
                return known_as(item.serial), content(item), lookalikes, window, item.may_be_tensor
            if isinstance(item, RunTime):
                return content(item), item.fallback is None
            if isinstance(item, Guarded):
                return Guarded, outline(item.item), outline(item.is_missing)
            if is_sequence(item) and next(run_time_parts(item), None) is not None:
                return tuple(map(outline, item))
            return isinstance(item, Unusable)

        types = tuple(value.type for value in junction.values)
        return types, tuple(outline(variables.get(name)) for name in self._inflow), tuple(map(outline, self._older))
