"""Describes all that a parse of a jit function can depend on, without parsing, and without running the user's code.

That is its syntax tree, less the places, and what each dotted name in it stands for now, through its helpers too. A
value is *plain* if its description tells it in full. A parse is *proved* to depend on nothing else if all that it has
captured was reached here, and leads only to plain values. One that calls a Python function, for example, is not.
"""

from __future__ import annotations

import ast
import copy
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import attrs
import numpy as np

from pypto_core import Error, OpDef, Span, Type, installed

from ..language import syntax
from ..language.annotations import Annotation, DynVar, MemRef
from ..language.namespaces import Namespace
from ..language.parser.captures import Captures
from ..language.parser.items import FrozenList, KnownFloat
from ..language.parser.parameters import Constant
from ..language.source import Source

DottedName = tuple[str, ...]

_LITERALS = (type(None), bool, int, str, range)
_RECORDS = (Type, Constant, syntax.Optimization, Annotation, DynVar, MemRef)
_MOST_ITEMS = 100_000
"""Lists that share their rows may hold far more items than there is time to describe."""
_ORDINARY_LOOKUPS: tuple[Any, ...] = (object.__getattribute__, types.SimpleNamespace.__getattribute__)
_MISSING = object()


class NotPlain(Exception):
    """A value that no description tells in full."""


class _Outline(NamedTuple):
    """One function's syntax tree, taken apart."""

    tokens: list[Any]
    """All of it but the places."""
    places: list[tuple[int, int, int]]
    names: list[DottedName]


def _dotted(node: ast.AST) -> DottedName:
    """Empty, unless the node is a name with attributes."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return (node.id, *reversed(parts)) if isinstance(node, ast.Name) else ()


def _outline(tree: ast.FunctionDef) -> _Outline:
    tokens: list[Any] = []
    places = []
    names: dict[DottedName, None] = {}
    owners = set()
    undecorated = copy.copy(tree)
    undecorated.decorator_list = []  # Python has run them, and the `Source` holds what they said
    pending: list[Any] = [undecorated]
    while pending:
        node = pending.pop()
        kind = type(node)
        if kind is list:
            tokens.append(len(node))
            pending += node
        elif not isinstance(node, ast.AST):
            tokens.append((node,))
        else:
            tokens.append(kind.__name__)
            if node._attributes:
                line = node.lineno  # type: ignore[attr-defined]
                places.append((line, node.col_offset, node.end_col_offset if node.end_lineno == line else 0))  # type: ignore[attr-defined]
            if kind is ast.Attribute:
                owners.add(node.value)  # type: ignore[attr-defined]
            if (kind is ast.Name or kind is ast.Attribute) and node not in owners:
                names[_dotted(node)] = None
            elif isinstance(node, ast.Compare) and _compares_identities(node):
                raise NotPlain
            for field in node._fields:
                pending.append(getattr(node, field, None))
    return _Outline(tokens, places, [name for name in names if name])


def _compares_identities(node: ast.Compare) -> bool:
    """Equal values need not be the same object, unless they are None or a bool."""
    pairs = zip(node.ops, node.comparators, strict=True)
    return any(
        isinstance(op, ast.Is | ast.IsNot) and ast.unparse(right) not in ("None", "True", "False")
        for op, right in pairs
    )


def _attribute(owner: Any, name: str) -> Any:
    """As `getattr`, where that runs none of the user's code."""
    if type(owner) is Namespace:
        return getattr(owner, name, _MISSING)
    if type(owner) is types.ModuleType:
        return vars(owner).get(name, _MISSING)
    if type(owner).__getattribute__ not in _ORDINARY_LOOKUPS:
        return _MISSING
    found = inspect.getattr_static(owner, name, _MISSING)
    return _MISSING if hasattr(type(found), "__get__") else found


def is_ours_by_name(item: Any) -> bool:
    """Whether a class or a function is the one that its name stands for in the SDK, or in a pure part of Python."""
    module = getattr(item, "__module__", None)
    if not isinstance(module, str) or module.partition(".")[0] not in ("pypto", "pypto_core", "builtins", "math"):
        return False
    return getattr(sys.modules.get(module), item.__name__, None) is item


def is_standard(op: OpDef[..., Any]) -> bool:
    """Whether an op is one of those that the `pypto` package registers."""
    table = installed().ops
    return op.name in table and table[op.name] is op and table.origin(op.name).module == "pypto.ops.plugin"


class _Read(NamedTuple):
    """A value that a parse may capture, under the key that it would give it."""

    key: Hashable
    read: Callable[[], Any]
    value: Any


