"""Writes the page and the trace of each chip's run."""

from __future__ import annotations

import functools
import json
import re
from importlib import resources
from pathlib import Path
from typing import Any

from pypto_core import ConfigError, identifier

from . import files
from .document import document_of
from .record import ChipRun, Journal, Timeline
from .trace_events import trace_of

_DATA = "/* run data */"
_LONGEST_NAME = 50


@functools.cache
def _template() -> str:
    """`page.html`, with each style sheet and script that it links to in its place."""
    assets = resources.files(__package__) / "assets"

    def inlined(tag: str, link: re.Match[str]) -> str:
        return f"<{tag}>\n{(assets / link[1]).read_text('utf-8')}</{tag}>"

    page = (assets / "page.html").read_text("utf-8")
    page = re.sub(r'<link rel="stylesheet" href="(.+?)">', functools.partial(inlined, "style"), page)
    return re.sub(r'<script src="(.+?)"></script>', functools.partial(inlined, "script"), page)


def _page(document: dict[str, Any]) -> str:
    data = json.dumps(document, separators=(",", ":"))
    return _template().replace(
        _DATA, data.replace("<", "\\u003c")
    )  # so that no text of the user's can close the script


def _stem(run: ChipRun) -> str:
    return identifier(run.program.name)[:_LONGEST_NAME] + ("" if run.rank is None else f"_rank{run.rank}")


def write_pages(directory: Path, journal: Journal, timeline: Timeline | Exception, *, is_checked: bool) -> None:
    """`timeline` is the estimate of the call, or the reason why there is none."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        names = [files.next_name(directory, _stem(run)) for run in journal.runs]
        pages = [name + files.PAGE for name in names]
        for run, name in zip(journal.runs, names, strict=True):
            document = document_of(run, journal, timeline, pages, is_checked=is_checked)
            files.write(directory, name, _page(document), json.dumps(trace_of(document)))
    except OSError as failure:
        raise ConfigError(f"cannot write to {directory}: {failure}", fix="name another trace directory") from None
