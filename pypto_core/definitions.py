"""One definition per op: a typed Python function gives its signature, doc, type rule, effects and meaning."""

from __future__ import annotations

import enum
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

from .arguments import Kind, describe, kind_of
from .builder import Builder, current_builder
from .effects import summarize
from .errors import OperandError
from .forking import cached_property
from .liveness import Liveness
from .nodes import Block, Effects, Op, Program, Value, values_in
from .types import DYNAMIC, can_stand_for

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

VALID_BOXES = "valid_boxes"
"""One more argument of a composite that a backend takes whole: the valid box of each tile that it takes, in order.
It is absent where all of them are valid throughout."""


class OpDef(Generic[P, R]):
    """What all ops share. The text form of an op is `pl.<name>(...)`; "op." starts the names that `pl` lacks."""

    carries = ""
    """For a loop: the parameter that holds the initial values of its carries."""
    runs_once = False
    """Whether exactly one of its regions runs, once, and its results are what that region yields."""
    ends_loop = False
    """Whether it may leave the loop that it stands in, whose results are then the carries as they were on entry."""
    strict = False
    """Whether its signature declares all its arguments, so that `verify` holds every use to it, not only a user's."""
    program_rule: Callable[[Op, Program], None] | None = None

    def __init__(self, function: Callable[P, R], name: str = "") -> None:
        self.function: Callable[..., R] = function
        self.name: str = name or f"op.{function.__name__.rstrip('_')}"
        self.__doc__ = function.__doc__
        self._only_if_given: tuple[str, ...] = getattr(function, "only_if_given", ())

    def __repr__(self) -> str:
        return f"pl.{self.name}"

    @property
    def forwards_yields(self) -> bool:
        """Whether each result is just what its regions yield for it, so that an unused one can be dropped."""
        return bool(self.carries) or self.runs_once

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Every parameter in order; a required one maps to `inspect.Parameter.empty`."""
        return {name: parameter.default for name, parameter in self.signature.parameters.items()}

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        annotations = typing.get_type_hints(self.function, include_extras=True)
        return {name: kind_of(annotations[name]) for name in self.defaults}

    @cached_property
    def _positional_count(self) -> int:
        return sum(
            parameter.kind is parameter.POSITIONAL_OR_KEYWORD for parameter in self.signature.parameters.values()
        )

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Name the arguments of a call from our own code, which is trusted. See `check` for a user's."""
        bound = self.defaults.copy()
        bound.update(zip(self.defaults, args, strict=False), **keywords)
        return self._trimmed(bound)

    def _trimmed(self, args: dict[str, Any]) -> dict[str, Any]:
        for name in self._only_if_given:
            if args[name] is self.defaults[name]:
                del args[name]
        return args

    def check(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Name and check the arguments of a call that a user wrote."""
        bound = self.bind(args, keywords)
        is_plain = len(args) <= self._positional_count and len(bound) == len(self.defaults)
        is_named_twice = keywords and any(name in keywords for name, _ in zip(self.defaults, args, strict=False))
        if not is_plain or is_named_twice or any(arg is inspect.Parameter.empty for arg in bound.values()):
            try:  # Python words the complaint
                self.signature.bind(*args, **keywords)
            except TypeError as problem:
                fix = f"write {self!r}({', '.join(self.defaults)})"
                raise OperandError(f"{self!r}: {problem}", fix=fix) from None
        self._check_arguments(bound)
        return bound

    def check_use(self, op: Op) -> None:
        """Raise an `OperandError` unless an op in the IR has the declared arguments. `verify` asks if `strict`."""
        self._check_arguments(op.args)

    def _check_arguments(self, args: Mapping[str, Any]) -> None:
        kinds = self.kinds
        if args.keys() != kinds.keys() and args.keys() | self._only_if_given != kinds.keys():
            raise OperandError(f"{self!r} takes ({', '.join(kinds)}), and has ({', '.join(args)})")
        for name, arg in args.items():
            if not kinds[name].accepts(arg):
                raise OperandError(f"{self!r} cannot take {describe(arg)} as `{name}`", fix=f"pass {kinds[name].words}")

    def verifies(self, rule: Callable[[Op, Program], None]) -> Callable[[Op, Program], None]:
        """Decorate a further rule for `verify`: `rule(op, program)` raises an `Error` where it does not hold."""
        self.program_rule = rule
        return rule

    def __call__(self, *args: P.args, **keywords: P.kwargs) -> R:
        bound = self.bind(args, keywords)
        if list in map(type, bound.values()):  # as a kernel writes them; a value in a list would be no operand
            bound = {name: tuple(arg) if type(arg) is list else arg for name, arg in bound.items()}
        return self.apply(bound)

    def apply(self, args: dict[str, Any]) -> R:
        """Append one use to the open builder."""
        raise NotImplementedError

    def emit(
        self,
        args: Mapping[str, Any],
        results: Sequence[Value] = (),
        regions: Sequence[Block] = (),
        effects: Effects | None = None,
    ) -> Op:
        """Append one use whose results the caller has worked out, as for an op with regions."""
        builder = current_builder()
        args = self._trimmed({**self.defaults, **args})
        effects = effects or self.effects(args)
        return builder.emit(Op(self, args, tuple(results), tuple(regions), builder.span, effects))

    def effects(self, args: Mapping[str, Any]) -> Effects:
        """What one use with these arguments reads, writes and aliases."""
        return _NO_EFFECTS


_NO_EFFECTS = Effects()


class Primitive(OpDef[P, R]):
    """An op that backends implement. Its function is the type rule: it checks, and returns new `Value`s."""

    def __init__(
        self,
        function: Callable[P, R],
        *,
        reads: str,
        writes: str,
        aliases: str,
        ordered: bool,
        ends_loop: bool = False,
        strict: bool = False,
    ) -> None:
        super().__init__(function)
        self.strict = strict
        self.ends_loop = ends_loop
        self._tensor_roles = (reads.split(), writes.split(), aliases.split())
        self._ordered = ordered
        self.meaning: Callable[..., Any] | None = None
        """The NumPy form: `meaning(op, *arguments)`, where tiles and tensors are arrays and scalars are numbers."""

    def means(self, meaning: F) -> F:
        """Decorate the NumPy form. It may return a view of a tile, and never changes one."""
        self.meaning = meaning
        return meaning

    def apply(self, args: dict[str, Any]) -> R:
        results = self.function(**args)
        self.emit(args, values_in(results))
        return results

    def check_use(self, op: Op) -> None:
        self._check_arguments(op.args)
        try:
            expected = values_in(self.function(**op.args))
        except OperandError:
            # Folding can show that a view of a run-time shape will fail. That is reported if the op ever runs.
            if any(DYNAMIC in result.shape for result in op.results):
                return
            raise
        pairs = zip(op.results, expected, strict=False)
        if len(op.results) != len(expected) or not all(can_stand_for(mine.type, rule.type) for mine, rule in pairs):
            raise OperandError(f"{self!r} gives {describe(tuple(expected))} here, and not {describe(op.results)}")

    def effects(self, args: Mapping[str, Any]) -> Effects:
        if not (self._ordered or any(self._tensor_roles)):
            return _NO_EFFECTS
        owners = [name for name, arg in args.items() for value in values_in(arg) if value.is_tensor]
        reads, writes, aliases = (
            frozenset(n for n, owner in enumerate(owners) if owner in role) for role in self._tensor_roles
        )
        return Effects(reads, writes, aliases, self._ordered)


UpdateKind = typing.Literal["statement", "part", "sum", "always"]


class Composite(OpDef[P, R]):
    """An op written in terms of others. Its result types and effects are read off its expansion."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str = "",
        *,
        updates: str = "",
        in_orchestration: OpDef[..., Any] | None = None,
        synonyms: Mapping[str, str] | None = None,
        update_kind: UpdateKind = "statement",
        slices: tuple[str, ...] = (),
        implied: tuple[str, ...] = (),
        enum_words: Mapping[Any, str] | None = None,
        strict: bool = False,
    ) -> None:
        super().__init__(function, name)
        self.strict = strict
        self.updates: str = updates
        """The tile parameter that takes the result, in place, when a user calls it as a statement."""
        self.update_kind = update_kind
        """When else it does: a "part" is also written by `t = op(t, ...)` on a function's parameter, a "sum" also
        reaches the tile that its operand was sliced from, and "always" is in place wherever it stands."""
        self.slices = slices
        """For a slice: the parameter that it is taken from, and the one that holds its offsets."""
        self.implied = implied
        """Keywords that the surroundings fill in: "shape", "dtype" and "valid_shape" from the annotation of the
        assignment, and "split" from the `split_aiv` region."""
        self.in_orchestration = in_orchestration
        """The op that this spelling means outside a kernel."""
        self.synonyms = synonyms or {}
        """Other keywords for its parameters."""
        self._enum_words = enum_words or {}

    def _as_word(self, arg: Any) -> Any:
        """An enum member that only spells a string is that string in the IR."""
        return self._enum_words.get(arg, arg) if isinstance(arg, enum.Enum) else arg

    def check(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
        named = {self.synonyms.get(name, name): self._as_word(arg) for name, arg in keywords.items()}
        bound = super().check([self._as_word(arg) for arg in args], _without_boxes(named))
        if VALID_BOXES in named:  # printed IR of an op that was taken whole
            check_boxes(self, bound, named[VALID_BOXES])
            bound[VALID_BOXES] = named[VALID_BOXES]
        return bound

    def check_use(self, op: Op) -> None:
        """Its result types are checked when it is expanded."""
        args = _without_boxes(op.args)
        self._check_arguments(args)
        if VALID_BOXES in op.args:
            check_boxes(self, args, op[VALID_BOXES])

    def apply(self, args: dict[str, Any]) -> R:
        builder = current_builder()
        if builder.expanding:
            return self._whole(args) if self.name in builder.whole_ops else self.function(**args)
        with Builder(isolated=True) as trial:
            trial.expanding = True
            outcome = self.function(**_without_boxes(args))
        return self._emit_use(args, trial, outcome)

    def _whole(self, args: dict[str, Any]) -> R:
        """Emit a use that the backend takes whole. Its expansion is tried, for the boxes of its results."""
        builder = current_builder()
        boxes = tuple(builder.valid.get(tile, tile.shape) for tile in _tiles_of(args))
        if any(tile in builder.valid for tile in _tiles_of(args)):
            args = {**args, VALID_BOXES: boxes}
        with Builder() as trial:
            trial.whole_ops = frozenset()
            outcome = self.function(**_without_boxes(args))
        made = [value for value in values_in(outcome) if value.is_tile]
        # Of the expansion, only the scalars that those boxes are made of remain.
        extents = values_in(tuple(builder.valid.get(tile, ()) for tile in made))
        liveness = Liveness(trial.block(results=extents), effects_count=False)
        builder.ops += filter(liveness.is_needed, trial.ops)
        seen_by_caller = self._emit_use(args, trial, outcome)
        for tile, result in zip(made, (value for value in values_in(seen_by_caller) if value.is_tile), strict=True):
            if tile in builder.valid:
                builder.valid[result] = builder.valid[tile]
        return seen_by_caller

    def _emit_use(self, args: dict[str, Any], trial: Builder, outcome: R) -> R:
        """Emit the op itself, with the result types and the effects of this expansion."""
        tensors = [value for value in values_in(tuple(args.values())) if value.is_tensor]
        results: list[Value] = []

        def outside(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(outside, item))
            if isinstance(item, Value) and item not in tensors:
                results.append(Value(item.type))
                return results[-1]
            return item

        seen_by_caller = outside(outcome)
        if outcome is None:
            # An op that means nothing on a CPU is a hint for a chip, which keeps it in its place.
            effects = summarize(trial.block(), tensors) if trial.ops else Effects(ordered=True)
            self.emit(args, effects=effects)
        elif results or trial.ops:
            self.emit(args, results, effects=summarize(trial.block(results=values_in(outcome)), tensors))
        return typing.cast(R, seen_by_caller)

    def expand(self, op: Op) -> list[Any]:
        """Emit the meaning of one use, and return what stands for each of its results."""
        return self._results_in(op, self.function(**self._restore_boxes(op)))

    def lower(self, op: Op) -> list[Any]:
        """As `expand`, unless the open builder's backend takes this op whole: then emit it with its boxes."""
        if self.name not in current_builder().whole_ops:
            return self.expand(op)
        return self._results_in(op, self._whole(self._restore_boxes(op)))

    @staticmethod
    def _restore_boxes(op: Op) -> dict[str, Any]:
        """Tell the builder the boxes that a whole op states, and return its other arguments."""
        args = _without_boxes(op.args)
        if VALID_BOXES in op.args:
            boxes = zip(_tiles_of(args), op[VALID_BOXES], strict=True)
            current_builder().valid.update({tile: box for tile, box in boxes if box != tile.shape})
        return args

    @staticmethod
    def _results_in(op: Op, outcome: Any) -> list[Any]:
        items = outcome if isinstance(outcome, tuple) else (outcome,)
        return [item for item in items if item is not None and item not in op.tensors][: len(op.results)]


def check_boxes(definition: OpDef[..., Any], args: Mapping[str, Any], boxes: Any) -> None:
    """Raise unless `boxes` holds one box for each tile among the arguments."""
    ranks = [len(tile.shape) for tile in _tiles_of(args)]
    are_lists = type(boxes) is tuple and all(type(box) is tuple for box in boxes)
    if not (are_lists and list(map(len, boxes)) == ranks and all(_is_extent(n) for box in boxes for n in box)):
        raise OperandError(
            f"{definition!r} cannot take {describe(boxes)} as `{VALID_BOXES}`",
            fix="give one list of integers for each tile that it takes",
        )


def _is_extent(arg: Any) -> bool:
    return arg.is_scalar and arg.dtype.is_integer if isinstance(arg, Value) else type(arg) is int


def _without_boxes(args: Mapping[str, Any]) -> dict[str, Any]:
    rest = dict(args)
    rest.pop(VALID_BOXES, None)
    return rest


def _tiles_of(args: Mapping[str, Any]) -> list[Value]:
    return [value for value in values_in(tuple(args.values())) if value.is_tile]


class Construct(OpDef[P, None]):
    """An op with regions, or a call. Its function is only a signature; build it with `emit`.

    A loop names in `carries` the parameter that holds its initial values. Its one region takes those carries last,
    after any index, and yields the next ones; its results are the final ones. A branch or a scope says `runs_once`.
    Of any other construct, passes assume that its regions may run any number of times and need all that they yield.
    """

    def __init__(
        self,
        function: Callable[P, None],
        name: str = "",
        *,
        carries: str = "",
        runs_once: bool = False,
        strict: bool = False,
    ) -> None:
        super().__init__(function, name)
        self.strict = strict
        self.carries = carries
        self.runs_once = runs_once

    def apply(self, args: dict[str, Any]) -> None:
        raise OperandError(f"{self!r} is not a function", fix="use it in a `with` or `for` statement")


def primitive(
    *,
    reads: str = "",
    writes: str = "",
    aliases: str = "",
    ordered: bool = False,
    ends_loop: bool = False,
    strict: bool = False,
) -> Callable[[Callable[P, R]], Primitive[P, R]]:
    """Define a primitive. `reads`, `writes` and `aliases` name its tensor parameters, separated by spaces.

    `Effects` explains `ordered`, and `OpDef` the other options.
    """
    return lambda function: Primitive(
        function, reads=reads, writes=writes, aliases=aliases, ordered=ordered, ends_loop=ends_loop, strict=strict
    )


def construct(
    *, carries: str = "", runs_once: bool = False, strict: bool = False
) -> Callable[[Callable[P, None]], Construct[P]]:
    """Define an op with regions. `Construct` explains the options."""
    return lambda function: Construct(function, carries=carries, runs_once=runs_once, strict=strict)


def only_if_given(*names: str) -> Callable[[F], F]:
    """Mark parameters that an op has gained since its release. Put it under the decorator that defines the op.

    They are in `Op.args` only where they differ from their defaults, so older passes and backends never meet them.
    """

    def mark(function: F) -> F:
        function.only_if_given = names  # type: ignore[attr-defined]
        return function

    return mark


def composite(function: Callable[P, R]) -> Composite[P, R]:
    """Define an op in terms of others. It then works on every backend."""
    return Composite(function)
