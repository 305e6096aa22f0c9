"""`with` blocks, and the loops that are really scopes: `pl.at`, `pl.spmd`, `pl.scope` and their kin."""

from __future__ import annotations

import ast
from typing import Any

from pypto_core import (
    ArrayType,
    Construct,
    DataType,
    Op,
    OpDef,
    ProgramError,
    UnsupportedError,
    Value,
    current_builder,
    describe,
    values_in,
    warn,
)

from ...ops import control
from ...ops.enums import Level, ScopeMode
from ...ops.standard import memory, system
from .. import syntax
from ..unsupported import MULTI_RANK
from .desugar import Loop, is_hidden, spelling
from .flow import Flow, Region, label
from .merging import Unusable


def _task_options(construct: OpDef[..., Any], written: dict[str, Any]) -> dict[str, Any]:
    options = {name: arg for name, arg in written.items() if name in construct.defaults and arg is not None}
    for optimization in written.get("optimizations") or ():
        options.update({name: arg for name in ("split", "slot_num") if (arg := getattr(optimization, name))})
    return construct.check((), options)


def _warn_of_idle_options(at: dict[str, Any]) -> None:
    if at["windowize"]:
        warn("windowize= has no effect here: a task's arguments stay whole tensors", current_builder().span)
    if at["role"] is not None:
        warn("role= has no effect here: a block at this level is always a kernel", current_builder().span)


def _one_per_block(name: str) -> Unusable:
    cause = f"each block has its own {f'`{name}`' if label(name) else 'value'}, so it cannot be used after the pl.spmd"
    fix = "let each block write its part of a tensor that is created before, or add to one with atomic="
    return Unusable(ProgramError(cause, current_builder().span, fix=fix, code="spmd"))


