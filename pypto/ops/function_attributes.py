"""The attributes of a function that mean something to the SDK, and how a user's are kept apart from them.

`Function.user_attributes` holds what a user wrote in `attrs=` or `pl.func_attr`. `Function.attributes` is what passes
and backends read: it holds theirs, and those of the user's whose names the compiler does not keep for itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pypto_core import Effects, Kind, ParamDirection, Program, ProgramError, Value, describe

from .enums import SplitMode

FIXED = "fixed"
"""(place, number) for each scalar parameter whose value was parsed into the function."""
KERNEL_HELPER = "in_kernel"
"""The function is no kernel itself, but is called from one."""
MEMBERS = "members"
"""How many strands each block of a merged Group has."""
EXTERNAL = "external_kernel"
"""The kernel is written in C++. `externals.external_of` reads this."""
ON_HOST = "on_host"
"""The function is the host level of a program with several ranks: its calls of orchestration are dispatches."""
SUB_WORKER = "sub_worker"
"""The function is plain Python that the host level calls. Its IR is only a signature."""
NEEDS_BINDING = "needs_binding"
"""The body of this sub-worker is `...`."""
DEFAULT_CASTS = "default_casts"
"""Under the checker: the span of each cast to an integer that states no `saturation_mode`."""
LANE_DEPENDENT_GATHERS = "lane_dependent_gathers"
"""Under the checker: the span of each `aic_gather` in mode NONE whose tile depends on the lane's number."""
OWN_INSTRUCTIONS = "own_instructions"
"""Under the checker: the span of each op that this chip has an instruction for, though its expansion needs others."""
REFUSALS = "refusals"
"""Under the checker: (cause, fix, span) for each op of a kernel that the chip has no instruction for."""
PREDICATE = "predicate_test"
"""(place, comparison, number): the kernel does nothing unless an element of that parameter compares so.

The parameters after it hold the element's indices.
"""
NAME_HINT = "name_hint"
"""What the user has called this kernel, where that cannot be its name: the entry has it, or it is no identifier."""
HAS_PROBES = "has_probes"
"""Its source has a `breakpoint()`, a `pl.dump_tag` or a `dumps=`."""
TASK_RUNNER = "task_runner"
"""For `sim`, from a backend that lets it interpret orchestration: the function that runs a task of this kernel."""

COMPILERS_OWN = frozenset(
    {
        LANE_DEPENDENT_GATHERS,
        OWN_INSTRUCTIONS,
        REFUSALS,
        DEFAULT_CASTS,
        EXTERNAL,
        FIXED,
        KERNEL_HELPER,
        MEMBERS,
        NAME_HINT,
        PREDICATE,
        "memory",
        "machine_code",
    }
    | {ON_HOST, SUB_WORKER, NEEDS_BINDING, TASK_RUNNER, HAS_PROBES}
)
"""A user's attribute of such a name is only a label."""

_FLAG = Kind("True or False", lambda value: type(value) in (bool, int))
_SET_BY_USERS = {
    "auto_scope": _FLAG,
    "strict_ssa": _FLAG,
    "graph": Kind("a non-empty string", lambda value: isinstance(value, str) and bool(value)),
    "split": Kind("a pl.SplitMode", lambda value: value is None or isinstance(value, SplitMode | int)),
    "slot_num": Kind("a positive integer", lambda value: type(value) is int and value > 0),
    "split_aiv": _FLAG,
    "dual_aiv_dispatch": _FLAG,
    "core_num": Kind("an integer, or a scalar parameter", lambda value: type(value) in (int, str)),
    "sync_start": _FLAG,
}


def has_host_level(program: Program) -> bool:
    """Whether a program is one for several chips."""
    return bool(program.entry_name) and ON_HOST in program.entry.attributes


def seen_by_passes(user_attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Check what a user has set, and return the part of it that goes into `Function.attributes`."""
    for name, value in user_attributes.items():
        if not isinstance(name, str):
            raise ProgramError(f"{describe(name)} cannot name an attribute", fix="use a string")
        if name in _SET_BY_USERS and not _SET_BY_USERS[name].accepts(value):
            cause = f"the attribute {name!r} cannot be {describe(value)}"
            raise ProgramError(cause, fix=f"give it {_SET_BY_USERS[name].words}")
    return {name: value for name, value in user_attributes.items() if name not in COMPILERS_OWN}


def declared_effects(args: Sequence[Any], directions: Sequence[ParamDirection]) -> Effects:
    """The effects of an external kernel, of which only the directions are known."""
    ways = [way for arg, way in zip(args, directions, strict=True) if isinstance(arg, Value) and arg.is_tensor]
    reads = frozenset(n for n, way in enumerate(ways) if way is not ParamDirection.Out)
    return Effects(reads, frozenset(n for n, way in enumerate(ways) if way is not ParamDirection.In), ordered=True)
