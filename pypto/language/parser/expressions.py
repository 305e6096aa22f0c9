"""Expressions. Constants are evaluated as Python would; anything that touches a run-time value emits ops."""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
import operator
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from pypto_core import (
    DYNAMIC,
    Builder,
    DataType,
    Error,
    OperandError,
    ProgramError,
    Value,
    current_builder,
    describe,
    is_operand,
    type_of,
)

from ...ops import control
from ...ops import primitives as prim
from ...ops.primitives.arithmetic import evaluate
from ...ops.scalars import LinearForms
from ...ops.standard import SPELLINGS, elementwise, memory
from ..annotations import Annotation, DynVar, MemRef
from ..source import Source
from ..unsupported import Unsupported
from .captures import Captures, as_constant, can_change, identity_of, is_ours, same_constant
from .merging import Unusable, coerced, common_type, type_if_any

MAX_CONSTANT_ITEMS = 1 << 20
MAX_CONSTANT_BITS = 4096

# Python's function, the scalar primitive's name, and the op for tiles.
_BINARY: dict[type, tuple[Callable[[Any, Any], Any], str, str]] = {
    ast.Add: (operator.add, "add", "add"),
    ast.Sub: (operator.sub, "sub", "sub"),
    ast.Mult: (operator.mul, "mul", "mul"),
    ast.Div: (operator.truediv, "div", "div"),
    ast.FloorDiv: (operator.floordiv, "floordiv", ""),
    ast.Mod: (operator.mod, "mod", "fmod"),
    ast.BitAnd: (operator.and_, "and", "and_"),
    ast.BitOr: (operator.or_, "or", "or_"),
    ast.BitXor: (operator.xor, "xor", "xor"),
    ast.LShift: (operator.lshift, "shl", "shl"),
    ast.RShift: (operator.rshift, "shr", "shr"),
    ast.MatMult: (operator.matmul, "", "matmul"),
    ast.Pow: (operator.pow, "", ""),
    ast.Eq: (operator.eq, "eq", "cmp"),
    ast.NotEq: (operator.ne, "ne", "cmp"),
    ast.Lt: (operator.lt, "lt", "cmp"),
    ast.LtE: (operator.le, "le", "cmp"),
    ast.Gt: (operator.gt, "gt", "cmp"),
    ast.GtE: (operator.ge, "ge", "cmp"),
    ast.Is: (operator.is_, "", ""),
    ast.IsNot: (operator.is_not, "", ""),
    ast.In: (lambda item, group: item in group, "", ""),
    ast.NotIn: (lambda item, group: item not in group, "", ""),
}
SCALAR_OPERATORS = {fn: kind for kind, (_, fn, _) in _BINARY.items() if fn}
_UNARY: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Invert: operator.invert,
}


def _too_large(kind: type, a: Any, b: Any) -> bool:
    if isinstance(a, int) and isinstance(b, int):
        bits: dict[type, int] = {ast.Pow: a.bit_length() * b, ast.LShift: a.bit_length() + b}
        return bits.get(kind, a.bit_length() + b.bit_length()) > MAX_CONSTANT_BITS
    sizes = [len(x) if isinstance(x, tuple | str) else x for x in (a, b) if isinstance(x, tuple | str | int)]
    if kind is ast.Mod and isinstance(a, str):
        return True
    return len(sizes) == 2 and (sizes[0] * sizes[1] if kind is ast.Mult else sum(sizes)) > MAX_CONSTANT_ITEMS


