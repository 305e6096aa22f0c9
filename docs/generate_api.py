"""Brings the signatures in api.md up to date. A module gives the names in its `__all__`, or else those listed there."""

from __future__ import annotations

import dataclasses
import enum
import importlib
import inspect
import re
from pathlib import Path
from typing import Any

import attrs

from pypto_core import OpDef

PAGE = Path(__file__).with_name("api.md")
_SECTION = re.compile(r"(?ms)^(## `(\S+)`\n.*?```text\n)(.*?)(```)")
_INTERNAL = {
    "CompiledProgram": {"__init__", "call", "with_config", "write_outputs"},
    "JITFunction": {"__init__", "is_fully_annotated_entry", "is_pypto_function"},
    "BaseSession": {"tracked"},
    "OpDef": {"bind", "defaults", "kinds"},
}
"""Members that only the SDK's own packages use."""


def listed() -> dict[str, list[str]]:
    """The public names, by module."""
    sections = _SECTION.findall(PAGE.read_text("utf-8"))
    return {module: re.findall(r"(?m)^\w+", text) for _, module, text, _ in sections}


def _default(item: Any) -> str:
    if item is attrs.NOTHING:
        return "..."
    plain = item is None or isinstance(item, int | float | str | tuple)
    return repr(item) if plain else item.name if isinstance(item, enum.Enum) else "..."


def _parameters(function: Any) -> str:
    """Without annotations, which each Python prints in its own way."""
    words: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word[0] == "*" for word in words):
            words.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f"={_default(parameter.default)}"
        words += [f"{stars}{parameter.name}{default}"] * (parameter.name not in ("self", "cls"))
    return f"({', '.join(words)})"


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("pypto")


def _class(name: str, kind: type) -> list[str]:
    if issubclass(kind, enum.Enum):
        return [f"{name}: {', '.join(kind.__members__)}"]
    is_record = attrs.has(kind) or dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    private_bases = [base for base in kind.__bases__ if base.__name__.startswith("_")]
    defined = {member: item for owner in (*private_bases, kind) for member, item in vars(owner).items()}
    members = {member: item for member, item in defined.items() if member not in _INTERNAL.get(name, ())}
    is_built = is_record or ("__init__" in members and not getattr(kind, "_is_protocol", False))
    bases = [base.__name__ for base in kind.__bases__ if _is_ours(base) or issubclass(base, Exception)]
    bases = [base for base in bases if not base.startswith("_")]
    head = f"{name}{_parameters(kind) if is_built else ''}{''.join(f' < {base}' for base in bases)}"
    fields = {*(inspect.signature(kind).parameters if is_record else ()), *getattr(kind, "_fields", ())}
    own = {
        member: getattr(item, "__func__", item)
        for member, item in members.items()
        if (member[0] != "_" or member == "__call__") and member not in fields
    }
    return [head, *(f"    .{line}" for member in sorted(own) for line in _entry(member, own[member]))]


def _entry(name: str, item: Any) -> list[str]:
    if isinstance(item, OpDef):
        return [f"{name}{_parameters(item.function)}"]
    if inspect.isclass(item) and _is_ours(item):
        return _class(name, item)
    if inspect.isfunction(inspect.unwrap(item) if callable(item) else None):
        return [f"{name}{_parameters(item)}"]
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
