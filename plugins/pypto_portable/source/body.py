"""Reads a function as upstream's parser would, to learn a `Fact` about each of its expressions.

That parser reads each line once: it unrolls nothing, and takes both arms of every `if`. Shapes and dtypes come from
the ops that our own parser has emitted for the same node.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs

from pypto.ops import control
from pypto.ops.function_attributes import SUB_WORKER
from pypto_core import DataType, Function, FunctionSource, FunctionType, Op, Program, Span

from ..placement import ops_in_kernels
from .facts import EXTENT, INDEX_VARIABLE, UNKNOWN, Fact, bound, of_constant, promoted
from .signatures import LOADS, SPELLINGS, Level, Spelling

MISSING: Any = object()
"""The value of a name that nothing outside the body defines."""

_ANNOTATED_LEVELS = {"Tensor": Level.TENSOR, "Tile": Level.TILE}
_GIVE_INDICES = ("dim", "get_block_idx", "get_block_num", "get_subblock_idx")
_GIVE_TENSORS = ("store", "mscatter")
_GIVE_VIEWS = ("assemble", "create", "create_tensor", "reshape", "slice", "transpose", "view", "store")


class Rebinding(NamedTuple):
    """An assignment to a name that the same block, or one around it, has bound."""

    name: str
    old: Fact
    new: Fact
    is_same_block: bool


class _Binding(NamedTuple):
    fact: Fact
    blocks: tuple[int, ...]
    """The blocks around the assignment, by their `id`."""


def dotted(node: ast.AST) -> str:
    """`a.b.c` as text, or "" for any other expression."""
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return f"{owner}.{node.attr}" if owner else ""
    return node.id if isinstance(node, ast.Name) else ""


def word_of(node: ast.AST | None) -> str:
    """For a call of `pl.NAME`, that NAME."""
    name = dotted(node.func) if isinstance(node, ast.Call) else ""
    return name.removeprefix("pl.") if name.startswith("pl.") else ""


def keywords_of(call: ast.expr) -> dict[str | None, ast.expr]:
    """Empty for any other expression."""
    return {keyword.arg: keyword.value for keyword in getattr(call, "keywords", ())}


def annotation_name(node: ast.expr | None) -> str:
    """The word that names the kind of an annotation, such as "Tensor" for `pl.Out[pl.Tensor[...]]`."""
    if isinstance(node, ast.Subscript):
        outer = annotation_name(node.value)
        return annotation_name(node.slice) if outer in ("Out", "InOut") else outer
    return dotted(node).rpartition(".")[2] if node else ""


def _is_output(annotation: ast.expr | None) -> bool:
    return isinstance(annotation, ast.Subscript) and annotation_name(annotation.value) in ("Out", "InOut")


class Bodies:
    """The `Body` of each function of a program, read when it is first asked for."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._read: dict[str, Body] = {}

    def of(self, function: Function) -> Body | None:
        """None for printed IR, which is not how its user wrote it, and for a sub-worker, which nobody parses."""
        if function.source is None or function.source.printed_format or SUB_WORKER in function.attributes:
            return None
        if function.name not in self._read:
            self._read[function.name] = Body(function, function.source, self)
        return self._read[function.name]


