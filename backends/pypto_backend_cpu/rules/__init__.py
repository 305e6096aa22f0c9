"""The rules for the standard primitives and constructs. Each module here lists its own in `RULES`."""

from __future__ import annotations

import importlib
import pkgutil

from ..rule import OpRule


def standard_rules() -> list[OpRule]:
    modules = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    return [rule for module in modules for rule in module.RULES]
