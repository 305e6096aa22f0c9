"""Public names whose modules are imported at first use, so that a program pays only for what it names."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def import_late(
    package: dict[str, Any], modules: Mapping[str, str], otherwise: Callable[[str], Any] | None = None
) -> None:
    """Give a package, by its `globals()`, each of these names from the module beside it.

    `otherwise` is asked for any other name that the package lacks. A type checker needs the imports spelt out too.
    """

    def find(name: str) -> Any:
        if name in modules:
            module = importlib.import_module(modules[name], package["__name__"])
            return package[name] if name in package else package.setdefault(name, getattr(module, name))
        if otherwise:
            return otherwise(name)
        raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")

    package.update(__getattr__=find, __dir__=lambda: sorted({*package, *modules}))
