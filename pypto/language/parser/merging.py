"""Where paths meet, this decides what each name and each tile holds from there on, and what the op must hand on."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from pypto_core import (
    DYNAMIC,
    NO_TASK,
    DataType,
    Operand,
    ProgramError,
    ScalarType,
    TensorLayout,
    TensorType,
    TileType,
    Type,
    Value,
    current_builder,
    type_of,
)

from ...ops import primitives as prim
from ...ops.boxes import differ_in_unit_axes
from ...ops.control import INDEX, TASK_ID
from ...ops.placeholders import placeholder
from ...ops.primitives.views import is_blocked
from ...ops.standard import memory, shapes
from .captures import same_constant
from .desugar import is_exact, is_hidden, is_pinned, label
from .items import (
    UNBOUND,
    Guarded,
    RunTime,
    Tile,
    Unusable,
    Window,
    described,
    fallen_back,
    is_sequence,
    number_type,
)
from .literals import fitted
from .state import Region
from .variables import Variables, note_lookalike

_FLOAT = ScalarType(DataType.FP32)


def common_type(a: Type, b: Type, *, any_unit_axes: bool = False) -> Type | None:
    """The type that can hold both. Tiles may differ in leading unit axes, with which they broadcast alike."""
    if a == b:
        return a
    if isinstance(a, ScalarType) or isinstance(b, ScalarType):
        if type(a) is not type(b) or TASK_ID in (a, b):
            return None
        return _FLOAT if a.dtype.is_float or b.dtype.is_float else INDEX
    if a.dtype is not b.dtype:
        return None
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        if len(a.shape) != len(b.shape) or (a.layout is not b.layout and (is_blocked(a) or is_blocked(b))):
            return None
        shape = tuple(m if m == n else DYNAMIC for m, n in zip(a.shape, b.shape, strict=True))
        layout = TensorLayout.DN if TensorLayout.DN in (a.layout, b.layout) else a.layout
        return TensorType(shape, a.dtype, layout, a.ragged or b.ragged)
    short, long = sorted((a.shape, b.shape), key=len)
    are_alike = differ_in_unit_axes(short, long) and (any_unit_axes or long[-len(short) :] == short)
    return TileType(a.shape, a.dtype) if are_alike and DYNAMIC not in a.shape else None


@attrs.frozen
class Zeros:
    """Stands for a new tile or tensor of zeros."""

    type: Type


def coerced(operand: Any, wanted: Type) -> Operand:
    """An operand as a type that `common_type` gave for it. None is "no task"."""
    if operand is UNBOUND:
        return placeholder(wanted)
    if isinstance(operand, Zeros):
        is_tensor = isinstance(wanted, TensorType)
        return memory.new_tensor(wanted.shape, wanted.dtype) if is_tensor else placeholder(wanted)
    if operand is None:
        return prim.scalar_cast(NO_TASK, DataType.TASK_ID)
    if not isinstance(operand, Value):
        operand = float(operand) if isinstance(operand, float) else fitted(operand, as_float=wanted.dtype.is_float)
    if type_of(operand) == wanted:
        return operand  # type: ignore[no-any-return]
    if isinstance(wanted, ScalarType):
        return prim.scalar_cast(operand, wanted.dtype)
    if isinstance(wanted, TensorType):
        return prim.retype(operand, wanted.shape, wanted.layout, wanted.ragged)
    tile = memory.load_whole(operand) if operand.is_tensor else operand
    return tile if tile.shape == wanted.shape else shapes.reshape(tile, wanted.shape)


class Path(NamedTuple):
    """One way to come to a junction."""

    variables: Variables
    region: Region | None = None
    """The block that it ends, whose own values cannot be seen from outside."""
    is_taken: bool = True
    """False for a path that only widens the types, as an earlier guess at a loop's carries does."""


class _Mismatch(Exception):
    """The paths hold things that no one variable can stand for."""

    def __init__(self, unusable: Unusable | None = None) -> None:
        self.unusable = unusable