class Body:
    """One function. `body[node]` is the fact about an expression."""

    def __init__(self, function: Function, source: FunctionSource, bodies: Bodies) -> None:
        self.function, self.source, self._bodies = function, source, bodies
        signature = source.tree.args
        self.parameters = [
            p for p in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs) if p.arg != "self"
        ]
        self.levels: dict[Span, Level] = {}
        """The level at which the op at each place works."""
        self.rebindings: dict[ast.AST, Rebinding] = {}
        self.outside_names: set[ast.Name] = set()
        """The uses of names that the body has not bound."""
        self.stale_names: set[ast.AST] = set()
        """The uses of names that were passed as an `Out` or an `InOut`, and not bound anew since."""
        self.returned = UNKNOWN
        self._written_by_calls: dict[str, ast.Name] = {}
        self._facts: dict[ast.AST, Fact] = {}
        self._ops: dict[Span | None, list[Op]] = {}
        for op in function.body.walk():
            self._ops.setdefault(op.span, []).append(op)
        self._blocks: tuple[int, ...] = ()
        self._names = {p.arg: _Binding(self._parameter(p), (id(source.tree.body),)) for p in self.parameters}
        self._block(source.tree.body)

    def __getitem__(self, node: ast.AST) -> Fact:
        return self._facts.get(node, UNKNOWN)

    def ops_at(self, node: ast.AST) -> list[Op]:
        """What our parser has emitted for a node: nothing in an arm that a constant rules out."""
        return self._ops.get(self.source.span(node), [])

    @functools.cached_property
    def in_kernels(self) -> set[Op]:
        return ops_in_kernels(self.function)

    @functools.cached_property
    def first_calls(self) -> dict[str, ast.Call]:
        """By the name that is called. The jit decorator types a helper once, by the first call of it in the text."""
        calls = (node for node in ast.walk(self.source.tree) if isinstance(node, ast.Call))
        return {dotted(call.func): call for call in sorted(calls, key=self.source.span, reverse=True)}

    def callee(self, call: ast.Call) -> Body | None:
        """For a plain call of one of the program's functions, that function as this call has it parsed."""
        ops = [op for op in self.ops_at(call) if op.definition is control.call and not word_of(call)]
        return self._bodies.of(self._bodies.program.functions[ops[0]["callee"]]) if ops else None

    def matched(self, call: ast.Call) -> list[tuple[ast.arg, ast.expr]]:
        """Each of this function's parameters that a call of it gives, with its argument."""
        named = {keyword.arg: keyword.value for keyword in call.keywords}
        by_keyword = [(parameter, named[parameter.arg]) for parameter in self.parameters if parameter.arg in named]
        return [*zip(self.parameters, call.args, strict=False), *by_keyword]

    def outside(self, node: ast.expr) -> Any:
        """The Python value of a dotted name from outside the body, or `MISSING`."""
        if isinstance(node, ast.Attribute):
            owner = self.outside(node.value)
            return MISSING if owner is MISSING else getattr(owner, node.attr, MISSING)
        read = self.source.lookup(node.id) if node in self.outside_names and isinstance(node, ast.Name) else None
        try:
            return read() if read else MISSING
        except (KeyError, ValueError):  # it has been deleted since
            return MISSING

    def _parameter(self, parameter: ast.arg) -> Fact:
        kind = annotation_name(parameter.annotation)
        value = next((value for value in self.function.params if value.name == parameter.arg), None)
        if kind in _ANNOTATED_LEVELS:
            return Fact(_ANNOTATED_LEVELS[kind], value.type if value else None, is_variable=True)
        if kind != "Scalar" or value is None:
            return UNKNOWN
        if self.source.is_jit:  # its value is written in, where the call gives one
            return Fact(is_literal=True, folds=True)
        return Fact(dtype=value.dtype, is_variable=True)

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        self._blocks += (id(statements),)
        for statement in statements:
            self._statement(statement)
        self._blocks = self._blocks[:-1]

    def _statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            self._assignment(node, node.value)
        elif isinstance(node, ast.For):
            self._loop(node)
        elif isinstance(node, ast.If):
            self._branch(node)
        elif isinstance(node, ast.While):
            self._expression(node.test)
            self._block(node.body)
        elif isinstance(node, ast.With):
            for item in node.items:
                self._expression(item.context_expr)
                if item.optional_vars:
                    self._bind(item.optional_vars, UNKNOWN)
            self._block(node.body)
        elif isinstance(node, ast.Return) and node.value:
            self.returned = self._expression(node.value)
        elif isinstance(node, ast.AugAssign):
            self._expression(node.value)
            self._bind(node.target, UNKNOWN)
        else:
            self._children(node)

    def _assignment(self, node: ast.Assign | ast.AnnAssign, value: ast.expr) -> None:
        fact = self._expression(value)
        if isinstance(node, ast.AnnAssign):  # its annotation may change a scalar's dtype
            self._bind(node.target, bound(attrs.evolve(fact, dtype=None, type=None)))
            return
        of_shape = value.value if isinstance(value, ast.Subscript) else value
        is_written_in = self.source.is_jit and isinstance(of_shape, ast.Attribute) and of_shape.attr == "shape"
        for target in node.targets:
            old = self._names.get(target.id) if isinstance(target, ast.Name) else None
            if old and self._blocks[: len(old.blocks)] == old.blocks and word_of(value) != "yield_":
                self.rebindings[node] = Rebinding(dotted(target), old.fact, fact, old.blocks == self._blocks)
            fact = attrs.evolve(fact, is_untraced=self._loses_track(value, old))
            self._bind(target, fact, is_written_in=is_written_in or word_of(value) == "dynamic")

    def _loses_track(self, value: ast.expr, old: _Binding | None) -> bool:
        word = word_of(value)
        if isinstance(value, ast.Name | ast.Subscript):
            return self[getattr(value, "value", value)].is_untraced
        if not isinstance(value, ast.Call) or word not in SPELLINGS:
            return False
        if word == "create_tensor":
            return all(keyword.arg != "dtype" for keyword in value.keywords)
        if word in ("slice", "reshape"):
            return bool(value.args) and (self[value.args[0]].is_untraced or not isinstance(value.args[0], ast.Name))
        return old is None or old.fact.is_untraced  # any other op is taken to keep the name's shape

    def _bind(self, target: ast.expr, fact: Fact, *, is_written_in: bool = False) -> None:
        if isinstance(target, ast.Name):
            self._written_by_calls.pop(target.id, None)
            old = self._names.get(target.id)
            blocks = old.blocks if old and self._blocks[: len(old.blocks)] == old.blocks else self._blocks
            self._names[target.id] = _Binding(EXTENT if is_written_in else bound(fact), blocks)
        elif isinstance(target, ast.Tuple | ast.List):
            parts = fact.parts if fact.parts and len(fact.parts) == len(target.elts) else [UNKNOWN] * len(target.elts)
            for element, part in zip(target.elts, parts, strict=True):
                self._bind(element, part, is_written_in=is_written_in)
        elif isinstance(target, ast.Starred):
            self._bind(target.value, UNKNOWN)
        else:
            self._children(target)

    def _loop(self, node: ast.For) -> None:
        self._expression(node.iter)
        index = INDEX_VARIABLE if word_of(node.iter) else UNKNOWN
        carries = [self[k.value] for k in getattr(node.iter, "keywords", ()) if k.arg == "init_values"]
        if carries:
            carried = Fact(parts=tuple(attrs.evolve(part, type=None) for part in carries[0].parts or ()))
            index = carried if word_of(node.iter) == "while_" else Fact(parts=(index, carried))
        self._bind(node.target, index)
        self._block(node.body)
        if word_of(node.iter) != "spmd":  # the next iteration passes the same name again
            inside = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
            bound_here = {name.id for name in inside if isinstance(name.ctx, ast.Store)}
            passed = (name for name in inside if self._written_by_calls.get(name.id) is name)
            self.stale_names.update(name for name in passed if name.id not in bound_here)

    def _branch(self, node: ast.If) -> None:
        self._expression(node.test)
        before, written_before = dict(self._names), dict(self._written_by_calls)
        self._block(node.body)
        after_first, self._names = self._names, before
        written_by_first, self._written_by_calls = self._written_by_calls, written_before
        self._block(node.orelse)
        self._written_by_calls |= written_by_first
        for name, first in after_first.items():
            second = self._names.setdefault(name, first)
            if first.fact != second.fact:
                level = first.fact.level if first.fact.level is second.fact.level else None
                self._names[name] = _Binding(Fact(level, is_variable=True), second.blocks)

    def _children(self, node: ast.AST) -> list[Fact]:
        facts = []
        for child in ast.iter_child_nodes(node):
            facts += [self._expression(child)] if isinstance(child, ast.expr) else self._children(child)
        return facts

    def _expression(self, node: ast.expr) -> Fact:
        self._facts[node] = self._fact_of(node, self._children(node))
        return self._facts[node]

    def _fact_of(self, node: ast.expr, children: list[Fact]) -> Fact:
        is_variable = any(child.is_variable for child in children)
        if isinstance(node, ast.Constant):
            return of_constant(node.value, is_literal=True)
        if isinstance(node, ast.Name):
            return self._name(node)
        if isinstance(node, ast.Tuple | ast.List):
            return Fact(parts=tuple(children), is_variable=is_variable)
        if isinstance(node, ast.Compare | ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not):
            return Fact(dtype=DataType.BOOL, is_variable=is_variable)
        if isinstance(node, ast.BinOp | ast.UnaryOp):
            return self._arithmetic(node, children)
        if isinstance(node, ast.Attribute):
            is_shape = node.attr == "shape" and children[0].level
            return Fact(parts=()) if is_shape else UNKNOWN
        if isinstance(node, ast.Subscript):
            return self._subscript(node)
        return self._call(node) if isinstance(node, ast.Call) else UNKNOWN

    def _name(self, node: ast.Name) -> Fact:
        if node.id in self._written_by_calls:
            self.stale_names.add(node)
        if node.id in self._names:
            return self._names[node.id].fact
        self.outside_names.add(node)
        return of_constant(self.outside(node), is_literal=self.source.is_jit)

    @staticmethod
    def _arithmetic(node: ast.BinOp | ast.UnaryOp, operands: list[Fact]) -> Fact:
        if level := next((operand.level for operand in operands if operand.level), None):
            return Fact(level, is_computed=True, is_variable=True)
        dtypes = [operand.dtype for operand in operands]
        if all(operand.folds for operand in operands):
            is_float = isinstance(node.op, ast.Div) or DataType.FP32 in dtypes
            is_whole = set(dtypes) == {DataType.INDEX} and not isinstance(node.op, ast.Pow)
            return Fact(dtype=DataType.FP32 if is_float else DataType.INDEX if is_whole else None, folds=True)
        is_variable = any(operand.is_variable for operand in operands)
        return Fact(dtype=functools.reduce(promoted, dtypes), is_variable=is_variable)

    def _subscript(self, node: ast.Subscript) -> Fact:
        owner = self[node.value]
        if isinstance(node.value, ast.Attribute) and node.value.attr == "shape":
            return EXTENT
        if owner.parts is not None:
            place = node.slice.value if isinstance(node.slice, ast.Constant) else None
            part = owner.parts[place] if type(place) is int and place < len(owner.parts) else UNKNOWN
            return attrs.evolve(part, is_literal=False, folds=False)
        keys = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        result = self._result_at(node, ("read", "slice", "op.slice_view"))
        if result and result.is_scalar:
            return Fact(dtype=result.dtype, is_variable=True)
        if result or any(isinstance(key, ast.Slice) for key in keys):
            return Fact(owner.level, is_computed=owner.is_computed, is_variable=True)
        return UNKNOWN

    def _result_at(self, node: ast.AST, names: Sequence[str] = ()) -> Any:
        ops = [op for op in self.ops_at(node) if len(op.results) == 1 and (not names or op.name in names)]
        return ops[-1].result if ops else None

    def _call(self, node: ast.Call) -> Fact:
        word = word_of(node)
        if word == "yield_":
            yielded = tuple(attrs.evolve(self[arg], type=None) for arg in node.args)
            return yielded[0] if len(yielded) == 1 else Fact(parts=yielded)
        if word in SPELLINGS:
            return self._op(node, SPELLINGS[word])
        callee = self.callee(node)
        if callee is None:
            return UNKNOWN
        if callee.function.func_type is not FunctionType.Inline:
            outputs = (arg for parameter, arg in callee.matched(node) if _is_output(parameter.annotation))
            self._written_by_calls.update({arg.id: arg for arg in outputs if isinstance(arg, ast.Name)})
        return _levels_only(callee.returned)

    def _op(self, node: ast.Call, spelling: Spelling) -> Fact:
        operands = [self[arg] for arg in (*node.args, *(keyword.value for keyword in node.keywords))]
        level = spelling.level or next((operand.level for operand in operands if operand.level), None)
        if level:
            self.levels[self.source.span(node)] = level
        if spelling.name in _GIVE_INDICES:
            self.stale_names.difference_update(node.args)
            return Fact(dtype=DataType.INDEX, is_variable=spelling.name != "dim")  # a static extent is folded
        if spelling.name in ("min", "max"):
            return Fact(is_variable=any(operand.is_variable for operand in operands))
        result = self._result_at(node, (getattr(self.outside(node.func), "name", ""),))
        if spelling.name == "read" or (result and result.is_scalar):
            is_exact = result and spelling.name in ("read", "cast")
            return Fact(dtype=result.dtype if is_exact else None, is_variable=True)
        if spelling.name in _GIVE_TENSORS:
            level = Level.TENSOR
        elif spelling.name.startswith("tpop"):
            level = Level.TILE
        elif spelling.level and operands and operands[0].level not in (None, level) and spelling.name not in LOADS:
            level = None  # it is refused, and what follows is judged once that is mended
        is_computed = spelling.name not in _GIVE_VIEWS
        return Fact(level, result.type if result else None, is_computed=is_computed, is_variable=True)


def _levels_only(fact: Fact) -> Fact:
    """What a caller can rely on of a helper's result."""
    return Fact(fact.level, parts=fact.parts and tuple(map(_levels_only, fact.parts)))