class Expressions:
    """Evaluates expressions over `variables`, falling back on the Python names around the function."""

    def __init__(self, source: Source, captures: Captures) -> None:
        self.source = source
        self.captures = captures
        self.variables: dict[str, Any] = {}
        self.dimensions: dict[str, tuple[Value, int]] = {}
        self.in_kernel = False
        self.in_annotation = False
        self.linear = LinearForms()

    @contextlib.contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Give ops and errors the place of this node."""
        builder = current_builder()
        outer, builder.span = builder.span, self.source.span(node)
        try:
            yield
        except Error as error:
            error.at(builder.span)
            raise
        finally:
            builder.span = outer

    def value(self, node: ast.expr) -> Any:
        if type(node) is ast.Constant:
            return node.value
        if type(node) is ast.Name and type(found := self.variables.get(node.id)) is Value:
            return found
        handler = getattr(self, f"_on_{type(node).__name__.lower()}", None)
        with self.at(node):
            if handler is None:
                raise ProgramError("this kind of expression has no meaning in PyPTO", fix="use assignments and helpers")
            found = handler(node)
            if isinstance(found, Unsupported) and not isinstance(node, ast.Name):
                found.refuse()
            return self._extent(found) if isinstance(found, DynVar) and not self.in_annotation else found

    def annotation(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = node.value
            with self.at(node):
                quoted = self.python(lambda: ast.parse(text, mode="eval").body)
            node = ast.increment_lineno(quoted, node.lineno - 1)
        outer, self.in_annotation = self.in_annotation, True
        try:
            return self.value(node)
        finally:
            self.in_annotation = outer

    def python(self, compute: Callable[[], Any]) -> Any:
        """Evaluate something constant, where Python's own complaint is the best one."""
        try:
            return as_constant(compute())
        except Error:
            raise
        except Exception as failure:
            raise ProgramError(f"this cannot be evaluated: {type(failure).__name__}: {failure}") from None

    def capture(self, key: Hashable, read: Callable[[], Any]) -> Any:
        frozen = self.source.frozen
        if frozen is None:
            return self.python(lambda: self.captures.observe(key, read))
        if key not in frozen:
            frozen[key] = read, self.python(read)  # `read` keeps alive the objects whose ids are in the key
        return frozen[key][1]

    def pure(self, function: Callable[..., Any], *args: Any) -> Any:
        """A function of its arguments alone. It is asked again later only if one of them can change."""
        if not can_change(args):
            return self.python(lambda: function(*args))
        return self.capture((function, identity_of(args)), lambda: function(*args))

    def _extent(self, symbol: DynVar) -> Any:
        if symbol.name not in self.dimensions:
            raise ProgramError(
                f"the dynamic dimension {symbol.name!r} is no axis of a parameter of `{self.source.name}`",
                fix="use it in a parameter's annotation or in bind_dynamic, or read it with pl.tensor.dim",
            )
        return memory.dim(*self.dimensions[symbol.name])

    def _on_name(self, node: ast.Name) -> Any:
        if node.id in self.variables:
            found = self.variables[node.id]
            if isinstance(found, Unusable):
                related = [(found.error.span, "it is set here")]
                raise ProgramError(found.error.cause, fix=found.error.fix, related=related)
            return found
        read = self.source.lookup(node.id)
        if read is None:
            fix = "give it a value before this line, and before the loop if an earlier iteration sets it"
            raise ProgramError(f"`{node.id}` is not defined", fix=fix, code="name")
        return self.capture((self.source, node.id), read)

    def _on_attribute(self, node: ast.Attribute) -> Any:
        siblings = self.source.siblings
        if siblings is not None and getattr(node.value, "id", "") == self.source.tree.args.args[0].arg:
            if node.attr not in siblings:
                fix = f"call one of: {', '.join(siblings)}"
                raise ProgramError(f"the program has no function `{node.attr}`", fix=fix, code="name")
            return siblings[node.attr]
        owner, name = self.value(node.value), node.attr
        if isinstance(owner, Value):
            if name == "shape":
                return tuple(memory.dim(owner, axis) for axis in range(len(owner.shape)))
            if name in ("dtype", "ndim"):
                return owner.dtype if name == "dtype" else len(owner.shape)
            fix = f"write pl.{name}(...)" if name in SPELLINGS else "use an op; it has only .shape, .dtype and .ndim"
            raise ProgramError(f"{describe(owner)} has no attribute `{name}`", fix=fix)
        if not self.source.trusted and not self._is_public(owner, name):
            raise ProgramError(f"text cannot reach `{name}`", fix="use only the names of pypto.language", code="name")
        if not is_ours(owner) or isinstance(owner, Annotation):
            return self.capture((id(owner), name), functools.partial(getattr, owner, name))
        try:
            return getattr(owner, name)
        except AttributeError:
            import difflib

            close = difflib.get_close_matches(name, dir(owner))
            fix = f"did you mean {' or '.join(close)}?" if close else "see the op reference"
            raise ProgramError(f"there is no `{ast.unparse(node)}`", fix=fix, code="name") from None

    @staticmethod
    def _is_public(owner: Any, name: str) -> bool:
        if name.startswith("_") or not is_ours(owner):
            return False
        if isinstance(owner, types.ModuleType):
            return name in getattr(owner, "__all__", (name,)) or not hasattr(owner, name)
        return isinstance(owner, enum.EnumMeta | DataType | Unsupported) or hasattr(owner, "_spellings")

    def _on_tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return tuple(self.sequence(node.elts))

    _on_list = _on_tuple

    def sequence(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            items += self._iterable(node.value) if isinstance(node, ast.Starred) else [self.value(node)]
        return items

    def _iterable(self, node: ast.expr) -> tuple[Any, ...]:
        items = self.value(node)
        with self.at(node):
            if not isinstance(items, tuple | range) or len(items[: MAX_CONSTANT_ITEMS + 1]) > MAX_CONSTANT_ITEMS:
                raise ProgramError(
                    f"{describe(items)} is not a compile-time list of at most {MAX_CONSTANT_ITEMS} items"
                )
        return tuple(items)

    def _on_dict(self, node: ast.Dict) -> dict[Any, Any]:
        if not all(isinstance(key, ast.Constant) for key in node.keys):
            raise ProgramError("the keys of a dict must be literals")
        return {self.value(key): self.value(item) for key, item in zip(node.keys, node.values, strict=True) if key}

    def _on_listcomp(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        outer, items, budget = self.variables, [], MAX_CONSTANT_ITEMS >> 4
        self.variables = dict(outer)

        def expand(generators: list[ast.comprehension]) -> None:
            nonlocal budget
            if not generators:
                items.append(self.value(node.elt))
                return
            for item in self._iterable(generators[0].iter):
                if (budget := budget - 1) < 0:
                    raise ProgramError(f"a comprehension may take {MAX_CONSTANT_ITEMS >> 4} steps", fix="use a loop")
                self.bind(generators[0].target, item)
                if all(self.constant(test) for test in generators[0].ifs):
                    expand(generators[1:])

        expand(node.generators)
        self.variables = outer
        return tuple(items)

    _on_generatorexp = _on_listcomp

    def bind(self, target: ast.expr, item: Any) -> None:
        raise NotImplementedError

    def constant(self, node: ast.expr) -> Any:
        item = self.value(node)
        if isinstance(item, Value):
            raise ProgramError(f"{describe(item)} is known only at run time", self.source.span(node))
        return item

    def _on_joinedstr(self, node: ast.JoinedStr) -> str:
        parts = [self.value(part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values]
        return "".join(describe(part) if isinstance(part, Value) else self.pure(str, part) for part in parts)

    def _on_binop(self, node: ast.BinOp) -> Any:
        return self.binary(type(node.op), self.value(node.left), self.value(node.right), node)

    def binary(self, kind: type, a: Any, b: Any, node: ast.AST) -> Any:
        function, scalar_fn, tile_op = _BINARY[kind]
        if kind in (ast.Is, ast.IsNot) or not (isinstance(a, Value) or isinstance(b, Value)):
            if _too_large(kind, a, b):
                raise ProgramError("this constant is too large to evaluate")
            # Arithmetic on a variable means the same whether or not its value happens to be known.
            truncates = kind in (ast.FloorDiv, ast.Mod) and type(a) is int and type(b) is int and min(a, b) < 0
            if truncates and any(isinstance(part, ast.Name) and part.id in self.variables for part in ast.walk(node)):
                return evaluate(scalar_fn, (a, b))
            return self.pure(function, a, b)
        if isinstance(a, DynVar) or isinstance(b, DynVar):
            return DynVar("")
        scalars = all(is_operand(x) and not type_of(x).shape for x in (a, b))
        if scalars and scalar_fn:
            return prim.scalar.apply(prim.scalar.check((scalar_fn, (self.fitting(a), self.fitting(b))), {}))
        if scalars or not tile_op:
            cause = f"this operator is not defined on {describe(a)} and {describe(b)}"
            raise OperandError(cause, fix="spell it out with other operators, or with ops")
        op = SPELLINGS[tile_op]
        if op is elementwise.cmp:
            code = ["eq", "ne", "lt", "le", "gt", "ge"].index(scalar_fn)
            mirrored = not (isinstance(a, Value) and not a.is_scalar)
            return op.apply(op.check((b, a, (0, 1, 4, 5, 2, 3)[code]) if mirrored else (a, b, code), {}))
        return op.apply(op.check((a, self.fitting(b)), {}))

    @staticmethod
    def fitting(item: Any) -> Any:
        """A literal, refused if no run-time integer can hold it."""
        if isinstance(item, tuple):
            return tuple(map(Expressions.fitting, item))
        if type(item) is int and not -(1 << 63) <= item < 1 << 63:
            if 0 < item < 1 << 64:
                return item - (1 << 64)
            raise OperandError("this integer does not fit in 64 bits", fix="write it as a float")
        return item

    def _on_unaryop(self, node: ast.UnaryOp) -> Any:
        x, kind = self.value(node.operand), type(node.op)
        if not isinstance(x, Value):
            return self.pure(_UNARY[kind], x)
        if kind is ast.UAdd:
            return x
        if kind is ast.Not:
            return prim.scalar("eq", (self.condition(x), 0))
        if x.is_scalar:
            return prim.scalar("neg", (x,)) if kind is ast.USub else prim.scalar("xor", (x, -1))
        return (elementwise.neg if kind is ast.USub else elementwise.not_)(x)

    def condition(self, item: Any) -> Any:
        if isinstance(item, Value) and not item.is_scalar:
            raise OperandError(f"{describe(item)} is no condition", fix="test a scalar, such as pl.read(x, [0, 0]) > 0")
        return item if isinstance(item, Value) else self.pure(bool, item)

    def _on_compare(self, node: ast.Compare) -> Any:
        operands = [self.value(part) for part in (node.left, *node.comparators)]
        tests = [self.binary(type(op), operands[n], operands[n + 1], node) for n, op in enumerate(node.ops)]
        return functools.reduce(lambda a, b: self.binary(ast.BitAnd, a, b, node), tests)

    def _on_boolop(self, node: ast.BoolOp) -> Any:
        def rest(values: list[ast.expr]) -> Any:
            first = self.value(values[0])
            if len(values) == 1:
                return first
            arms = (lambda: rest(values[1:]), lambda: first)
            return self._choose(first, *(arms if isinstance(node.op, ast.And) else arms[::-1]))

        return rest(node.values)

    def _on_ifexp(self, node: ast.IfExp) -> Any:
        return self._choose(self.value(node.test), lambda: self.value(node.body), lambda: self.value(node.orelse))

    def _choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Only the chosen side is evaluated, as in Python: the other may read out of bounds."""
        test = self.condition(test)
        if not isinstance(test, Value):
            return then() if test else otherwise()
        arms = []
        for compute in (then, otherwise):
            with Builder() as region:
                arms.append((region, compute()))
        (_, a), (_, b) = arms
        if same_constant(a, b) and not any(region.ops for region, _ in arms):
            return a
        wanted = common_type(type_if_any(a), type_if_any(b))
        if wanted is None:
            raise OperandError(f"the two sides, {describe(a)} and {describe(b)}, have no common type")
        regions = []
        for region, item in arms:
            with region:
                result = coerced(item, wanted)
            regions.append(region.block(results=[result]))
        return control.if_.emit({"condition": test}, [Value(wanted)], regions).result

    def _on_slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))

    def _on_subscript(self, node: ast.Subscript) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, MemRef):
            return owner
        key = self.value(node.slice)
        if isinstance(owner, Value):
            return self._part(owner, key)
        if isinstance(key, Value) and not is_ours(owner):
            raise ProgramError(
                f"a Python constant cannot be indexed by {describe(key)}, which is known only at run time",
                fix="pass the table as a tensor, or keep it in a pl.array",
            )
        if type(owner) is tuple:  # only its items can change, and they are watched where they are used
            return self.python(lambda: owner[key])
        return self.pure(operator.getitem, owner, key)

    def _part(self, owner: Value, key: Any) -> Any:
        offsets, extents, dropped = self.box(owner, key)
        if len(dropped) == len(offsets):
            return self.apply(memory.read, (owner, offsets), {})
        keywords: dict[str, Any] = {"drop_dims": dropped} if dropped else {}
        if (self.in_kernel or owner.is_tile) and not all(isinstance(n, int) for n in extents):
            # A tile's shape is fixed: it takes all that the axis could give, and the run-time extent is its valid box.
            keywords["valid_shape"] = extents
            sizes = (1,) * (len(offsets) - len(owner.shape)) + owner.shape
            extents = tuple(
                n if isinstance(n, int) or size == DYNAMIC else size - (start if isinstance(start, int) else 0)
                for n, size, start in zip(extents, sizes, offsets, strict=True)
            )
        return self.apply(SPELLINGS["slice"], (owner, extents, offsets), keywords)

    def apply(self, op: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Check and emit one op, in the form that it has where we are."""
        bound = op.check(self.fitting(args), {name: self.fitting(arg) for name, arg in keywords.items()})
        outside = None if self.in_kernel else getattr(op, "in_orchestration", None)
        return (outside or op).apply(bound)

    def box(self, owner: Value, key: Any) -> tuple[tuple[Any, ...], tuple[Any, ...], tuple[int, ...]]:
        """The offsets and extents of a subscript, and the axes that an integer index drops."""
        parts = list(key) if isinstance(key, tuple) else [key]
        rank = len(owner.shape)
        if Ellipsis in parts:
            at = parts.index(Ellipsis)
            parts[at : at + 1] = [slice(None)] * (rank - len(parts) + 1)
        if not rank or (len(parts) > rank and owner.is_tensor):
            raise OperandError(f"{describe(owner)} cannot take {len(parts)} subscripts")
        parts += [slice(None)] * (rank - len(parts))
        offsets: list[Any] = []
        extents: list[Any] = []
        for axis, part in enumerate(parts, rank - len(parts)):
            start, stop, step = (part.start, part.stop, part.step) if isinstance(part, slice) else (part, None, None)
            for bound in (start, stop):
                if bound is not None and not _is_index(bound):
                    raise OperandError(f"{describe(bound)} cannot stand in a subscript", fix="use integers from 0 up")
            if step not in (None, 1) or part is None:
                raise OperandError("a subscript can have no step and no None", fix="use pl.gather or pl.reshape")
            start = 0 if start is None else start
            offsets.append(start)
            if not isinstance(part, slice):
                extents.append(1)
                continue
            size = memory.dim(owner, axis) if axis >= 0 and stop is None else 1
            stop = size if stop is None else stop
            known = self.linear.difference(stop, start)
            if known is not None and known < 0:
                raise OperandError("this slice ends before it starts", fix="write start:stop, not start:length")
            extents.append(known if known is not None else stop if start == 0 else prim.scalar("sub", (stop, start)))
        return tuple(offsets), tuple(extents), tuple(n for n, part in enumerate(parts) if not isinstance(part, slice))


def _is_index(bound: Any) -> bool:
    return bound.is_scalar and bound.dtype.is_integer if isinstance(bound, Value) else type(bound) is int and bound >= 0