class Junction:
    """Merges what some paths hold into `variables`, which starts as the state from before they parted."""

    def __init__(self, paths: Sequence[Path], variables: Variables, *, in_kernel: bool) -> None:
        self._in_kernel = in_kernel
        self.paths = paths
        self.variables = variables
        self.values: list[Value] = []
        """The new IR values: an op's results, or a loop's carries."""
        self._sources: list[list[Any]] = []
        self._tiles: dict[Hashable, tuple[Tile, list[Any]]] = {}
        self._name = ""
        self._needs_zeros = True
        """Whether the variable may be read on a path that has not bound it."""

    def operands(self, path: int) -> list[Operand]:
        """What a path hands on for each of `values`. Conversions go to the open builder."""
        return [coerced(sources[path], value.type) for sources, value in zip(self._sources, self.values, strict=True)]

    def merge_name(self, name: str, items: Sequence[Any] | None = None, *, is_surely_bound: bool = False) -> Any:
        """Merge one variable, and return what it holds now. `items` stands in for what the paths hold."""
        items = [path.variables.get(name) for path in self.paths] if items is None else items
        self._name, self._needs_zeros = name, not (is_surely_bound or is_hidden(name))
        merged = self._attempt(items)
        if isinstance(merged, _Mismatch) and (others := fallen_back(tuple(items))) is not None:
            merged = self._attempt(others)
        if isinstance(merged, _Mismatch):
            first, *_, last = [item for item in items if item is not UNBOUND] * 2
            title = "this value" if is_hidden(name) else f"`{name}`"
            cause = f"{title} is {described(first)} on one path and {described(last)} on the other"
            error = ProgramError(cause, current_builder().span, fix="give it one shape and dtype on both")
            merged = merged.unusable or Unusable(error)
        if merged is not UNBOUND:
            self.variables.names[name] = merged
        return merged

    def merge_contents(self, tiles: Iterable[Tile]) -> None:
        """Merge tiles from before the paths parted, if any path has changed them in place."""
        for tile in tiles:
            contents = [path.variables.peek(tile) for path in self.paths]
            if all(content is self.variables.peek(tile) for content in contents):
                continue
            self._name = tile.value.name
            try:
                self.variables.contents[tile.serial] = self._hand_on(contents)
            except _Mismatch as mismatch:
                cause = f"{described(tile)} is changed in place to another shape or dtype, and only on some paths"
                error = ProgramError(cause, current_builder().span, fix="assign the result to a new name")
                self.variables.contents[tile.serial] = mismatch.unusable or Unusable(error)

    def relate(self, outer: Iterable[Tile], paths: Sequence[int] | None = None) -> None:
        """Tell each new tile which others it is on one of these paths."""
        paths = range(len(self.paths)) if paths is None else paths

        def meet(mine: list[Any], theirs: list[Any]) -> bool:
            pairs = ((mine[path], theirs[path]) for path in paths)
            return any(isinstance(a, Tile) and isinstance(b, Tile) and a.resembles(b) for a, b in pairs)

        if not self._tiles:
            return
        older = [(tile, [tile] * len(self.paths)) for tile in outer]
        new = list(self._tiles.values())
        for (tile, mine), (other, theirs) in (*itertools.combinations(new, 2), *itertools.product(new, older)):
            if meet(mine, theirs):
                note_lookalike(tile, other)

    def _attempt(self, items: Sequence[Any]) -> Any:
        count, tiles = len(self.values), dict(self._tiles)
        try:
            return self._merged(list(items))
        except _Mismatch as mismatch:
            del self.values[count:], self._sources[count:]
            self._tiles = tiles
            return mismatch

    def _merged(self, items: list[Any]) -> Any:
        bound = [item for item in items if item is not UNBOUND]
        if not bound:
            return UNBOUND
        for item in bound:
            if isinstance(item, Unusable):
                raise _Mismatch(item)
        if self._stays(items, bound):
            return bound[0]
        if any(isinstance(item, Guarded) for item in bound) or self._is_optional(bound):
            return self._guarded(items)
        if all(is_sequence(item) and len(item) == len(bound[0]) for item in bound):
            columns = ([item if item is UNBOUND else item[n] for item in items] for n in range(len(bound[0])))
            return type(bound[0])([self._merged(column) for column in columns])
        if any(isinstance(item, Tile) for item in bound):
            return self._tile(items)
        value = self._hand_on([item.value if isinstance(item, RunTime) else item for item in items])
        return RunTime(value, self._fallback(bound) if value.is_scalar else None)

    def _is_outside(self, item: Any) -> bool:
        return not any(path.region and path.region.made(item) for path in self.paths)

    def _stays(self, items: list[Any], bound: list[Any]) -> bool:
        """Whether every path holds the same thing, which needs no handing on."""
        first = bound[0]
        if not all(_is_same(first, item) for item in bound[1:]) or not self._is_outside(first):
            return False
        is_tensor = type(first) is RunTime and first.value.is_tensor
        is_operand = isinstance(first, RunTime) or number_type(first) is not None
        if is_pinned(self._name):  # it is handed on as written; but tensors are mostly written in place
            return not is_exact(self._name) if is_tensor else not (is_operand or first is None)
        # A number is zero on a path that has not bound it.
        is_number = (is_operand and not is_tensor) or is_sequence(first)
        return len(bound) == len(items) or not is_number or not self._needs_zeros

    def _fallback(self, bound: list[Any]) -> Any:
        known = [item.fallback if isinstance(item, RunTime) else item for item in bound]
        is_one = all(same_constant(known[0], item) for item in known)
        return known[0] if is_one and not is_pinned(self._name) else None

    def _is_optional(self, bound: list[Any]) -> bool:
        """Whether None is among them, and does not just mean "no task"."""
        others = [item for item in bound if item is not None]
        are_tasks = all(type(item) is RunTime and item.value.type == TASK_ID for item in others)
        return len(others) < len(bound) and not are_tasks

    def _guarded(self, items: list[Any]) -> Guarded:
        complaints = {item.complaint for item in items if isinstance(item, Guarded)}
        if any(item is None for item in items):
            complaints.add("")
        if "" in complaints and len(complaints) > 1:
            raise _Mismatch
        present: list[Any] = []
        flags: list[Any] = []
        for item in items:
            if isinstance(item, Guarded):
                present.append(item.item)
                flags.append(item.is_missing)
            else:
                present.append(UNBOUND if item is None else item)
                flags.append(item is None)
        needs_zeros, self._needs_zeros = self._needs_zeros, False
        inner = self._merged(present)
        self._needs_zeros = needs_zeros
        is_missing = self._hand_on([flag.value if isinstance(flag, RunTime) else flag for flag in flags])
        return Guarded(inner, RunTime(is_missing), min(complaints))

    def _tile(self, items: list[Any]) -> Any:
        pairs = list(zip(items, self.paths, strict=True))
        # Names that share a tile on every path go on sharing one.
        key = tuple(id(item) for item, path in pairs if path.is_taken)
        if key in self._tiles:
            return self._tiles[key][0]
        contents = [path.variables.peek(item) if isinstance(item, RunTime) else item for item, path in pairs]
        bound = [item for item in items if item is not UNBOUND]
        is_zero_somewhere = any(item is UNBOUND and path.is_taken for item, path in pairs)
        if is_zero_somewhere and self._needs_zeros and all(isinstance(item, Tile) for item in bound):
            contents = self._with_zero_tiles(contents)
        value = self._hand_on(contents)
        if value.is_tensor and not all(isinstance(item, Tile) for item in bound):
            return RunTime(value)
        if is_pinned(self._name):
            return Tile(value)
        tile = Tile(value, window=self._window(bound))
        tile.may_be_tensor = any(item.may_be_tensor if isinstance(item, Tile) else True for item in bound)
        self._tiles[key] = tile, items
        return tile

    def _with_zero_tiles(self, contents: list[Any]) -> list[Any]:
        """A tile is zero where it was never bound, even one that has left its kernel through a tensor."""
        tensor = next((item for item in contents if type(item) is Value and item.is_tensor), None)
        if tensor is None:
            return contents
        zeros = Zeros(TileType(tensor.shape, tensor.dtype) if self._in_kernel else tensor.type)
        return [zeros if item is UNBOUND else item for item in contents]

    def _window(self, tiles: list[Any]) -> Window | None:
        windows = [tile.window if isinstance(tile, Tile) else None for tile in tiles]
        window = next((window for window in windows if window and self._is_outside(window.whole)), None)
        if window is None:
            return None
        offsets = window.offsets or ()
        is_known = not any(path.region.defines(n) for path in self.paths if path.region for n in offsets)
        return window if is_known and all(other is window for other in windows) else Window(window.whole, None)

    def _hand_on(self, sources: list[Any]) -> Value:
        wanted: Type | None = None
        for source in sources:
            if isinstance(source, Unusable):
                raise _Mismatch(source)
            if source is not UNBOUND:
                found = (
                    TASK_ID
                    if source is None
                    else source.type
                    if type(source) in (Value, Zeros)
                    else number_type(source)
                )
                wanted = found and common_type(wanted or found, found, any_unit_axes=is_pinned(self._name))
                if wanted is None:
                    raise _Mismatch
        assert wanted is not None
        self.values.append(Value(wanted, label(self._name)))
        self._sources.append(sources)
        return self.values[-1]


def _is_same(a: Any, b: Any) -> bool:
    if type(a) is RunTime and type(b) is RunTime:
        return a.value is b.value
    if is_sequence(a) and is_sequence(b) and a is not b:
        return len(a) == len(b) and all(map(_is_same, a, b))
    return same_constant(a, b)
