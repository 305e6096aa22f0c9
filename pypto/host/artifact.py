"""Stored IR: artifact directories, and `serialize`. Both hold printed IR beside the user's places and names."""

from __future__ import annotations

import contextlib
import json
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from pypto_core import Block, Error, Function, Op, Operand, Program, Rewriter, Span, Value

from ..findings import CHECK
from ..language import text
from ..tracebacks import user_facing
from .chosen_passes import from_stored_form, stored_form
from .config import Settings

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
PROGRAM = "program.py"


class ArtifactError(Error, ValueError):
    """Stored IR is missing, damaged or too new."""

    code = "artifact"


def _values(block: Block) -> Iterator[Value]:
    yield from block.params
    for op in block.walk():
        yield from op.results
        for region in op.regions:
            yield from region.params


def places_of(program: Program) -> dict[str, Any]:
    """What printed IR leaves out: the user's spans and variable names, in the order of a walk."""
    files: dict[str, int] = {}

    def row(span: Span | None) -> list[int] | None:
        return [files.setdefault(span.file, len(files)), *span[1:]] if span else None

    functions = {
        name: {
            "spans": [row(function.span), *(row(op.span) for op in function.body.walk())],
            "names": [value.name for value in _values(function.body)],
        }
        for name, function in program.functions.items()
    }
    return {"files": list(files), "functions": functions}


class Printed(NamedTuple):
    """All that is stored of a program."""

    text: str
    places: dict[str, Any]

    @classmethod
    def of(cls, program: Program) -> Printed:
        return _just_read.pop(program, None) or cls(program.as_python(), places_of(program))


_just_read: weakref.WeakKeyDictionary[Program, Printed] = weakref.WeakKeyDictionary()
"""Programs whose files this release has printed, until their compilation asks."""


class _Placer(Rewriter):
    """Gives each op, in the order of a walk, the next of these spans."""

    def __init__(self, spans: Iterator[Span | None]) -> None:
        super().__init__()
        self._spans = spans

    def rewrite(self, op: Op) -> Sequence[Operand]:
        return self.keep(attrs.evolve(op, span=next(self._spans)))


def _placed(function: Function, places: dict[str, Any]) -> Function:
    own = places["functions"][function.name]
    spans = [Span(str(places["files"][row[0]]), *map(int, row[1:])) if row else None for row in own["spans"]]
    if len(spans) != 1 + sum(1 for _ in function.body.walk()):
        raise ValueError(f"the places of `{function.name}` do not match its ops")
    function = _Placer(iter(spans[1:])).function(attrs.evolve(function, span=spans[0]))
    for value, name in zip(_values(function.body), own["names"], strict=True):
        value.name = str(name)
    return function


def _restored(code: str, manifest: dict[str, Any], file: str) -> Program | Function:
    node, places = text.parse(code, file), manifest["places"]
    if isinstance(node, Function):
        return _placed(node, places)
    functions = {name: _placed(function, places) for name, function in node.functions.items()}
    if manifest["entry"] not in ("", *functions):
        raise ValueError("its entry is none of its functions")
    return Program(node.name, functions, manifest["entry"])


def _manifest(program: Program, places: dict[str, Any]) -> dict[str, Any]:
    return {"format": FORMAT_VERSION, "entry": program.entry_name, "places": places}


def checked_json(raw: bytes, what: str) -> dict[str, Any]:
    """A JSON object, if this release can read its format."""
    manifest: dict[str, Any] = json.loads(raw)
    if manifest["format"] != FORMAT_VERSION:
        cause = f"{what} has format {manifest['format']!r}, and this SDK reads up to {FORMAT_VERSION}"
        raise ArtifactError(cause, fix="upgrade pypto-sdk, or compile the program again")
    return manifest


_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns whatever damaged data raises into an `ArtifactError`."""
    try:
        yield
    except Error:
        raise
    except _DAMAGE as failure:
        cause = f"{what} cannot be read: {type(failure).__name__}: {failure}"
        raise ArtifactError(cause, fix="compile the program again") from None


_written: weakref.WeakValueDictionary[tuple[bytes, bytes], Program] = weakref.WeakValueDictionary()
"""The programs that this process has stored and still holds, by the contents of their files. Upstream's harness opens
each artifact that it has just written, and parsing printed IR takes longer than parsing the source did."""


def write(directory: Path, program: Program, printed: Printed, settings: Settings) -> None:
    """Write the program and its manifest. A checked program opens unchecked, so `check` is not stored."""
    stored = {
        "backend": settings.backend,
        "runtime": settings.runtime,
        "platform": settings.platform,
        "passes": [stored_form(step) for step in settings.passes],
        "options": {name: value for name, value in settings.values if name != CHECK.name},
    }
    code = printed.text.encode()
    manifest = json.dumps({**_manifest(program, printed.places), "settings": stored}).encode()
    (directory / PROGRAM).write_bytes(code)
    (directory / MANIFEST).write_bytes(manifest)
    _written[code, manifest] = program


def _as_reopened(program: Program, printed: Printed) -> Program:
    """Stored IR does not know the Python that it came from."""
    program = program.with_functions([attrs.evolve(function, source=None) for function in program.functions.values()])
    _just_read[program] = printed
    return program


def read(directory: Path, overrides: Mapping[str, Any]) -> tuple[Program, dict[str, Any]]:
    """The program in an artifact directory, and the options that it was compiled with, after these overrides."""
    what = f"the artifact in {directory}"
    with reading(what):
        raw = (directory / MANIFEST).read_bytes()
        manifest, file = checked_json(raw, what), directory / PROGRAM
        code = file.read_bytes()
        program: Program | Function
        if known := _written.get((code, raw)):
            program = _as_reopened(known, Printed(code.decode(), manifest["places"]))
        else:
            program = _restored(file.read_text("utf-8"), manifest, str(file))
        if not isinstance(program, Program):
            raise ValueError("it holds no program")
        stored = manifest["settings"]
        options = {name: stored[name] for name in ("backend", "runtime", "platform")} | stored.get("options", {})
        if options["backend"] == "cpu":
            options["backend"] = None  # the default, so that it opens on a machine without a C compiler too
        if "passes" not in overrides:
            options["passes"] = [from_stored_form(step) for step in stored["passes"]]
        return program, options | dict(overrides)


def serialize(node: Program | Function) -> bytes:
    """A program or a function as JSON, with its source places."""
    program = node if isinstance(node, Program) else Program(node.name, {node.name: node})
    return json.dumps({**_manifest(program, places_of(program)), "text": node.as_python()}).encode()


@user_facing
def deserialize(data: bytes) -> Program | Function:
    """The inverse of `serialize`. Nothing in the data is executed."""
    with reading("this data"):
        manifest = checked_json(data, "this data")
        return _restored(manifest["text"], manifest, "")
