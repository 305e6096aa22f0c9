"""From a kernel to its C text: plan and lower it, choose its prefetches, lay out its scratch memory, and write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pypto.ops.function_attributes import MEMBERS
from pypto_core import Function, Op

from ..rule import OpRule, RuleBook
from ..spelling import braced, scalar_definitions
from .builder import KernelBuilder, parameters_of
from .footprint import Footprint
from .prefetch import choose_prefetches
from .scratch import lay_out
from .writer import write_run_function

PRELUDE = '#include "kernel.h"\n#include "pt_peers.h"\n#include "pt_ranges.h"\n' + scalar_definitions()
"""What each translation unit starts with."""

_OPTIMISED_LINES = 250
"""A longer kernel is mostly calls, which gain little from an optimiser whose time is more than linear."""
_OPTIMISED_LINES_WITH_SCALAR_LOOPS = 1250


class Needs(NamedTuple):
    """What a kernel's C needs beyond the prelude and the common support code."""

    plugin_sources: tuple[str, ...]
    """Other plugins' C, which must go before it."""
    multiplies: bool
    """Whether it calls the matmul routines."""


class KernelCode(NamedTuple):
    """A kernel in C. It is the same for every kernel that computes the same."""

    text: str
    """It defines `const pt_kernel <symbol>`, and otherwise only statics."""
    needs: Needs
    sites: list[Op]
    """The ops that it speaks of, from `strand->first_site` on."""


def emit_kernel(function: Function, symbol: str, rules: RuleBook) -> KernelCode:
    builder = KernelBuilder(function, symbol, rules)
    schedule = builder.schedule()
    prefetches = choose_prefetches(schedule)
    layout = lay_out(schedule, schedule.history_count + len(prefetches))

    used = rules.used_by(function)
    multiplies = any(rule.multiplies_matrices for rule in used)
    is_idle = _idle_function(function, f"{symbol}_is_idle", rules)
    fields = [
        f"{symbol}_run",
        f"{symbol}_footprint",
        f"{layout.size} + PT_PRODUCT_WORK_BYTES" if multiplies else layout.size,
        int(function.attributes.get(MEMBERS, 1)),
        int(any(rule.waits_for_strands for rule in used)),
        _signals(used),
        f"{symbol}_is_idle" if is_idle else 0,
    ]
    parts = [
        f"extern const pt_kernel {symbol};",
        write_run_function(symbol, schedule, prefetches, layout, _most_optimised_lines(function, rules)),
        Footprint(function, rules).c_function(f"{symbol}_footprint"),
        is_idle,
        f"__attribute__((weak)) const pt_kernel {symbol} = {braced(fields)};\n",  # two cached objects may hold it
    ]
    plugin_sources = tuple(rule.plugin_source for rule in used if rule.plugin_source)
    return KernelCode("\n".join(filter(None, parts)), Needs(plugin_sources, multiplies), list(builder.sites))


def _idle_function(kernel: Function, name: str, rules: RuleBook) -> str:
    """Or "", if every task has work."""
    first = next(iter(kernel.body.ops), None)
    if first and (condition := rules.of(first).idle_if(first, parameters_of(kernel))):
        return f"static int {name}(const pt_tensor *tensors, const pt_scalar *scalars) {{ return {condition}; }}"
    return ""


def _signals(used: Sequence[OpRule]) -> str:
    """The field of `pt_kernel`."""
    if any(rule.awaits_signals for rule in used):
        return "PT_AWAITS"
    return "PT_ONLY_NOTIFIES" if any(rule.notifies for rule in used) else "PT_NO_SIGNALS"


def _most_optimised_lines(function: Function, rules: RuleBook) -> int:
    loops = [op for op in function.body.walk() if op.is_loop]
    in_loops = (op for loop in loops for region in loop.regions for op in region.walk())
    has_scalar_loop = any(rules.of(op).accesses_one_element for op in in_loops)
    return _OPTIMISED_LINES_WITH_SCALAR_LOOPS if has_scalar_loop else _OPTIMISED_LINES
