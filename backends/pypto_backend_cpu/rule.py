"""The questions that the backend asks about an op. The answers for ours are in `rules/`, one class for each op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from pypto.rules.cpu import CpuRule
from pypto_core import Box, Function, Op, OpDef, PluginError, Program, Rules, UnsupportedError, Value

from .manifest import Site

if TYPE_CHECKING:
    from .code import FunctionBuilder
    from .kernels.builder import KernelBuilder
    from .kernels.footprint import Footprint, Interval
    from .orchestration import Orchestration, OrchestrationBuilder

Needed = Callable[[Value], Box]
"""Gives the box at the origin outside which nothing reads a tile."""


class OpRule(CpuRule):
    """All that the backend knows of one op. Every default is safe, so a new rule needs only a way to lower its op."""

    subject: ClassVar[str] = ""
    """The parameter whose name and shape a run-time error shows."""
    accesses_one_element: ClassVar[bool] = False
    multiplies_matrices: ClassVar[bool] = False
    """Whether its code calls the matmul routines, which are built only for programs that need them."""
    prints: ClassVar[bool] = False
    waits_for_strands: ClassVar[bool] = False
    """Whether the strands of a block must run at the same time."""
    waits_for_blocks: ClassVar[bool] = False
    """Whether all blocks of the task must."""
    notifies: ClassVar[bool] = False
    awaits_signals: ClassVar[bool] = False

    @property
    def plugin_source(self) -> str:
        """C text from another plugin that the op's code calls."""
        return ""

    # Lowering: add the op's steps to the function that it stands in.

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        self.anywhere(op, kernel)

    def in_orchestration(self, op: Op, function: OrchestrationBuilder) -> None:
        self.anywhere(op, function)

    def anywhere(self, op: Op, function: FunctionBuilder) -> None:
        """For an op whose code is the same in both places."""
        raise UnsupportedError(
            f"the cpu backend has no rule for pl.{op.name} in this kind of function",
            fix="compute on tiles in a kernel, and allocate and launch in orchestration",
            code="no-rule",
        )

    def site(self, op: Op, program: Program) -> Site:
        """What a report from the running code needs to know of the op."""
        if not self.subject:
            return Site(op.span)
        subject = op[self.subject]
        return Site(op.span, subject.name, subject.shape, (subject.dtype.name,))

    def watched_tensors(self, op: Op, unit: Orchestration) -> Sequence[Value]:
        """In orchestration: the tensors whose elements it reads or writes itself, and not in a task."""
        return op.tensors if self.accesses_one_element else ()

    # Fusion and placement, in a kernel

    def boxes_read(self, op: Op, tile: Value, needed: Needed) -> Iterable[Box]:
        """The boxes at the origin that it reads of one of its tiles."""
        return [tile.shape]

    def keeps_order(self, op: Op) -> bool:
        """Whether its result can be computed element by element, in the order of its operands'. Such ops fuse."""
        return False

    def is_cheap(self, op: Op) -> bool:
        """Whether computing its result again in each loop that needs it is faster than keeping it."""
        return False

    def loop_operand(self, op: Op) -> Value | None:
        """The tile that it reads in a vector loop of its own, in which that tile can therefore be computed."""
        return None

    stores_loop_operand: ClassVar[bool] = False
    """Whether that loop can also store the tile as it goes, for later ops."""

    def updated_tile(self, op: Op) -> Value | None:
        """The operand whose buffer its result would best take over."""
        return None

    # Footprints

    def idle_if(self, op: Op, parameters: Mapping[Value, str]) -> str:
        """For a kernel's first op: a C condition on the parameters, under which a task need not run at all."""
        return ""

    def footprint(self, op: Op, footprint: Footprint) -> None:
        """Tell the footprint what the op touches, or what view it makes. By default its effects say so, coarsely."""
        footprint.visit_regions(op)
        for position in sorted(op.effects.reads | op.effects.writes):
            footprint.touch_all_of(op.tensors[position])

    def interval(self, op: Op, footprint: Footprint) -> Interval | None:
        """Bounds for its result, if that is one integer. None means that it may be anything."""
        return None


class RuleBook:
    """Finds rules by the definition of their op."""

    def __init__(self, rules: Rules[CpuRule], adapters: Mapping[type[CpuRule], Callable[[Any], OpRule]]) -> None:
        """`adapters` turns each public form of rule into an `OpRule`."""
        self._rules = rules
        self._adapters = adapters
        self._found: dict[OpDef[..., Any], OpRule] = {}

    def of(self, op: Op) -> OpRule:
        """Raises an `UnsupportedError` at the op's line if it has no rule."""
        if op.definition not in self._found:
            self._found[op.definition] = self._adapted(self._rules.of(op), op)
        return self._found[op.definition]

    def used_by(self, *functions: Function) -> list[OpRule]:
        """The rules of these functions' ops, each once. An op that has none is passed over."""
        examples = {op.definition: op for function in functions for op in function.body.walk()}
        return [self.of(op) for definition, op in examples.items() if definition in self._rules]

    def _adapted(self, rule: CpuRule, op: Op) -> OpRule:
        if isinstance(rule, OpRule):
            return rule
        for form, adapter in self._adapters.items():
            if isinstance(rule, form):
                return adapter(rule)
        forms = " or ".join(form.__name__ for form in self._adapters)
        raise PluginError(
            f"the cpu rule for pl.{op.name} is a {type(rule).__name__}, which says nothing of its code",
            op.span,
            fix=f"use {forms} from pypto.rules.cpu",
        )
