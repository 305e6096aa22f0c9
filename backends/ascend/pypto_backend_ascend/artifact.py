"""The built directory: C++ sources, upstream's `kernel_config.py`, and the manifest from which we run them."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

import attrs

from pypto.ops import primitives as prim
from pypto.ops.externals import External, external_of
from pypto_core import (
    Error,
    Function,
    ParamDirection,
    Program,
    ProgramError,
    RunError,
    Span,
    Target,
    UnsupportedError,
    summarize,
)
from pypto_machine.contexts import windows_of

from . import kernels
from .orchestration import limits, spelling
from .orchestration.unit import ENTRY_SYMBOL, FIRST_CHECK, Orchestration, Placement, needs_fill_kernel

FORMAT_VERSION = 1
MANIFEST = "ascend.json"
ORCHESTRATION = "orchestration/main.cpp"
_SUPPORT = Path(__file__).parent / "orchestration" / "cpp"

# Without this, a compiler that lacks std::bfloat16_t makes the simulator compute BF16 as FP16, silently.
_BF16_GUARD = "#if defined(__CPU_SIM) && !defined(PTO_CPU_SIM_ENABLE_BF16)\n#define PTO_CPU_SIM_ENABLE_BF16\n#endif\n"


@attrs.frozen
class Param:
    """One parameter of the entry."""

    name: str
    dtype: str
    """The name of a `DataType`."""
    direction: str
    """"IN" or "INOUT" for a tensor, and "SCALAR". An `Out` is uploaded too, which keeps its unwritten cells."""
    remote_access: list[Any] | None = None
    """If it must be a window, whose context follows the entry's scalars: the span of an op that needs that, or []."""


@attrs.frozen
class KernelFile:
    """One source file. Its id is its place in the manifest."""

    name: str
    core: str
    source: str
    """Within the directory; or absolute, for an external kernel, whose includes must be found from where it lies."""
    signature: list[str]
    include_dirs: list[str] | None = None
    """Only an external kernel has them."""


@attrs.frozen
class Manifest:
    """What `ascend.json` holds: all that a run needs besides the sources."""

    params: list[Param]
    kernels: list[KernelFile]
    checks: list[dict[str, Any]]
    files: list[str] | None = None
    """The user's files that kernels come from. A simulated kernel that stops gives only the last part of the path."""

    @classmethod
    def read(cls, directory: Path) -> Manifest:
        data = json.loads((directory / MANIFEST).read_bytes())
        params, listed = [Param(**row) for row in data["params"]], [KernelFile(**row) for row in data["kernels"]]
        return cls(params, listed, data["checks"], data.get("files"))

    def failure(self, code: int, detail: str) -> RunError | None:
        """The error behind a code that orchestration reported, if it is one of ours."""
        if not 0 <= code - FIRST_CHECK < len(self.checks):
            return None
        row = self.checks[code - FIRST_CHECK]
        cause = f"{row['cause']}: {detail}" if detail else row["cause"]
        return RunError(cause, row["span"] and Span(*row["span"]), fix=row["fix"], code=row["code"])


def _signature(function: Function) -> list[str]:
    tensors = [param for param in function.params if param.is_tensor]
    written = summarize(function.body, tensors).writes
    return ["INOUT" if n in written else "IN" for n in range(len(tensors))]


def _params(entry: Function) -> list[Param]:
    directions = iter(_signature(entry))
    try:
        for param in entry.params:
            spelling.wire_dtype(param.dtype)
    except Error as error:
        raise error.at(entry.span) from None
    accesses = {window: list(op.span or ()) for window, op in windows_of(entry).items()}
    return [
        Param(p.name, p.dtype.name, next(directions) if p.is_tensor else "SCALAR", accesses.get(p))
        for p in entry.params
    ]


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _placement(function: Function, ids: dict[str, int]) -> Placement:
    cube, vector = ids.get("aic", -1), ids.get("aiv", -1)
    has_barrier = any(op.definition is prim.barrier for op in function.body.walk())
    defers = any(op.definition is prim.signal_wait and op["deferred"] for op in function.body.walk())
    return Placement(cube, vector, vector if len(ids) == 2 else -1, has_barrier, defers)


