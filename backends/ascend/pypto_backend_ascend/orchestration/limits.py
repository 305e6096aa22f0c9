"""What the vendor's runtime cannot take, refused at the user's line before any C++ is written."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto_core import (
    Aliases,
    ConfigError,
    Function,
    Memory,
    Op,
    Program,
    RunError,
    Span,
    Target,
    UnsupportedError,
    Value,
)
from pypto_machine.contexts import windows_of

# From simpler's arg_direction.h and runtime.h.
TASK_TENSORS, TASK_SCALARS = 32, 16
ENTRY_TENSORS, ENTRY_SCALARS = 256, 128
KERNELS = 1024
# From its comm_context.h and aicore_completion_mailbox_types.h.
DOMAIN_RANKS = 64
DEFERRED_WAITS = 64

RUNTIMES = ("tensormap_and_ringbuffer", "host_build_graph")
"""The wire names of the runtimes that the vendor has."""


def called(value: Value) -> str:
    return f"`{value.name}`" if value.name else "the operand"


def orchestrates_on_host(target: Target) -> bool:
    return target.runtime.wire_name == "host_build_graph"


def is_access(op: Op) -> bool:
    """Whether an op of orchestration reads or writes an element of a tensor."""
    return op.definition in (prim.get, prim.put) and bool(op.tensors)


def too_many_ranks(domain: Memory) -> str:
    """Why the runtime cannot make this domain, or ""."""
    ranks = len(domain.devices)
    return f"{ranks} ranks share a window, and Ascend's runtime takes {DOMAIN_RANKS}" if ranks > DOMAIN_RANKS else ""


def too_many_deferred_waits() -> RunError:
    cause = f"on Ascend a task has at most {DEFERRED_WAITS} deferred waits"
    return RunError(cause, fix="spread them over several tasks, or let the senders add to one cell", code="limit")


def check_limits(program: Program, target: Target) -> None:
    if target.runtime.wire_name not in RUNTIMES:
        raise ConfigError(
            f"the runtime {target.runtime.name!r} does not exist on Ascend, which has only the vendor's own",
            fix='use runtime="tensormap" or "host-build-graph", or a backend that runs on the CPU',
        )
    entry = program.entry
    _check_counts(entry, entry.span, ENTRY_TENSORS, ENTRY_SCALARS - len(windows_of(entry)), "an entry function")
    for function in program.functions.values():
        for op in () if function.func_type.is_kernel else function.body.walk():
            if op.definition is control.call and (callee := program.functions[op["callee"]]).func_type.is_kernel:
                _check_counts(callee, op.span, TASK_TENSORS, TASK_SCALARS, "a task")
    aliases = Aliases(entry.body)
    _check_widths(entry, aliases)
    if orchestrates_on_host(target):
        _check_host_accesses(entry, aliases)


def _check_counts(function: Function, span: Span | None, tensors: int, scalars: int, what: str) -> None:
    if any(param.is_tile for param in function.params):
        cause = f"`{function.name}` takes an array or a tile from orchestration"
        raise UnsupportedError(cause, span, fix="pass a tensor or scalars")
    groups: Sequence[tuple[str, list[Value], int, str]] = (
        ("tensors", [p for p in function.params if p.is_tensor], tensors, "stack some into one tensor, or split it"),
        ("scalars", [p for p in function.params if p.is_scalar], scalars, "pass some in a tensor, or split it"),
    )
    for noun, params, limit, fix in groups:
        if len(params) > limit:
            names = ", ".join(param.name or "(computed)" for param in params)
            cause = f"`{function.name}` takes {len(params)} {noun}, and on Ascend {what} has at most {limit}: {names}"
            raise UnsupportedError(cause, span, fix=fix, code="argument-limit")


def _check_widths(entry: Function, aliases: Aliases) -> None:
    """The runtime compares views by their offsets in elements, so it misses edges between views of unequal widths."""
    users = [op for op in entry.body.walk() if op.definition is control.call or is_access(op)]
    written = aliases.accesses(users)[1]
    first: dict[Value, tuple[Value, Op]] = {}
    for op in users:
        for tensor in op.tensors:
            for root in aliases.roots(tensor) & written:
                other, earlier = first.setdefault(root, (tensor, op))
                if other.dtype.get_byte() != tensor.dtype.get_byte():
                    raise UnsupportedError(
                        f"{called(root)} is written, and used both as {other.dtype} and as {tensor.dtype}; "
                        "Ascend's runtime cannot order tasks across dtypes of different widths",
                        op.span,
                        related=[(earlier.span, f"it is {other.dtype} here")],
                        fix="change the dtype inside the kernel",
                    )


def _check_host_accesses(entry: Function, aliases: Aliases) -> None:
    for op in filter(is_access, entry.body.walk()):
        for root in aliases.roots(op.tensors[0]):
            if root.producer is not None and root.producer.definition is prim.allocate:
                raise UnsupportedError(
                    f"under host-build-graph, orchestration runs on the host and cannot reach {called(root)}, "
                    "which is created in the device's memory",
                    op.span,
                    fix='move this access into a kernel, pass the tensor in, or use runtime="tensormap"',
                    code="host-access",
                )
