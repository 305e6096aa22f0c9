"""The function that bounds what a kernel can touch of each tensor, by interval arithmetic on its offsets.

What is known now is worked out now; the rest is left to `pt_range` arithmetic on the task's scalars.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pypto_core import Aliases, Block, DataType, Function, Op, Operand, Value

from ..rule import RuleBook
from ..spelling import braced, listed, literal

_LEAST, GREATEST = DataType.INT64.limits
_OPTIMISED_LINES = 40


class Interval(NamedTuple):
    """The integers from `base + low` to `base + high`. `base` names a `pt_range` in C, or is "" for 0."""

    low: int = 0
    high: int = 0
    base: str = ""

    def __str__(self) -> str:
        constant = f"(pt_range){{{literal(self.low)}, {literal(self.high)}}}"
        if not self.base:
            return constant
        return f"pt_range_add({self.base}, {constant})" if self.low or self.high else self.base


ANY = Interval(_LEAST, GREATEST)

IndexBox = Sequence[Interval]
"""A box in a tensor: the indices that it may hold along each axis."""


def fitted(low: int, high: int, base: str = "") -> Interval:
    """A result that may have wrapped may be anything."""
    return Interval(low, high, base) if low >= _LEAST and high <= GREATEST else ANY


class _Variable(NamedTuple):
    """A `pt_range` in C, and the names of those that it is computed from."""

    name: str
    inputs: list[str]


class _View(NamedTuple):
    """How a box in a view is found in the tensor that the view was taken of."""

    parent: Value
    in_parent: Callable[[IndexBox], IndexBox]


class Footprint:
    """What one kernel touches. Each op's rule tells it the op's share."""

    def __init__(self, kernel: Function, rules: RuleBook) -> None:
        self.kernel = kernel
        tensors = [param for param in kernel.params if param.is_tensor]
        self.tensor_positions = {tensor: position for position, tensor in enumerate(tensors)}
        self._rules = rules
        self._aliases = Aliases(kernel.body)
        self._views: dict[Value, _View] = {}
        self._intervals: dict[Value, Interval] = {}
        self._variables: dict[str, _Variable] = {}
        """By expression."""
        self._touched: dict[tuple[int, tuple[str, ...]], IndexBox] = {}
        """By the tensor's position and the bases of the intervals: boxes that share those are merged now."""
        scalars = [param for param in kernel.params if not param.is_tensor]
        for position, scalar in enumerate(scalars):
            if not scalar.dtype.is_float:
                self.bound(scalar, self.between(f"scalars[{position}].i", f"scalars[{position}].i"))
        self._visit(kernel.body)

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            rule = self._rules.of(op)
            rule.footprint(op, self)
            if len(op.results) == 1 and is_integer(op.result):
                self.bound(op.result, rule.interval(op, self) or self.interval_of(op.result))

    def visit_regions(self, op: Op) -> None:
        for region in op.regions:
            self._visit(region)

    # Scalars

    def bound(self, value: Value, interval: Interval) -> None:
        self._intervals[value] = interval

    def interval_of(self, operand: Operand) -> Interval:
        if isinstance(operand, Value):
            return self._intervals.get(operand, Interval(0, 1) if operand.dtype is DataType.BOOL else ANY)
        return ANY if isinstance(operand, float) else fitted(int(operand), int(operand))

    def _variable(self, expression: str, inputs: Sequence[Interval] = ()) -> Interval:
        new = _Variable(f"r{len(self._variables)}", [interval.base for interval in inputs])
        return Interval(base=self._variables.setdefault(expression, new).name)

    def between(self, low: str, high: str) -> Interval:
        """From one C expression to another. They may use `tensors`, `scalars` and `blocks`."""
        return self._variable(f"(pt_range){{{low}, {high}}}")

    def call(self, function: str, *args: Interval) -> Interval:
        """What a function of pt_ranges.h gives at run time."""
        return self._variable(f"pt_range_{function}({listed(args)})", args)

    def add(self, a: Interval, b: Interval) -> Interval:
        if a.base and b.base:
            return self.call("add", a, b)
        return fitted(a.low + b.low, a.high + b.high, a.base or b.base)

    def sub(self, a: Interval, b: Interval) -> Interval:
        if b.base:
            return self.call("sub", a, b)
        return fitted(a.low - b.high, a.high - b.low, a.base)

    def mul(self, a: Interval, b: Interval) -> Interval:
        if a.base or b.base:
            return self.call("mul", a, b)
        products = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
        return fitted(min(products), max(products))

    # Tensors

    def shifted(self, box: IndexBox, offsets: Sequence[Operand], extent: Sequence[Operand]) -> IndexBox:
        """Where the part of a box that lies in the first `extent` is, once its origin is at `offsets`."""
        return [self._shifted(*axis) for axis in zip(box, offsets, extent, strict=True)]

    def _shifted(self, indices: Interval, start: Operand, count: Operand) -> Interval:
        limit = self.interval_of(count)
        if indices.base or limit.base:
            inside = self.call("below", indices, limit)
        else:
            low = max(indices.low, 0)
            inside = Interval(low, max(low, min(indices.high, limit.high - 1)))
        return self.add(self.interval_of(start), inside)

    def add_view(self, view: Value, parent: Value, in_parent: Callable[[IndexBox], IndexBox]) -> None:
        """`in_parent` gives, for a box of the view, a box of the parent that holds it."""
        self._views[view] = _View(parent, in_parent)

    def touch_all_of(self, tensor: Value) -> None:
        self.touch(tensor, [ANY] * len(tensor.shape))

    def touch(self, tensor: Value, box: IndexBox) -> None:
        while tensor in self._views:
            tensor, in_parent = self._views[tensor]
            box = in_parent(box)
        if tensor not in self.tensor_positions:  # a loop or a branch chose it, or an op that does not say how
            roots = self._aliases.roots(tensor) & self.tensor_positions.keys()
            for root in sorted(roots, key=self.tensor_positions.__getitem__):
                self.touch_all_of(root)
            return
        key = (self.tensor_positions[tensor], tuple(indices.base for indices in box))
        pairs = zip(box, self._touched.get(key, box), strict=True)
        self._touched[key] = [Interval(min(new.low, old.low), max(new.high, old.high), new.base) for new, old in pairs]

    # Text

    def c_function(self, name: str) -> str:
        lines = [f"pt_touch_nothing(boxes, {len(self.tensor_positions)});", *self._definitions()]
        for (position, _), box in self._touched.items():
            ranges = f"(const pt_range[]){braced(box)}"
            lines.append(f"pt_touch(boxes + {position}, tensors + {position}, {ranges}, {len(box)});")
        attribute = "PT_UNOPTIMISED " if len(lines) > _OPTIMISED_LINES else ""
        parameters = "const pt_tensor *tensors, const pt_scalar *scalars, pt_int blocks, pt_box *boxes"
        return "\n  ".join([f"static {attribute}void {name}({parameters}) {{", *lines]) + "\n}"

    def _definitions(self) -> list[str]:
        """Of the variables that some touched box depends on."""
        used = {indices.base for box in self._touched.values() for indices in box}
        definitions = []
        for expression, variable in reversed(self._variables.items()):
            if variable.name in used:
                used.update(variable.inputs)
                definitions.append(f"const pt_range {variable.name} = {expression};")
        return definitions[::-1]


def is_integer(value: Value) -> bool:
    return value.is_scalar and value.dtype.is_integer
