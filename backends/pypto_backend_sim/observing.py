"""Shows the ops and tasks of one run to plugins' observations."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pypto.ops import control
from pypto_core import Observation, Op, Primitive, Report, Site, Task, Watcher, values_in

from .checker.taint import Tainted
from .translate import Semantics


class Observing(dict[Op, list[Watcher]]):
    """The observations of one run, and their watchers by op."""

    def __init__(self, observations: Sequence[Observation]) -> None:
        self._observations = observations
        self._task_numbers = itertools.count()

    def __missing__(self, op: Op) -> list[Watcher]:
        watchers = self[op] = [watcher for one in self._observations if (watcher := one.watcher(op))]
        return watchers

    def run_task(self, run: Callable[[Task, Observing, Site], None], kernel: str, task: Task) -> None:
        site = Site(next(self._task_numbers), kernel)
        for observation in self._observations:
            observation.task_starts(site, task)
        run(task, self, site)
        for observation in self._observations:
            observation.task_ends(site, task)

    def findings(self) -> Iterator[Any]:
        for observation in self._observations:
            yield from observation.findings()

    def finish(self, report: Report) -> Report:
        for observation in self._observations:
            report = observation.finish(report)
        return report


def _data(item: Any) -> Any:
    return item.data if type(item) is Tainted else item


class ObservedSemantics:
    """Other semantics, whose primitives are also shown to the watchers of their context."""

    def __init__(self, semantics: Semantics) -> None:
        self._semantics = semantics

    def watches(self, op: Op) -> bool:
        return self._semantics.watches(op)

    def meaning(self, op: Op) -> Callable[..., Any]:
        meaning = self._semantics.meaning(op)
        if not isinstance(op.definition, Primitive) or op.definition is control.join:
            return meaning
        with_tiles = {n: arg for n, arg in enumerate(op.args.values()) if any(v.is_tile for v in values_in(arg))}
        tiles = [n for n, arg in with_tiles.items() if type(arg) is not tuple]
        tuples = [n for n, arg in with_tiles.items() if type(arg) is tuple]
        has_several_results = len(op.results) > 1

        def observed(context: Any, *args: Any) -> Any:
            result = meaning(context, *args)
            if watchers := context.observing[op]:
                shown, made = [*args], result
                for n in tiles:  # the checker's record of garbage is no part of a tile
                    if type(args[n]) is Tainted:
                        shown[n] = args[n].data
                for n in tuples:
                    if Tainted in map(type, args[n]):
                        shown[n] = tuple(map(_data, args[n]))
                if type(result) is Tainted:
                    made = result.data
                elif has_several_results:
                    made = tuple(map(_data, result))
                for watcher in watchers:
                    watcher(context.site, shown, made)
            return result

        return observed
