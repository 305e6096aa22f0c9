"""The lint contract that our plugins use no name of the SDK's that a stranger may not. api.md lists those."""

from __future__ import annotations

import ast
import importlib
import re
import runpy
from collections.abc import Iterable, Iterator
from pathlib import Path

import pypto.language as pl
from pypto.ops.standard import SPELLINGS

ROOT = Path(__file__).parents[1]
_SDK = ("pypto", "pypto_core")


def public_names() -> set[str]:
    listed = runpy.run_path(str(ROOT / "docs/generate_api.py"))["listed"]() | {"pypto.language": pl.__all__}
    names = {*listed, *(f"{module}.{name}" for module, names in listed.items() for name in names)}
    for module in {op.function.__module__ for op in SPELLINGS.values()}:  # the ops of ops.md, each in its section
        own = vars(importlib.import_module(module))
        names |= {module, *(f"{module}.{n}" for n, item in own.items() if any(item is op for op in SPELLINGS.values()))}
    return names


def _used(text: str) -> Iterator[str]:
    """The names that a file imports from other packages, and those that it reaches through a module."""
    nodes = list(ast.walk(ast.parse(text)))
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for node in nodes
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level)
        for alias in node.names
    }
    yield from imported.values()
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in imported:
            yield f"{imported[node.value.id]}.{node.attr}"


def private_uses(files: Iterable[Path], packages: tuple[str, ...] = _SDK) -> list[str]:
    """Each use of a name of these packages that is not public, as "file: name"."""
    public = public_names()
    modules = {name.rpartition(".")[0] for name in public} - {""}
    found = []
    for file in files:
        text = file.read_text("utf-8")
        text = re.sub(r"\$\{?(\w+)\}?", r"\1", text) if file.suffix == ".in" else text
        for name in set(_used(text)):
            owner = name.rpartition(".")[0]
            is_member = owner in public and owner not in modules  # of a public class, which lists its own
            if name.partition(".")[0] in packages and name not in public | modules and not is_member:
                found.append(f"{file}: {name}")
    return sorted(found)


def bundled_plugins() -> list[Path]:
    folders = ("plugins", "runtimes", "backends")
    return [file for folder in folders for file in (ROOT / folder).rglob("*.py") if "tests" not in file.parts[-3:]]


if __name__ == "__main__":
    problems = private_uses(bundled_plugins())
    raise SystemExit(
        "\n".join(["Not public; use another name, or list it in docs/api.md:", *problems]) if problems else 0
    )
