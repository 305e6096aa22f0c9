"""The passes that a user asks for: as objects, as text such as `Unroll:factor=4,Fuse`, or from an artifact."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pypto_core import ConfigError, Pass
from pypto_core.plugins import installed


def chosen_passes(given: str | Iterable[str | Pass]) -> tuple[Pass, ...]:
    """Look up those that are named. Their options are checked here, before anything is compiled."""
    items = [word.strip() for word in given.split(",") if word.strip()] if isinstance(given, str) else given
    return tuple(item if isinstance(item, Pass) else _from_text(item) for item in items)


def _from_text(text: str) -> Pass:
    passes = installed().passes
    if not isinstance(text, str):
        raise ConfigError(f"passes= holds {text!r}", fix="give a Pass, or a name that `pypto passes` lists")
    if text in passes:
        return passes[text]
    name, *settings = text.split(":")
    if not all("=" in setting for setting in settings):
        raise ConfigError(f"cannot read the options in {text!r}", fix=f"write {name}:OPTION=VALUE:OPTION=VALUE")
    return passes[name].with_options(**dict(setting.split("=", 1) for setting in settings))


def stored_form(step: Pass) -> str | dict[str, Any]:
    """A pass as JSON: its name, where that says all."""
    is_installed = installed().has_pass(step)
    if is_installed and not step.chosen:
        return step.name
    return {"name": step.name, "options": dict(step.chosen), "installed": is_installed}


def from_stored_form(stored: str | dict[str, Any]) -> Pass:
    """The inverse of `stored_form`, for an installed pass. An artifact holds no code, so any other is refused."""
    if isinstance(stored, str):
        return installed().passes[stored]
    if not stored["installed"]:
        raise ConfigError(
            f"this artifact was compiled with the pass {stored['name']}, which was handed over as an object",
            fix="hand it over again, with from_dir(path, passes=[...])",
        )
    return installed().passes[stored["name"]].with_options(**stored["options"])
