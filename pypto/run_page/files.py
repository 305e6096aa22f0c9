"""Names the files of each run. A page replaces that of an earlier command, so that a reload shows the new run."""

from __future__ import annotations

import itertools
import time
from pathlib import Path

PAGE, TRACE = ".html", ".trace.json"
_SIGNS = {PAGE: (b'<meta name="generator" content="pypto-sdk">', b"const run = {"), TRACE: (b'"process_name"',)}
"""By one of these we know a file as ours, or as one of release 0.1."""
_HEAD_BYTES = 8192


class _Command:
    """What this process has written, since its start or that of the latest `pypto` command in it."""

    def __init__(self) -> None:
        self.started = time.time()
        self.pages: list[Path] = []
        self.numbers: dict[Path, itertools.count[int]] = {}


_command = _Command()


def start_afresh() -> list[Path]:
    """Number the runs from the first again. Returns the list to which each page will be added."""
    global _command
    _command = _Command()
    return _command.pages


def _is_taken(stem: Path, suffix: str) -> bool:
    """By a file of the user's, or by one that this process or another has written since this command began."""
    path = stem.with_name(stem.name + suffix)
    if not path.exists():
        return False
    if not path.is_file() or path.absolute() in _command.pages or path.stat().st_mtime > _command.started:
        return True
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return not any(sign in head for sign in _SIGNS[suffix])


def next_name(directory: Path, stem: str) -> str:
    """`stem` for the first run of that name, and then `stem_1` and so on."""
    numbers = _command.numbers.setdefault(directory.absolute() / stem, itertools.count())
    names = (f"{stem}_{number}" if number else stem for number in numbers)
    return next(name for name in names if not any(_is_taken(directory / name, suffix) for suffix in _SIGNS))


def write(directory: Path, name: str, page: str, trace: str) -> None:
    (directory / (name + TRACE)).write_text(trace, "utf-8")
    (directory / (name + PAGE)).write_text(page, "utf-8")
    _command.pages.append(directory.absolute() / (name + PAGE))
