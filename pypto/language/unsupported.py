"""Names that exist so that modules import, and that say why they cannot be used."""

from __future__ import annotations

from typing import Any, NoReturn

from pypto_core import UnsupportedError

ABOVE_HOST = ("nothing runs at a level above HOST, upstream either", "use pl.Level.HOST, which drives all chips")
PRINTED_ONLY = ("only upstream's printed IR has this name", "give the program's source, and not its printed IR")
REMOVED = ("upstream has removed this syntax", "write the loop, with `with pl.at(level=pl.Level.CORE_GROUP):` inside")


class Unsupported:
    """Stands for a name, and for anything reached through it. Only a call is refused, or use in a kernel."""

    def __init__(self, name: str, why: tuple[str, str]) -> None:
        self._name, self._why = name, why

    def refuse(self) -> NoReturn:
        raise UnsupportedError(f"{self._name}: {self._why[0]}", fix=self._why[1])

    def __getattr__(self, name: str) -> Unsupported:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unsupported(f"{self._name}.{name}", self._why)

    def __getitem__(self, _: object) -> Unsupported:
        return self

    def __call__(self, *_args: Any, **_keywords: Any) -> NoReturn:
        self.refuse()

    __fspath__ = refuse
    __iter__ = None
