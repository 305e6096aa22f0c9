"""The function that bounds what a kernel can touch of each tensor, by interval arithmetic on its offsets.

What is known now is worked out now; the rest is left to `pt_range` arithmetic on the task's scalars.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pypto_core import DYNAMIC, Aliases, DataType, Function, Op, Operand, Value

from .spelling import literal

_LEAST, _GREATEST = DataType.INT64.limits
_OPTIMISED_LINES = 40
_RANGE_FUNCTIONS = frozenset({"add", "sub", "mul", "floordiv", "mod", "min", "max", "shl", "shr", "and"})


class _Range(NamedTuple):
    """The integers from `base + low` to `base + high`. `base` is a `pt_range` in C, or "" for 0."""

    base: str
    low: int = 0
    high: int = 0


_ANY = _Range("", _LEAST, _GREATEST)


def footprint_function(kernel: Function, name: str) -> str:
    lines = _Footprint(kernel).lines()
    head = f"static {'PT_UNOPTIMISED ' * (len(lines) > _OPTIMISED_LINES)}void {name}"
    head += "(const pt_tensor *tensors, const pt_scalar *scalars, pt_int blocks, pt_box *boxes) {"
    return "\n  ".join([head, *lines]) + "\n}"


class _Footprint:
    def __init__(self, kernel: Function) -> None:
        self._kernel = kernel
        self._aliases = Aliases(kernel.body)
        self._tensors = {tensor: n for n, tensor in enumerate(param for param in kernel.params if param.is_tensor)}
        self._views: dict[Value, Op] = {}
        self._ranges: dict[Value, _Range] = {}
        self._variables: dict[str, tuple[str, list[str]]] = {}  # by expression: its name, and those that it uses
        self._touched: dict[tuple[int, tuple[str, ...]], list[_Range]] = {}

    def lines(self) -> list[str]:
        scalars = [param for param in self._kernel.params if not param.is_tensor]
        for n, scalar in enumerate(scalars):
            if not scalar.dtype.is_float:
                self._ranges[scalar] = self._variable(f"(pt_range){{scalars[{n}].i, scalars[{n}].i}}")
        self._visit(self._kernel.body.ops)
        used = {span.base for spans in self._touched.values() for span in spans}
        definitions = []
        for expression, (name, inputs) in reversed(self._variables.items()):
            if name in used:
                used.update(inputs)
                definitions.append(f"const pt_range {name} = {expression};")
        touches = [
            f"pt_touch(boxes + {n}, tensors + {n}, (const pt_range[]){{{', '.join(map(_text, spans))}}}, {len(spans)});"
            for (n, _), spans in self._touched.items()
        ]
        return [f"pt_touch_nothing(boxes, {len(self._tensors)});", *reversed(definitions), *touches]

    # Scalars

    def _variable(self, expression: str, inputs: Sequence[_Range] = ()) -> _Range:
        entry = (f"r{len(self._variables)}", [item.base for item in inputs])
        return _Range(self._variables.setdefault(expression, entry)[0])

    def _call(self, fn: str, *args: _Range) -> _Range:
        return self._variable(f"pt_range_{fn}({', '.join(map(_text, args))})", args)

    def _range(self, operand: Operand) -> _Range:
        if isinstance(operand, Value):
            return self._ranges.get(operand, _Range("", 0, 1) if operand.dtype is DataType.BOOL else _ANY)
        return _ANY if isinstance(operand, float) else _fitted("", int(operand), int(operand))

    def _combine(self, fn: str, a: _Range, b: _Range) -> _Range:
        if fn == "add" and not (a.base and b.base):
            return _fitted(a.base or b.base, a.low + b.low, a.high + b.high)
        if fn == "sub" and not b.base:
            return _fitted(a.base, a.low - b.high, a.high - b.low)
        if fn == "mul" and not (a.base or b.base):
            products = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
            return _fitted("", min(products), max(products))
        return self._call(fn, a, b)

    def _loop_index(self, op: Op) -> _Range:
        if all(isinstance(op[name], int) for name in ("start", "stop", "step")):
            indices = range(op["start"], op["stop"], op["step"] or 1) or [0]
            return _fitted("", *sorted((indices[0], indices[-1])))
        return self._call("loop", *(self._range(op[name]) for name in ("start", "stop", "step")))

    def _scalar(self, op: Op) -> _Range | None:
        dtype = op.result.dtype
        if op.name == "op.scalar" and op["fn"] in _RANGE_FUNCTIONS:
            return self._combine(op["fn"], *map(self._range, op["args"]))
        if op.name == "op.scalar" and op["fn"] == "neg":
            return self._combine("sub", _Range(""), self._range(op["args"][0]))
        if op.name == "op.scalar_cast":
            x = self._range(op["x"])
            return x if dtype.bits == 64 else self._call("wrap", x, _Range("", *dtype.limits))
        if op.name == "op.extent_of" and op["tensor"] in self._tensors:
            extent = f"tensors[{self._tensors[op['tensor']]}].shape[{op['axis']}]"
            return self._variable(f"(pt_range){{{extent}, {extent}}}")
        if op.name == "op.extent_of":
            return _Range("", 0, _GREATEST if (size := op["tensor"].shape[op["axis"]]) == DYNAMIC else size)
        if op.name == "op.member_idx":
            return _Range("", 0, self._kernel.attributes.get("members", 1) - 1)
        known = {"op.block_idx": "(pt_range){0, blocks - 1}", "op.block_num": "(pt_range){blocks, blocks}"}
        return self._variable(known[op.name]) if op.name in known else None

    # Accesses

    def _visit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if op.name == "op.for":
                self._ranges[op.regions[0].params[0]] = self._loop_index(op)
            for region in op.regions:
                self._visit(region.ops)
            if op.name == "op.if":
                for result, *arms in zip(op.results, *(region.results for region in op.regions), strict=True):
                    if result.is_scalar and result.dtype.is_integer:
                        self._ranges[result] = self._call("either", *map(self._range, arms))
            elif op.regions:
                continue
            elif op.effects.reads or op.effects.writes:
                self._touch(op.tensors[0], self._spans(op))
            elif op.effects.aliases:
                self._views[op.result] = op
            elif op.results and op.result.is_scalar and op.result.dtype.is_integer and (found := self._scalar(op)):
                self._ranges[op.result] = found

    def _spans(self, op: Op) -> list[_Range]:
        if op.name in ("op.get", "op.put"):
            return [self._range(index) for index in op["indices"]]
        if "offsets" not in op.args:
            return [_ANY] * len(op.tensors[0].shape)
        shape = op["shape"] if op.name == "op.load" else op["tile"].shape
        boxes = zip(op["offsets"], op["extent"], shape, strict=True)
        return [self._shifted(_Range("", 0, size - 1), start, count) for start, count, size in boxes]

    def _shifted(self, span: _Range, start: Operand, count: Operand) -> _Range:
        """Where the part of a span that lies in the first `count` places is, once place 0 is at `start`."""
        limit = self._range(count)
        if span.base or limit.base:
            span = self._call("below", span, limit)
        else:
            span = _Range("", max(span.low, 0), max(min(span.high, limit.high - 1), span.low, 0))
        return self._combine("add", self._range(start), span)

    def _touch(self, tensor: Value, spans: list[_Range]) -> None:
        while op := self._views.get(tensor):
            tensor = op["tensor"]
            if op.name == "op.subview":
                spans = list(map(self._shifted, spans, op["offsets"], op["extent"] or op["shape"]))
            elif op.name == "op.view_axes":
                by_axis = dict(zip(op["axes"], spans, strict=True))
                spans = [by_axis.get(axis, _Range("")) for axis in range(len(tensor.shape))]
            elif op.name == "op.view_dtype":
                spans = [*spans[:-1], _ANY]
            elif op.name != "op.retype":
                spans = [_ANY] * len(tensor.shape)
        if tensor not in self._tensors:
            for root in sorted(self._aliases.roots(tensor) & self._tensors.keys(), key=self._tensors.__getitem__):
                self._touch(root, [_ANY] * len(root.shape))
            return
        key = (self._tensors[tensor], tuple(span.base for span in spans))
        pairs = zip(spans, self._touched.get(key, spans), strict=True)
        self._touched[key] = [_Range(new.base, min(new.low, old.low), max(new.high, old.high)) for new, old in pairs]


def _fitted(base: str, low: int, high: int) -> _Range:
    """A result that may have wrapped may be anything."""
    return _Range(base, low, high) if low >= _LEAST and high <= _GREATEST else _ANY


def _text(span: _Range) -> str:
    constant = f"(pt_range){{{literal(span.low)}, {literal(span.high)}}}"
    if not span.base:
        return constant
    return f"pt_range_add({span.base}, {constant})" if span.low or span.high else span.base