class Scopes(Flow):
    def _header(self, node: ast.expr | None) -> Any:
        return self.value(node.func) if isinstance(node, ast.Call) else None

    def _do_loop(self, node: Loop) -> None:
        keyword = self._header(node.header)
        if keyword not in (syntax.spmd, syntax.split_aiv):
            self.loop(node, keyword)
            return
        assert isinstance(node.header, ast.Call)
        if node.stop_flag or node.pinned:
            raise ProgramError(f"all of {keyword!r} runs at once, so it can neither stop early nor carry values")
        args, index = self.arguments(keyword, node.header), Value(control.INDEX)
        if keyword is syntax.spmd:
            self._kernel(node, control.spmd, args, None, index)
            return
        if not self.in_kernel:  # then it is a kernel of its own
            self._kernel(node, control.at, {}, None, None, lambda: self._do_loop(node))
            return
        outer, self.split_mode = self.split_mode, args["mode"]
        region = self.region(lambda: self._iteration(node, index), [index])
        self.split_mode = outer
        results = self.leave(node, region)
        control.split_aiv.emit({"mode": args["mode"]}, results, [region.block()])

    def _do_with(self, node: ast.With) -> None:
        header, target = node.items[0].context_expr, node.items[0].optional_vars
        keyword = self._header(header)
        if not isinstance(header, ast.Call) or not isinstance(keyword, Construct):
            raise ProgramError("this opens no scope", fix="use pl.at, pl.spmd, pl.scope, pl.manual_scope or pl.cluster")
        with self.at(header):
            args = self.arguments(keyword, header)
            if keyword is syntax.at:
                if args["level"].value > Level.CORE_GROUP.value:
                    raise UnsupportedError(f"pl.at(level={args['level']}): {MULTI_RANK[0]}", fix=MULTI_RANK[1])
                _warn_of_idle_options(args)
                self._kernel(node, control.at, args, target, None)
            elif keyword is syntax.spmd:
                self._spmd(node, args, target)
            elif not isinstance(keyword, syntax.Keyword):
                self._generic(node, keyword, args, target)
            elif target or keyword not in (syntax.cluster, syntax.scope, syntax.manual_scope):
                raise ProgramError(f"{keyword!r} cannot be used like this", fix=str(keyword.__doc__))
            elif keyword is syntax.cluster:
                self._generic(node, control.cluster, args, None)
            else:
                self._runtime_scope(node, args.get("mode", ScopeMode.MANUAL))

    def _generic(
        self, node: ast.With, construct: OpDef[..., Any], args: dict[str, Any], target: ast.expr | None
    ) -> None:
        """Any op with one region. After `as` stands the region's index, if it takes one."""
        params = [Value(control.INDEX)] if target else []

        def body() -> None:
            if target:
                self.bind(target, params[0])
            self.run(node.body)

        if construct in (control.for_, control.while_, control.if_, control.call, control.at, control.spmd):
            raise ProgramError(f"{construct!r} has a syntax of its own")
        region = self.region(body, params)
        results = self.leave(node, region)
        construct.emit(args, results, [region.block()])

    def _runtime_scope(self, node: ast.With, mode: ScopeMode) -> None:
        if self.in_kernel:
            raise control.scope_in_kernel()
        if mode is ScopeMode.AUTO and self.attributes.get("auto_scope", True):
            raise ProgramError(
                f"the compiler places the AUTO scopes of `{self.source.name}`",
                fix="put auto_scope=False on its decorator to place them yourself, or use pl.manual_scope()",
                code="scope",
            )
        self._generic(node, control.scope, {"mode": mode}, None)

    def _spmd(self, node: ast.With, args: dict[str, Any], target: ast.expr | None) -> None:
        statements = [part for part in node.body if not isinstance(getattr(part, "value", None), ast.Constant)]
        call = getattr(statements[0], "value", None) if statements else None
        if isinstance(call, ast.Tuple) and is_hidden(
            ast.unparse(getattr(statements[0], "targets", [call])[0]).strip("(")
        ):
            call, statements = call.elts[0], statements[:1]  # a `return`
        is_call = len(statements) == 1 and not self.in_kernel and spelling(call) != "bind_dynamic"
        callee = self.callee_of(call) if is_call else None
        if callee is None or not callee.func_type.is_kernel:
            self._kernel(node, control.spmd, args, target, None)
            return
        options = _task_options(control.spmd, args)
        self.launch_options = {name: arg for name, arg in options.items() if name in control.call.defaults}
        self.launch_options["named"] = target is not None
        self.run(node.body)
        if target:
            self.bind(target, self.launched_task)

    def _kernel(
        self,
        node: ast.With | Loop,
        construct: OpDef[..., Any],
        written: dict[str, Any],
        target: ast.expr | None,
        index: Value | None,
        body: Any = None,
    ) -> None:
        options = _task_options(construct, written)
        if self.in_kernel:
            if construct is control.spmd or target or options["deps"] or options["predicate"]:
                raise ProgramError("a kernel cannot start another task", fix="move this block out to orchestration")
            self.run(node.body)
            return
        self.in_kernel = True
        try:
            if isinstance(node, Loop) and index:
                region = self.region(lambda: self._iteration(node, index), [index])
            else:
                region = self.region(body or (lambda: self.run(node.body)))
        finally:
            self.in_kernel = False
        if construct is control.spmd and index is None and not self._tells_blocks_apart(region.block().walk()):
            raise ProgramError(
                "every block of this pl.spmd would do the same work",
                fix="read the block's index with pl.get_block_idx(), or call a kernel as the whole body",
                code="spmd",
            )
        has_blocks = construct is control.spmd and options["core_num"] != 1
        for name in self.changed(node, region):
            item = region.variables[name]
            if is_hidden(name) and region.defines(item) and getattr(item, "dtype", None) is DataType.BOOL:
                raise ProgramError(
                    "a kernel cannot decide whether orchestration breaks, continues or returns",
                    fix="test that condition before the kernel's block",
                )
            counts_blocks = index and self.liveness.reads_first(node, name) and not values_in(item)
            if has_blocks and (counts_blocks or any(v.is_tile and region.defines(v) for v in values_in(item))):
                self.variables[name] = _one_per_block(name)
            else:
                self.variables[name] = self._escaped(name, item, region)
        task = [Value(control.TASK_ID)] if target else []
        construct.emit(options, task, [region.block()])
        if target:
            self.bind(target, task[0])

    def _tells_blocks_apart(self, ops: Any) -> bool:
        def tells(op: Op) -> bool:
            if op.definition is not control.call:
                return op.definition is system.get_block_idx or op.name == "op.block_idx"
            callee = self.assembly.functions[op["callee"]]
            return callee.func_type.is_kernel or self._tells_blocks_apart(callee.body.walk())

        return any(map(tells, ops))

    def _escaped(self, name: str, item: Any, region: Region) -> Any:
        """What orchestration sees of a value from a kernel: a tile goes through a tensor of its own."""
        if not region.defines(item):
            return item
        if isinstance(item, tuple):
            return tuple(self._escaped(name, part, region) for part in item)
        if not item.is_tile or isinstance(item.type, ArrayType):
            cause = f"{describe(item)} is computed in a kernel, and cannot be used after it"
            fix = "compute it before the kernel, or write it to a tensor and read that"
            return Unusable(
                ProgramError(cause, item.producer.span if item.producer else current_builder().span, fix=fix)
            )
        tensor = memory.new_tensor(item.shape, item.dtype)
        tensor.name = label(name)
        with region.builder:
            memory.store(item, (0,) * len(item.shape), tensor)
        return tensor
