"""What a user can ask for, and what comes back."""

from __future__ import annotations

import re
from typing import Any, Literal, NamedTuple

from pypto_core import Array, Option, ReportSection, Site, Span

_REQUEST = re.compile(r"(\w+)(?:@(\w+)(?:\.([0-9]+))?)?")


class Request(NamedTuple):
    """`NAME`, `NAME@TASK` or `NAME@TASK.BLOCK`. A task is given by its number, or by its kernel's name."""

    name: str
    task: str | None
    block: str | None

    @classmethod
    def of(cls, text: str) -> Request:
        if not (parts := _REQUEST.fullmatch(text)):
            raise ValueError("write NAME, NAME@TASK or NAME@TASK.BLOCK, as in scores@attention.3")
        return cls(*parts.groups())

    def takes(self, site: Site) -> bool:
        return self.task in (None, str(site.task), site.kernel) and self.block in (None, str(site.block))


def _requests(given: Any) -> tuple[str, ...]:
    texts = tuple(str(text).strip() for text in (given.split(",") if isinstance(given, str) else given))
    for text in texts:
        Request.of(text)
    return texts


def _level(given: Any) -> int:
    levels = {"0": 0, "False": 0, "1": 1, "True": 1, "2": 2}
    if str(given) not in levels:
        raise ValueError("give 0 for none, 1 for those that are tagged, or 2 for all")
    return levels[str(given)]


class Dump(NamedTuple):
    """One array. `when` says whether it was taken at its line, before or after a task, or at the end of the run."""

    name: str
    array: Array
    site: Site
    span: Span | None
    when: Literal["here", "before", "after", "end"]


class Dumps(tuple[Dump, ...]):
    """All that a run has dumped, in order."""

    def arrays(self, name: str, task: int | str | None = None, block: int | None = None) -> list[Array]:
        """Those of one name, in order. A task is given by its number, or by its kernel's name."""
        request = Request(name, None if task is None else str(task), None if block is None else str(block))
        return [dump.array for dump in self if dump.name == name and request.takes(dump.site)]


DUMP: Option[tuple[str, ...]] = Option(
    "dump",
    (),
    "keep these tiles and tensors: NAME, NAME@TASK or NAME@TASK.BLOCK",
    parse=_requests,
    shapes_compilation=True,
)
DUMP_ARGS = Option(
    "dump_args",
    0,
    "keep tasks' tensors: 1 for those of pl.dump_tag and dumps=, 2 for all",
    parse=_level,
    shapes_compilation=True,
)
DUMP_DIR = Option("dump_dir", "", "write each run's dumps to a .npz file there")
DUMPS = ReportSection("dumps", Dumps(), "what dump= and dump_args= have kept")
