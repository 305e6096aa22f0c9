"""Write the op reference and the editor stubs from the definitions: `python docs/generate_ops.py`."""

from __future__ import annotations

import ast
import enum
import inspect
import itertools
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from typing import Any

import pypto.language as pl
import pypto.language.distributed as pld
from pypto.language.annotations import Annotation
from pypto.language.namespaces import Namespace
from pypto.ops import distributed
from pypto.ops.standard import SPELLINGS
from pypto_core import OpDef

ROOT = Path(__file__).parents[1]
INTRODUCTION = """\
<!-- Written by generate_ops.py. Edit the definitions in pypto/ops, and run it again. -->
# Ops

Every op runs on `sim` and `cpu`. `ascend` [refuses](ascend.md) what the chip cannot do, at its line.
A name without a namespace also stands under `pl.tile` and `pl.tensor`, unless that
namespace has an entry of its own. In a kernel, an op that computes takes a tile or a tensor alike, and loads a tensor
whole. A `tmp` or `tmp_tile` is scratch for the chip, and is not written here. An op that is said to change a tile in
place does so when it is called as a statement. [compatibility.md](compatibility.md) lists the
differences from upstream. The ops of `pld` are for programs with [several ranks](ranks.md).
"""
STUB_HEAD = """\
# Written by docs/generate_ops.py.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="override"
import os
from typing import Any, Protocol, TypeAlias"""


def spelt(default: Any) -> str:
    if isinstance(default, enum.Enum):
        return f"{'pld' if isinstance(default, distributed.kinds.ENUMS) else 'pl'}.{default}"
    return repr(default).replace("'", '"')


def parameters(op: OpDef[..., Any], typed: bool) -> str:
    """In a stub, a parameter that may take a run-time value is Any: the parser, not the type checker, judges those."""
    parts: list[str] = []
    for name, parameter in op.signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        has_default = parameter.default is not parameter.empty
        if typed:
            plain = parameter.annotation if parameter.annotation in ("bool", "int", "str", "DataType") else "Any"
            parts.append(f"{name}: {plain}" + " = ..." * has_default)
        else:
            parts.append(f"{name}={spelt(parameter.default)}" if has_default else name)
    if typed and (others := optional_synonyms(op)):
        parts += [] if "*" in parts else ["*"]
        parts += [f"{name}: Any = ..." for name in others]
    return ", ".join(parts)


def optional_synonyms(op: OpDef[..., Any]) -> list[str]:
    """Other keywords for its optional parameters. A required one keeps one name, so that leaving it out is flagged."""
    own = op.signature.parameters
    optional = [name for name in list(own)[1:] if own[name].default is not own[name].empty]
    return [word for word, name in getattr(op, "synonyms", {}).items() if name in optional and word not in own]


def sections(prefix: str, spellings: dict[str, Any]) -> list[str]:
    """A table for each module of ops."""
    lines = []
    ops = sorted(set(spellings.values()), key=lambda op: (op.function.__module__, op.name))
    for module, members in itertools.groupby(ops, lambda op: op.function.__module__):
        lines += [f"## {module.rpartition('.')[2].capitalize()}\n", f"{inspect.getdoc(sys.modules[module])}\n"]
        lines += ["| Op | Meaning |", "|---|---|"]
        for op in members:
            others = [f"{prefix}.{name}" for name, same in spellings.items() if same is op]
            others.remove(repr(op))
            notes = [f"Also {', '.join(f'`{name}`' for name in others)}."] if others else []
            notes += [f"Changes a tile `{op.updates}` in place."] if op.updates else []
            lines.append(f"| `{op!r}({parameters(op, False)})` | {' '.join([*str(op.__doc__).split(), *notes])} |")
        lines.append("")
    return lines


def reference() -> str:
    return "\n".join([INTRODUCTION, *sections("pl", SPELLINGS), *sections("pld", distributed.SPELLINGS)])


def declaration(name: str, item: Any, receiver: str = "") -> str:
    if not isinstance(item, OpDef):
        return f"{name}: {type(item).__name__ if isinstance(item, enum.Enum | int) else 'Any'}"
    is_variadic = list(item.defaults) == ["values"] or name.endswith("submit")
    written = "*args: Any, **options: Any" if is_variadic else parameters(item, True)
    doc = textwrap.indent(f'"""{inspect.cleandoc(str(item.__doc__))}"""', "    ")
    return f"def {name}({', '.join(filter(None, [receiver, written]))}) -> Any:\n{doc}"


def namespace_class(name: str, members: dict[str, Any], base: str = "") -> str:
    body = "\n".join(declaration(key, item, "self") for key, item in members.items())
    return f"class {name}{base and f'({base})'}:\n{textwrap.indent(body, '    ')}"


def annotation_stub(name: str, item: Any) -> str:
    """`pl.Tensor[[M, 128], pl.FP32]` is no type by Python's rules, and each checker lets it pass in its own way.

    mypy does not look into the subscript of a variable that is Any. pyright reads the subscript of a class with
    `__class_getitem__` as a value, and an empty protocol on Any accepts anything. Only pyright evaluates a test of
    `os.name`, so it sees the class alone, while mypy sees both declarations and keeps the first.
    """
    if not hasattr(item, "__class_getitem__"):
        return f"{name}: TypeAlias = Any"
    return f'''\
if os.name == "mypy":
    {name}: Any
else:
    class {name}(Any, Protocol):  # type: ignore
        """{inspect.getdoc(item)}"""
        def __class_getitem__(cls, parts: Any) -> Any: ...'''


def is_annotation(item: Any) -> bool:
    if isinstance(item, type):
        return item is pl.constexpr or (hasattr(item, "__class_getitem__") and not issubclass(item, enum.Enum))
    return item is pl.IntLike or isinstance(item, Annotation)


def stubs(module: ModuleType, shared: dict[str, Any]) -> str:
    """`shared` has the ops that stand both in the module and in its namespaces."""
    public = {name: getattr(module, name) for name in vars(module)["__all__"]}
    lines = [STUB_HEAD, f"__all__ = {list(public)}"]
    for name, item in list(public.items()):
        if is_annotation(item):
            lines.append(annotation_stub(name, public.pop(name)))
    for node in ast.parse(inspect.getsource(module)).body:
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if alias.name in public and not isinstance(public[alias.name], OpDef) and not alias.asname:
                lines.append(f"from {'.' * node.level}{node.module} import {alias.name} as {alias.name}")  # type: ignore[attr-defined]
                del public[alias.name]
    if "DataType" not in vars(module):
        lines.append("from pypto_core import DataType")
    if shared:
        lines += [namespace_class("_Ops", shared), "_ops: _Ops"]
    for name, item in public.items():
        if name in shared:
            lines.append(f"{name} = _ops.{name}")
        elif isinstance(item, Namespace) and name != "op":
            members = {key: getattr(item, key) for key in dir(item)}
            own = {key: member for key, member in members.items() if shared.get(key) is not member}
            lines += [namespace_class(f"_{name.title()}", own, "_Ops" * (own != members)), f"{name}: _{name.title()}"]
        else:
            lines.append(f"{name} = {item.__name__}" if isinstance(item, type) else declaration(name, item))
    return "\n".join(lines) + "\n"


def generated() -> dict[Path, str]:
    shared = {name: op for name, op in sorted(SPELLINGS.items()) if "." not in name}
    return {
        ROOT / "docs/ops.md": reference(),
        ROOT / "pypto/language/__init__.pyi": stubs(pl, shared),
        ROOT / "pypto/language/distributed.pyi": stubs(pld, {}),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