class Inputs:
    """What a parse of one function can depend on. Raises `NotPlain` if it cannot even describe the function."""

    def __init__(self, entry: Source, arguments: Any) -> None:
        self.sources: list[Source] = []
        self.description: list[Any] = []
        """Equal for two parses only if, where `proves` holds of one, both give the same IR."""
        self.size = 0
        """In nodes of syntax."""
        self._places: dict[tuple[str, int, int, int], int] = {}
        self._item_count = 0
        self._reads: list[_Read] = []
        self._unproved: set[Hashable] = set()
        """The keys of reads that lead to something that is not plain."""
        self.description += self._source(entry), self._described(arguments)
        for source in self.sources:  # which grows meanwhile
            self._add_function(source)

    @property
    def places(self) -> list[Span]:
        """Those of all nodes, each once. Equal descriptions have as many, which stand for each other."""
        return list(map(Span._make, self._places))

    def proves(self, captures: Captures) -> list[int] | None:
        """If the description covers all that a parse has captured: which reads those were, for `capture`."""
        covered = {read.key: read.value for read in self._reads if read.key not in self._unproved}
        if not captures.are_among(covered):
            return None
        return [number for number, read in enumerate(self._reads) if read.key in captures]

    def capture(self, reads: list[int], captures: Captures) -> None:
        """Watch what a parse would have, so that the function still notices a change later in this process."""
        for number in reads:
            captures.observe(self._reads[number].key, self._reads[number].read)

    def _add_function(self, source: Source) -> None:
        try:
            outline = _outline(source.tree)
        except Error:  # a parse that reaches it says so
            raise NotPlain from None
        self.size += len(outline.places)
        numbers = [self._places.setdefault((source.file, *place), len(self._places)) for place in outline.places]
        self.description += outline.tokens, numbers
        assert source.function
        for name, parameter in inspect.signature(source.function).parameters.items():
            if parameter.default is not parameter.empty:
                self._follow((source, "default", name), functools.partial(getattr, parameter, "default"), ())
        own_names = source.function.__code__.co_varnames
        for first, *attributes in outline.names:
            self._follow((source, first), source.lookup(first), attributes, is_hidden=first in own_names)

    def _follow(self, key: Hashable, read: Callable[[], Any] | None, attributes: Any, is_hidden: bool = False) -> None:
        """Describe what a dotted name stands for. One that a variable hides matters only if it could be a keyword."""
        try:
            item = read() if read else _MISSING
        except (KeyError, ValueError):  # it is not bound yet
            item = _MISSING
        if item is _MISSING or (is_hidden and not isinstance(item, types.ModuleType | OpDef | Namespace)):
            self.description.append("undefined" if item is _MISSING else "hidden")
            self._unproved.add(key)
            return
        assert read
        path = [_Read(key, read, item)]
        for name in (*attributes, None):
            try:
                self.description.append((len(path), self._described(item)))
                self._reads += path
                return
            except NotPlain:
                if name is None or (found := _attribute(item, name)) is _MISSING:
                    break
            self.description.append(type(item) is types.ModuleType)
            path.append(_Read((id(item), name), functools.partial(getattr, item, name), found))
            item = found
        self.description.append("not plain")
        self._unproved.add(key)

    def _described(self, item: Any) -> Any:
        kind = type(item)
        self._item_count += 1
        if self._item_count > _MOST_ITEMS:
            raise NotPlain
        if kind in _LITERALS:
            return (item,)
        if kind is float or kind is KnownFloat:
            return kind.__name__, np.float64(item).tobytes()
        if kind in (tuple, list, FrozenList):
            return kind.__name__, *map(self._described, item)
        if isinstance(item, np.generic) and type(item.item()) in (bool, int, float):
            return self._described(item.item())
        if isinstance(item, enum.Enum) and is_ours_by_name(kind):
            return kind.__module__, kind.__name__, item.name
        if isinstance(item, _RECORDS) and is_ours_by_name(kind):
            return kind.__name__, *(self._described(getattr(item, field.name)) for field in attrs.fields(kind))
        if isinstance(item, OpDef):
            return "op", self._op_name(item)
        if isinstance(item, type | types.FunctionType | types.BuiltinFunctionType) and is_ours_by_name(item):
            return item.__module__, item.__name__
        if kind.__name__ in ("JITFunction", "Source") and is_ours_by_name(kind):
            return self._source(item if isinstance(item, Source) else item.source)
        raise NotPlain

    @staticmethod
    def _op_name(op: OpDef[..., Any]) -> str:
        is_keyword = getattr(syntax, op.function.__name__, None) is op
        if (is_keyword and op is not syntax.static_print) or is_standard(op):  # a stored parse would print nothing
            return f"{op.function.__name__} {op.name}"
        raise NotPlain

    def _source(self, source: Source) -> Any:
        """A function that is parsed at decoration holds the values of that time, which cannot be read again."""
        if source.function is None or source.frozen is not None or source.refusal or source.external or source.siblings:
            raise NotPlain
        tables = [[*table.items()] for table in (source.attributes, source.user_attributes)]
        fields = self._described(
            (source.name, source.file, source.func_type, source.is_jit, source.printed_format, tables)
        )
        if source not in self.sources:
            self.sources.append(source)
        return "function", self.sources.index(source), fields
