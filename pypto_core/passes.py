"""Passes, the IR properties that they establish, and the planning of a pipeline from those."""

from __future__ import annotations

import contextlib
import enum
import graphlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs

from .diff import text_diff
from .errors import ConfigError, Error, PluginError
from .nodes import Program
from .options import Option
from .verifier import verify

if TYPE_CHECKING:
    from .backend import Target
    from .plugins import Registry


class Stage(enum.IntEnum):
    """Where in the pipeline a pass belongs. Every pass of one stage runs before those of the next."""

    NORMALIZE = 0
    OUTLINE = 1
    TILE = 2
    OPTIMIZE = 3
    TARGET = 4


@attrs.frozen
class Property:
    """A fact about a program. `verify` raises an `Error` where it does not hold."""

    name: str
    verify: Callable[[Program, Target], None]


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    """`("name")` is a string, whose letters would each be taken for a name."""
    return (given,) if isinstance(given, str) else tuple(given)


def _options(given: Iterable[Option[Any]]) -> tuple[Option[Any], ...]:
    """With `tuple` itself as the converter, attrs has its signature parsed from text, at every start."""
    return tuple(given)


@attrs.frozen
class Pass:
    """A function from program to program: `run(program, target)`, with one more keyword for each of its `options`.

    `before` and `after` matter only if what they name runs. They name passes, or properties, which stand for
    whichever passes provide them.
    """

    name: str
    run: Callable[..., Program] = attrs.field(hash=False)
    stage: Stage = attrs.field(converter=Stage)
    summary: str = ""
    requires: tuple[str, ...] = attrs.field(default=(), converter=_names)
    provides: tuple[str, ...] = attrs.field(default=(), converter=_names)
    invalidates: tuple[str, ...] = attrs.field(default=(), converter=_names)
    before: tuple[str, ...] = attrs.field(default=(), converter=_names)
    after: tuple[str, ...] = attrs.field(default=(), converter=_names)
    options: tuple[Option[Any], ...] = attrs.field(default=(), converter=_options, kw_only=True)
    needs_disjoint_arguments: bool = attrs.field(default=False, kw_only=True)
    """Whether it takes for granted that no tensor argument that is written overlaps another. A call in which one
    does runs a build without this pass."""
    chosen: tuple[tuple[str, Any], ...] = attrs.field(default=(), kw_only=True)
    """The options that `with_options` has set, by name."""

    def with_options(self, /, **given: Any) -> Pass:
        """The same pass with some options set, from values or from text. A wrong one is a `ConfigError`."""
        declared = {option.name: option for option in self.options}
        if unknown := given.keys() - declared.keys():
            fix = f"use one of: {', '.join(declared)}" if declared else "it takes none"
            raise ConfigError(f"the pass {self.name} has no option {min(unknown)!r}", fix=fix)
        values = {name: declared[name].read(value, f"{name} of the pass {self.name}") for name, value in given.items()}
        return attrs.evolve(self, chosen=tuple(sorted((dict(self.chosen) | values).items())))

    def __call__(self, program: Program, target: Target) -> Program:
        """Run it with its options, and verify nothing."""
        defaults = {option.name: option.default for option in self.options}
        return self.run(program, target, **defaults | dict(self.chosen))


def title(registry: Registry, step: Pass) -> str:
    """A pass as an error names it: with where it came from."""
    origin = registry.passes.origin(step.name) if registry.has_pass(step) else "handed over as an object"
    return f"{step.name} ({origin})"


def _requested(registry: Registry, requested: Iterable[str | Pass]) -> dict[str, Pass]:
    """`before` and `after` go by names, so one name is one pass."""
    steps: dict[str, Pass] = {}
    for item in requested:
        step = item if isinstance(item, Pass) else registry.passes[item]
        if step.name in registry.passes and not registry.has_pass(step):
            cause = f"this pass takes the name {step.name!r}, which {registry.passes.origin(step.name)} already has"
            raise ConfigError(cause, fix="give it a name of its own")
        if steps.setdefault(step.name, step) != step:
            cause = f"two different passes, or one with different options, are asked for as {step.name!r}"
            raise ConfigError(cause, fix="give one another name, with attrs.evolve(the_pass, name=...)")
    return steps


