"""What runtimes tell users. The Python and the C form both report through these."""

from __future__ import annotations

from pypto_core import RunError, Span, warn


def _called(name: str) -> str:
    return f"`{name}`" if name else "this tensor"


def bad_allocation(name: str, size: int, span: Span | None) -> RunError:
    cause = "has a negative extent" if size < 0 else f"needs {size:,} bytes, which this machine cannot give"
    return RunError(f"{_called(name)} {cause}", span, fix="check the values in its shape", code="allocation")


def ring_is_full(
    option: str,
    name: str,
    needed: int,
    limit: int,
    span: Span | None,
    holder: Span | None,
    *,
    chosen: bool,
    reclaims: bool,
) -> None:
    """`option` is "ring_heap" or "ring_task_window". A limit that the user chose raises, and a default one warns."""
    if option == "ring_heap":
        cause = f"{_called(name)} does not fit the heap: {needed:,} bytes would be in use, and ring_heap is {limit:,}"
    else:
        cause = f"the task window is full: `{name}` would be task {needed:,}, and ring_task_window is {limit:,}"
    if reclaims:
        scope = f"the scope at {holder}" if holder else "the top-level scope"
        cause += f"; {scope} holds most of that until it closes, so waiting cannot help"
        fix = f"put `with pl.scope():` around each iteration, so that it gives back what it took, or raise {option}"
    else:
        cause += "; this runtime builds the whole graph first, so no scope gives anything back"
        fix = f'raise {option}, or use runtime="tensormap"'
    if chosen:
        related = [(holder, "this scope is still open")] if holder and reclaims else []
        raise RunError(cause, span, fix=fix, code=option.removeprefix("ring_").replace("_", "-"), related=related)
    warn(f"the chip would stall here, though this CPU goes on: {cause}; {fix}", span)


def too_early(name: str, span: Span | None, task_span: Span | None, *, write: bool) -> RunError:
    action, task_action = ("writes", "uses") if write else ("reads", "writes")
    return RunError(
        f"orchestration {action} {_called(name)} after submitting a task that {task_action} it, "
        "but under host-build-graph no task runs until orchestration has ended",
        span,
        fix='move this access into a kernel, or use runtime="tensormap"',
        code="host-access",
        related=[(task_span, "the task is submitted here")],
    )


GRAPH_LIMITS = {
    "graphs": "Graph functions in one run",
    "graph_tasks": "tasks in a Graph function",
    "graph_tensors": "tensor parameters of a Graph function",
    "graph_scalars": "scalar parameters of a Graph function",
}


def graph_limit(which: str, limit: int, span: Span | None) -> RunError:
    return RunError(
        f"this runtime records at most {limit:,} {GRAPH_LIMITS[which]}",
        span,
        fix='regroup the work, or use runtime="tensormap", where a Graph function is an ordinary call',
        code="graph-limit",
    )


UNRECORDABLE = ("allocate a tensor", "write a tensor's element", "call another Graph function")


def unrecordable(action: str, span: Span | None) -> RunError:
    return RunError(
        f"a Graph function cannot {action}: a replay would not repeat that",
        span,
        fix="move this line to the caller",
        code="graph",
    )
