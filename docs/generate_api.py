"""Brings the signatures in api.md up to date. A module gives the names in its `__all__`, or else those listed there."""

from __future__ import annotations

import ast
import dataclasses
import enum
import importlib
import inspect
import re
import textwrap
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from pypto_core import Construct, OpDef

PAGE = Path(__file__).with_name("api.md")
_SECTION = re.compile(r"(?ms)^(## `(\S+)`\n.*?```text\n)(.*?)(```)")
_INTERNAL = {
    "CompiledProgram": {"__init__", "call", "with_config", "write_outputs"},
    "JITFunction": {"__init__", "is_fully_annotated_entry", "is_pypto_function"},
    "BaseSession": {"tracked"},
    "Builder": {"expanding", "knows_boxes", "whole_ops"},
    "cached_property": {"__init__"},  # it is that of functools on later Pythons
    "Composite": {"implied", "in_orchestration", "slices", "synonyms", "update_kind"},
    "OpDef": {"bind", "defaults", "kinds", "program_rule"},
}
"""Members that only the SDK's own packages use."""
_OPERATORS = ("__call__", "__getitem__")


def listed(page: Path = PAGE) -> dict[str, list[str]]:
    """The public names, by module."""
    sections = _SECTION.findall(page.read_text("utf-8"))
    return {module: re.findall(r"(?m)^\w+", text) for _, module, text, _ in sections}


def _default(item: Any) -> str:
    if item is attrs.NOTHING:
        return "..."
    if isinstance(item, enum.Enum):
        return item.name
    return repr(item) if item is None or isinstance(item, int | float | str) or type(item) is tuple else "..."


def _typed(name: str, annotation: Any, separator: str = ": ") -> str:
    """Only as the source spells it: each Python prints an evaluated type in its own way."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if annotation in (bool, int, float, str):
        annotation = annotation.__name__
    return f"{name}{separator}{annotation}" if isinstance(annotation, str) else name


def _parameters(function: Any) -> str:
    words: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word[0] == "*" for word in words):
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        word = _typed(stars + parameter.name, parameter.annotation)
        if parameter.name not in ("self", "cls"):
            words.append(word if parameter.default is parameter.empty else f"{word} = {_default(parameter.default)}")
    return f"({', '.join(words)})"


def _function(name: str, function: Any) -> str:
    return _typed(name + _parameters(function), inspect.signature(function).return_annotation, " -> ")


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("pypto")


def _set_by_init(kind: type) -> Iterator[tuple[str, Any]]:
    """The attributes that `__init__` gives a type."""
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(vars(kind)["__init__"])))):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Attribute):
            yield node.target.attr, ast.unparse(node.annotation)


def members(name: str, kind: type) -> dict[str, Any]:
    """The public methods, properties and class attributes that a class itself defines, its fields aside."""
    is_record = attrs.has(kind) or dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    hidden = {*_INTERNAL.get(name, ()), *(inspect.signature(kind).parameters if is_record else ())}
    return {
        member: getattr(item, "__func__", item)
        for member, item in vars(kind).items()
        if (member[0] != "_" or member in _OPERATORS) and member not in hidden
    }


def _class(name: str, kind: type) -> list[str]:
    if issubclass(kind, enum.Enum):
        return [f"{name}: {', '.join(kind.__members__)}"]
    is_record = attrs.has(kind) or dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    has_init = "__init__" in vars(kind) and "__init__" not in _INTERNAL.get(name, ())
    has_init = has_init and not getattr(kind, "_is_protocol", False)
    bases = [base.__name__ for base in kind.__bases__ if _is_ours(base) or issubclass(base, Exception)]
    head = name + (_parameters(kind) if is_record or has_init else "") + "".join(f" < {base}" for base in bases)
    types = {} if is_record else {**inspect.get_annotations(kind), **dict(_set_by_init(kind) if has_init else ())}
    lines = {
        member: _typed(member, annotation)
        for member, annotation in types.items()
        if member[0] != "_" and member not in _INTERNAL.get(name, ())
    }
    for member, item in members(name, kind).items():
        (lines[member],) = _entry(member if callable(item) else lines.get(member, member), item)
    return [head, *(f"    .{lines[member]}" for member in sorted(lines))]


def _entry(name: str, item: Any) -> list[str]:
    if isinstance(item, Construct):
        return [f"{name}{_parameters(item.function)}  # a construct"]
    if isinstance(item, OpDef):
        return [_function(name, item.function)]
    if inspect.isclass(item) and _is_ours(item):
        return _class(name, item)
    if inspect.isfunction(inspect.unwrap(item) if callable(item) else None):
        return [_function(name, item)]
    if getter := getattr(item, "fget", None) or getattr(item, "func", None):
        return [_typed(name, inspect.signature(getter).return_annotation)]
    return [f"{name} = {item!r}" if isinstance(item, int | str) else name]


def generated() -> str:
    names_in, seen = listed(), dict[int, str]()

    def section(found: re.Match[str]) -> str:
        module = importlib.import_module(found[2])
        lines: list[str] = []
        for name in getattr(module, "__all__", names_in[found[2]]):
            item = getattr(module, name)
            home = seen.setdefault(id(item), found[2]) if callable(item) else found[2]
            lines += _entry(name, item) if home == found[2] else [f"{name}  # as in {home}"]
        return found[1] + "".join(f"{line}\n" for line in lines) + found[4]

    return _SECTION.sub(section, PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(generated(), "utf-8")
