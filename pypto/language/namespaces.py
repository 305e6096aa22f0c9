"""`pl.tile`, `pl.tensor`, `pl.system` and the like, and `pl.op`, which reaches every registered op."""

from __future__ import annotations

import keyword
import types
from collections.abc import Callable, Mapping
from typing import Any

from pypto_core.plugins import installed

from ..ops.standard import SPELLINGS


class Namespace:
    """Ops by name, each looked up when it is first used."""

    def __init__(self, name: str, spellings: Callable[[], Mapping[str, Any]]) -> None:
        self._name, self._spellings = name, spellings

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in (spellings := self._spellings()):
            raise AttributeError(f"pl.{self._name} has no `{name}`")
        setattr(self, name, spellings[name])
        return spellings[name]

    def __dir__(self) -> list[str]:
        return sorted(self._spellings())


def under(prefix: str, table: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(f"{prefix}."): op for name, op in table.items() if name.startswith(f"{prefix}.")}


TOP_LEVEL = {name: op for name, op in SPELLINGS.items() if "." not in name}


def standard_namespace(name: str, inherited: Mapping[str, Any]) -> Namespace:
    return Namespace(name, lambda: {**inherited, **under(name, SPELLINGS)})


def spelt(name: str) -> str:
    """An op's name as Python can write it."""
    return f"{name}_" if keyword.iskeyword(name.rpartition(".")[2]) else name


REGISTERED_OPS = Namespace("op", lambda: {spelt(name): op for name, op in under("op", installed().ops).items()})


def public_names(module: Mapping[str, Any]) -> list[str]:
    return [name for name, item in module.items() if name[0] != "_" and not isinstance(item, types.ModuleType)]