def plan(registry: Registry, wanted: Iterable[str], requested: Iterable[str | Pass] = ()) -> list[Pass]:
    """The passes that make the `wanted` properties hold, with the `requested` passes in their places."""
    wanted = sorted(wanted)
    chosen: dict[str, Pass] = {}
    pending = [*_requested(registry, requested).values(), *(_provider(registry, name) for name in wanted)]
    while pending:
        step = pending.pop(0)
        if step.name not in chosen:
            chosen[step.name] = step
            pending += [_provider(registry, name, step) for name in step.requires]

    pipeline: list[Pass] = []
    holding: set[str] = set()

    def append(step: Pass) -> None:
        restore(step.requires)
        pipeline.append(step)
        holding.difference_update(step.invalidates)
        holding.update(step.provides)

    def restore(properties: Iterable[str]) -> None:
        for _ in range(len(chosen) + 1):
            missing = [name for name in properties if name not in holding]
            if not missing:
                return
            append(chosen[_provider(registry, missing[0]).name])
        raise _endless(registry, pipeline[-len(chosen) :])

    for step in _in_order(registry, chosen):
        append(step)
    restore(wanted)
    return pipeline


def _endless(registry: Registry, steps: Iterable[Pass]) -> PluginError:
    names = dict.fromkeys(title(registry, step) for step in steps if step.invalidates)
    return PluginError(f"{' and '.join(names)} keep undoing each other", fix="let one of them invalidate less")


def _provider(registry: Registry, name: str, asker: Pass | None = None) -> Pass:
    """Only a property's own plugin provides it unasked, so installing another pass changes no pipeline."""
    if name in registry.properties:
        owner = registry.properties.origin(name)
        for step in registry.passes.values():
            if name in step.provides and registry.passes.origin(step.name) is owner:
                return step
    who = title(registry, asker) if asker else "the backend or the runtime"
    raise PluginError(f"{who} needs the IR property `{name}`, which no installed pass provides")


def _precedes(first: Pass, second: Pass) -> bool:
    def names(wanted: Iterable[str], step: Pass) -> bool:
        return not {step.name, *step.provides}.isdisjoint(wanted)

    return first.stage < second.stage or names(first.before, second) or names(second.after, first)


def _in_order(registry: Registry, chosen: dict[str, Pass]) -> list[Pass]:
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for step in chosen.values():
        providers = [_provider(registry, name).name for name in step.requires]
        sorter.add(step.name, *providers, *(other.name for other in chosen.values() if _precedes(other, step)))
    try:
        sorter.prepare()
    except graphlib.CycleError as cycle:
        names = " before ".join(title(registry, chosen[name]) for name in cycle.args[1])
        raise PluginError(f"no order of passes can have {names}", fix="change a stage, before or after") from None
    order: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        ready += sorter.get_ready()
        order.append(min(ready, key=list(chosen).index))
        ready.remove(order[-1])
        sorter.done(order[-1])
    return [chosen[name] for name in order]


def run_pipeline(
    registry: Registry,
    pipeline: Iterable[Pass],
    program: Program,
    target: Target,
    after_each: Callable[[Pass, Program], None] | None = None,
    *,
    verifies: bool = True,
) -> Program:
    """Run the passes, and verify after each what it claims to provide. Only a result that never runs may go without."""
    for step in pipeline:
        culprit = f"pass {title(registry, step)}"
        is_ours = registry.has_pass(step) and registry.passes.origin(step.name).is_ours
        try:
            result = step(program, target)
        except Error as error:
            if not is_ours:  # the fault may be the pass's, not the program's
                error.related += ((None, f"  raised by {culprit}"),)
            raise
        except Warning:  # the user has asked for warnings as errors
            raise
        except Exception as failure:
            raise PluginError(f"{culprit} failed: {failure!r}", fix="report it to that pass's authors") from failure
        if not isinstance(result, Program):
            raise PluginError(f"{culprit} returned {type(result).__name__}", fix="return the new program")
        try:
            if verifies and result is not program:
                verify(result)
            for name in step.provides if verifies else ():
                registry.properties[name].verify(result, target)
        except Error as broken:
            notes = []
            with contextlib.suppress(Exception):  # broken IR may not print
                notes.append((None, text_diff(program, result, f"before {step.name}", f"after {step.name}")))
            raise PluginError(f"{culprit} broke the IR: {broken.cause}", broken.span, related=notes) from broken
        program = result
        if after_each:
            after_each(step, program)
    return program
