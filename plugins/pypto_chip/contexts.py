"""Hands each kernel the contexts of its windows, as scalars that come down from the entry.

No type marks a window. It is a tensor through which a kernel reaches other ranks, and it must be a view of a parameter
of the entry: only the host makes windows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto_core import (
    Aliases,
    Block,
    Builder,
    Function,
    Op,
    Operand,
    ParamDirection,
    Program,
    ProgramError,
    Rewriter,
    ScalarType,
    Span,
    Value,
)
from pypto_machine.contexts import CONTEXT_DTYPE, context_of
from pypto_tasks.windows import no_window

from . import expansions, ranks
from .parameters import Knowledge

_TASK_SCALARS = 16


class _Need(NamedTuple):
    """One context that a function takes, after its own parameters."""

    windows: tuple[int, ...]
    """The places of the parameters that it serves."""
    span: Span | None
    """Of a remote access through one of them."""


def _no_window(tensor: Value, span: Span | None) -> ProgramError:
    error = no_window(tensor.name, span)
    made = [(tensor.producer.span, "it is created here")] if tensor.producer else []
    return ProgramError(error.cause, span, related=made, fix=error.fix, code=error.code)


def _needs_of(kernel: Function) -> list[_Need]:
    """One for each window, or one for all where a task has no room for that many scalars."""
    expanded, needs = expansions.expanded(kernel), []
    for window, op in ranks.windows_in(expanded).items():
        if window not in expanded.params:
            raise _no_window(window, op.span)
        needs.append(_Need((expanded.params.index(window),), op.span))
    if needs and len(needs) + sum(param.is_scalar for param in kernel.params) > _TASK_SCALARS:
        return [_Need(tuple(place for need in needs for place in need.windows), needs[0].span)]
    return needs


def _new_context(window: Value) -> Value:
    return Value(ScalarType(CONTEXT_DTYPE), f"{window.name or 'window'}_context")


def _with_params(function: Function, added: Sequence[Value], prologue: Sequence[Op] = ()) -> Function:
    body = Block((*function.params, *added), (*prologue, *function.body.ops), function.body.results)
    return attrs.evolve(function, body=body, directions=function.directions + (ParamDirection.In,) * len(added))


class _Caller(Rewriter):
    """Adds the contexts to the calls of one function of orchestration. It gets them all at its start."""

    def __init__(self, function: Function, needs: dict[str, list[_Need]], *, is_entry: bool) -> None:
        super().__init__()
        self._function, self._needs, self._is_entry = function, needs, is_entry
        self._aliases = Aliases(function.body)
        self._contexts: dict[Value, Value] = {}
        self._prologue: list[Op] = []
        self.own_needs: list[_Need] = []

    def rewritten(self) -> Function:
        with Builder(self._function.span, isolated=True) as body:
            results = self.splice(self._function.body, self._function.params)
        function = self._function.with_body(body.block(self._function.params, results))
        return _with_params(function, [] if self._is_entry else list(self._contexts.values()), self._prologue)

    def rewrite(self, op: Op) -> Sequence[Operand]:
        needs = self._needs.get(op["callee"]) if op.definition is control.call else None
        if not needs:
            return self.keep(op)
        args = self.original(op)["args"]
        contexts = [self._shared_context([args[place] for place in need.windows], need.span) for need in needs]
        return self.keep(op.with_args(args=(*op["args"], *contexts)))

    def _shared_context(self, tensors: Sequence[Value], span: Span | None) -> Value:
        """A tensor that a loop or a branch hands on may be any of several windows. These must have one domain."""
        roots = {root for tensor in tensors for root in self._aliases.roots(tensor)}
        windows = [param for param in self._function.params if param in roots]
        for root in roots.difference(windows):
            if not (windows and root.producer and root.producer.definition is prim.no_tensor):
                raise _no_window(root, span)
        with Builder(span, isolated=True) as prologue:
            first, *others = (self._context(window, span) for window in windows)
            for window, other in zip(windows[1:], others, strict=True):
                cause = f"`{windows[0].name}` and `{window.name}` have different domains, and here they share a context"
                fix = "on the chip, let a task choose only among windows of one domain, and take at most 16 scalars"
                scalars.ensure(scalars.apply("eq", first, other), cause, fix)
        self._prologue += prologue.ops
        return first

    def _context(self, window: Value, span: Span | None) -> Value:
        if window not in self._contexts:
            self._contexts[window] = context_of(window) if self._is_entry else _new_context(window)
            self.own_needs.append(_Need((self._function.params.index(window),), span))
        return self._contexts[window]


def passed_down(program: Program, known: dict[str, list[Knowledge]]) -> tuple[Program, dict[str, list[Knowledge]]]:
    """The program with its contexts, and `known` with the place of each."""
    functions, needs, placed = dict(program.functions), {}, {}
    for name, facts in known.items():
        kernel = functions[name]
        needs[name] = _needs_of(kernel)
        functions[name] = _with_params(kernel, [_new_context(kernel.params[n.windows[0]]) for n in needs[name]])
        contexts = {place: n for n, need in enumerate(needs[name], len(kernel.params)) for place in need.windows}
        tensors = [place for place, param in enumerate(kernel.params) if param.is_tensor]
        placed[name] = [fact._replace(context=contexts.get(n)) for n, fact in zip(tensors, facts, strict=True)]
    if not any(needs.values()):
        return program, known
    graphs = [f for f in functions.values() if not f.func_type.is_kernel and f is not program.entry]
    for function in (*graphs, program.entry):  # a Graph function calls no other
        caller = _Caller(function, needs, is_entry=function is program.entry)
        functions[function.name] = caller.rewritten()
        needs[function.name] = caller.own_needs
    return program.with_functions(list(functions.values())), placed