def _external_files(function: Function, declared: External) -> list[KernelFile]:
    if len(function.params) != declared.parameter_count:
        raise UnsupportedError(
            f"on Ascend a predicate is a test inside its kernel, so the external `{function.name}` cannot have one",
            function.span,
            fix="pass the tensor to the kernel and test it there, or launch under an `if`",
        )
    ways = [way for param, way in zip(function.params, function.directions, strict=True) if param.is_tensor]
    signature = ["IN" if way is ParamDirection.In else "INOUT" for way in ways]
    sources = {core: path for core, path in (("aic", declared.aic_source), ("aiv", declared.aiv_source)) if path}
    for path in sources.values():
        if not Path(path).is_file():
            cause = f"the source of `{function.name}` is missing: {path}"
            raise ProgramError(
                cause, function.span, fix="give a path that is absolute, or starts at this file's folder"
            )
    return [
        KernelFile(function.name, core, path, signature, list(declared.include_dirs)) for core, path in sources.items()
    ]


def write(program: Program, target: Target, directory: Path) -> None:
    limits.check_limits(program, target)
    params = _params(program.entry)
    listed: list[KernelFile] = []

    def add_kernel(name: str, core: str, text: str, signature: list[str]) -> int:
        source = f"kernels/{core}/{spelling.identifier(name, len(listed))}.cpp"
        _write(directory / source, _BF16_GUARD + text)
        listed.append(KernelFile(name, core, source, signature))
        return len(listed) - 1

    placements = {}
    for name, sources in kernels.emit(program, target).items():
        function = program.functions[name]
        ids: dict[str, int] = {s.core: add_kernel(name, s.core, s.text, _signature(function)) for s in sources}
        placements[name] = _placement(function, ids)
    for name, function in program.functions.items():
        if declared := external_of(function):
            files = _external_files(function, declared)
            ids = {file.core: len(listed) + n for n, file in enumerate(files)}
            listed += files
            vector = ids.get("aiv", -1)
            placements[name] = Placement(ids.get("aic", -1), vector, vector if declared.both_lanes else -1)
    fill_id = -1
    if needs_fill_kernel(program, target):
        fill_id = add_kernel("fill", "aiv", (_SUPPORT / "fill.cpp").read_text("utf-8"), ["OUT"])
    if len(listed) > limits.KERNELS:
        cause = f"this program has {len(listed):,} kernels, and Ascend's runtime takes {limits.KERNELS:,}"
        raise UnsupportedError(cause, program.entry.span, fix="use pl.range in place of unrolled loops, or split it")

    unit = Orchestration(program, target, placements, fill_id)
    _write(directory / ORCHESTRATION, unit.text)
    for header in _SUPPORT.glob("*.h"):
        shutil.copyfile(header, (directory / ORCHESTRATION).with_name(header.name))
    checks = [{"span": e.span and list(e.span), "cause": e.cause, "fix": e.fix, "code": e.code} for e in unit.checks]
    in_kernels = (
        op for function in program.functions.values() if function.func_type.is_kernel for op in function.body.walk()
    )
    manifest = Manifest(params, listed, checks, sorted({op.span.file for op in in_kernels if op.span}))
    fields = attrs.asdict(manifest, filter=lambda _, value: value is not None)
    _write(directory / MANIFEST, json.dumps({"format": FORMAT_VERSION, **fields}))
    _write(directory / "kernel_config.py", _kernel_config(manifest, target))


def _kernel_config(manifest: Manifest, target: Target) -> str:
    def directions(names: list[str]) -> str:
        return "[" + ", ".join(f"ArgDirection.{name}" for name in names if name != "SCALAR") + "]"

    def row(number: int, kernel: KernelFile) -> str:
        folders = "" if kernel.include_dirs is None else f', "extra_include_dirs": {kernel.include_dirs!a}'
        return (
            f'    {{"func_id": {number}, "name": {kernel.name!r}, "source": str(_HERE / {kernel.source!a}), '
            f'"core_type": "{kernel.core}", "signature": {directions(kernel.signature)}{folders}}},\n'
        )

    rows = "".join(row(number, kernel) for number, kernel in enumerate(manifest.kernels))
    return f"""\
# Generated by pypto-backend-ascend, for {target.chip}.
from pathlib import Path

from simpler.task_interface import ArgDirection

_HERE = Path(__file__).parent

RUNTIME_CONFIG = {{"runtime": {target.runtime.wire_name!r}, "aicpu_thread_num": 0}}

ORCHESTRATION = {{
    "source": str(_HERE / "{ORCHESTRATION}"),
    "function_name": "{ENTRY_SYMBOL}",
    "signature": {directions([param.direction for param in manifest.params])},
}}

KERNELS = [
{rows}]
"""
