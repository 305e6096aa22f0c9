"""What to write so that one task waits for another. It depends on how the two launches are spelt, and where."""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import re

from pypto_core import Op, Span

_BRANCHES = (ast.For, ast.While, ast.If)


@functools.lru_cache(maxsize=8)
def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):  # the file has been edited since
        return ast.Module([], [])


def _calls(node: ast.AST, name: str) -> bool:
    """Whether a `with` statement has an item such as `pl.NAME(...)`."""
    items = node.items if isinstance(node, ast.With) else []
    return any(ast.unparse(item.context_expr).partition("(")[0].endswith(name) for item in items)


def _is_function(node: ast.AST | None, kind: str) -> bool:
    """Whether it is decorated as in `pl.jit.KIND`, or with `pl.FunctionType.Kind`."""
    decorators = node.decorator_list if isinstance(node, ast.FunctionDef) else []
    return any(re.search(rf"\.{kind}\b", ast.unparse(one), re.IGNORECASE) for one in decorators)


def _is_graph(node: ast.AST) -> bool:
    return _calls(node, "graph") or _is_function(node, "graph")


class _Launch:
    """A launch in its source. Without the source, it is taken to be a `with` statement."""

    def __init__(self, op: Op) -> None:
        self.op, self.span = op, op.span or Span("", 0)
        self.source = "".join(linecache.getlines(self.span.file))
        statements = (node for node in ast.walk(_parsed(self.source)) if isinstance(node, ast.stmt))
        self.path = [node for node in statements if node.lineno <= self.span.line <= (node.end_lineno or 0)]
        """The statements around it, from the outermost to its own."""
        if len(self.path) > 1 and _calls(self.path[-2], "spmd"):
            self.path.pop()  # that statement is the launch, and this call is its body
        self.statement = self.path[-1] if self.path else None
        self.function = next((node for node in self.path[::-1] if isinstance(node, ast.FunctionDef)), None)
        self.graph = next(filter(_is_graph, self.path), None)
        self.place = Span(self.span.file, self.statement.lineno) if self.statement else self.span

    @property
    def is_plain_call(self) -> bool:
        return (
            not self.op["named"] and self.statement is not None and not isinstance(self.statement, ast.With | ast.For)
        )

    def _submit(self, more: str = "") -> str:
        assert self.statement
        calls = (node for node in ast.walk(self.statement) if isinstance(node, ast.Call))
        call = next((one for one in calls if (one.lineno, one.col_offset) == self.span[1:3]), None)
        return f"pl.submit({ast.unparse(call.func) if call else self.op['callee']}, ...{more})"

    def _targets(self) -> str:
        """What takes the results of a plain call, ahead of its TaskId."""
        if isinstance(self.statement, ast.Assign):
            return ast.unparse(self.statement.targets[0]).strip("()")
        return ast.unparse(self.statement.target) if isinstance(self.statement, ast.AnnAssign) else "*_"

    def naming(self, name: str) -> str:
        """How it gets a TaskId of this name."""
        if self.op["named"] and isinstance(self.statement, ast.Expr):
            return f"put `*_, {name} =` before the launch at {self.place}"
        if self.op["named"]:
            return f"rename the TaskId of the launch at {self.place} to `{name}`"
        if self.is_plain_call:
            return f"write the call at {self.place} as `{self._targets()}, {name} = {self._submit()}`"
        if isinstance(self.statement, ast.For):
            index = ast.unparse(self.statement.target)
            return (
                f"write the loop at {self.place} as `with pl.spmd(...) as {name}:` and `{index} = pl.get_block_idx()`"
            )
        return f"name the task at {self.place} with `as {name}`"

    def waiting(self, name: str) -> str:
        """How it comes to wait for the TaskIds of this name."""
        if self.is_plain_call:
            targets = "" if isinstance(self.statement, ast.Expr) else f"{self._targets()}, _ = "
            return f"write the call at {self.place} as `{targets}{self._submit(f', deps=[{name}]')}`"
        if self.op["deps"]:
            return f"add `{name}` to the deps= of the launch at {self.place}"
        return f"add deps=[{name}] to the launch at {self.place}"

    def is_in_reach_of(self, later: _Launch) -> bool:
        """Whether a name that it binds holds its newest task wherever the other launch runs."""
        if not (self.function and later.function):
            return True
        is_conditional = any(isinstance(node, _BRANCHES) and node not in later.path for node in self.path[:-1])
        return self.function is later.function and self.span.line < later.span.line and not is_conditional

    def own_name(self, until: _Launch | None) -> str:
        """That of its TaskId, if it has one, and nothing takes it over before the other launch."""
        name = self.op.results[-1].name if self.op["named"] else ""
        if until and self.function and self.statement:
            bound = (n for n in ast.walk(self.function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
            if any(n.id == name and (self.statement.end_lineno or 0) < n.lineno < until.place.line for n in bound):
                return ""
        return "" if name == "_" else name

    def unused(self, stem: str) -> str:
        """A name that its function does not have yet."""
        taken = {node.id for node in ast.walk(self.function) if isinstance(node, ast.Name)} if self.function else set()
        names = itertools.chain([stem], (f"{stem}{n}" for n in itertools.count(2)))
        return next(name for name in names if name not in taken)


def between_tasks(earlier: Op, later: Op, *, is_newest: bool, earlier_reads: bool) -> str:
    """`is_newest` says that the earlier launch has submitted no task since the one that races."""
    first, second = _Launch(earlier), _Launch(later)
    why = " (the chip does not hold a write back behind earlier reads)" if earlier_reads else ""
    if first.graph is not second.graph:
        inferred = "launch both outside pl.manual_scope, with no manual_dep or no_dep on this tensor"
        instead = f"write to another tensor{why}" if earlier_reads else inferred
        return f"a Graph call takes no deps= and gives no TaskId, so {instead}"
    is_in_reach = earlier is not later and is_newest and first.is_in_reach_of(second)
    name = first.own_name(until=second if is_in_reach else None)
    steps = [] if name else [first.naming(name := first.unused("tid"))]
    if earlier is later:
        last = first.unused("last")
        steps.append(f"set `{last} = None` before the loop and `{last} = {name}` after the launch")
        steps.append(f"give it deps=[{last}]")
        return (
            f"the launches at {second.place} are not independent: give each its own elements; or outside a manual "
            f"scope, use pl.range for pl.parallel; or {_listed(steps)}"
        )
    if not is_in_reach:
        array = first.unused("tids")
        is_in_helper = first.function is not second.function or _is_function(first.function, "inline")
        passed = ", which you pass to the helper that needs it" if is_in_helper else ""
        steps.append(f"keep each `{name}` in an array `{array} = pl.array.create(n, pl.TASK_ID)`{passed}")
        name = array
    return _listed([*steps, second.waiting(name)]) + why


def _listed(steps: list[str]) -> str:
    return ", ".join([*steps[:-1], f"and {steps[-1]}"]) if len(steps) > 1 else steps[0]
