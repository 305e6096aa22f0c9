"""Runs of statements, and the statements that hold them: branches, loops and kernels."""

from . import scalars, tiles
from . import simple_statements as simple
from .scope import indented
from .vocabulary import INT, KIND_OF, MOST_BLOCKS, TILES

DEEPEST = 3


def statements(scope, most):
    """At least one statement, and up to `most` while the body has room."""
    lines = []
    for _ in range(most):
        scope.module.statements_left -= 1
        forms = IN_KERNEL if scope.in_kernel else IN_ORCHESTRATION
        if scope.depth < DEEPEST and scope.module.statements_left > 0:
            forms = forms | (CONTROL_FLOW if scope.in_kernel else CONTROL_FLOW | KERNELS)
        lines += scope.write(forms)
        if scope.module.statements_left <= 0:
            break
    return lines


def _jump_line(scope):
    if scope.return_line and scope.chance(0.2 if scope.jumps else 1):
        return scope.return_line(scope)
    return scope.one_of(*scope.jumps) if scope.jumps else None


def _jump(scope):
    line = _jump_line(scope) if scope.jumps or scope.chance(0.25) else None
    return line and [f"if {scalars.condition(scope)}:", f"    {line}"]


def _branch(scope):
    heads = scope.weighted({("if",): 5, ("if", "else"): 4, ("if", "elif"): 0.5, ("if", "elif", "else"): 1})
    lines, paths = [], [] if "else" in heads else [scope.nested()]
    for head in heads:
        arm = scope.nested()
        lines.append("else:" if head == "else" else f"{head} {scalars.condition(scope)}:")
        lines += indented(statements(arm, scope.between(1, 2)))
        jump = head == "if" and scope.chance(0.15) and _jump_line(arm)
        if jump:
            lines.append(f"    {jump}")
        paths.append(arm)
    scope.join(*paths)
    return lines


def _loop_body(scope, targets, *, frozen=(), limits=None, jumps=("break", "continue")):
    body = scope.nested(
        frozen=scope.frozen | set(frozen),
        limits=scope.limits | (limits or {}),
        repeats=True,
        jumps=jumps,
        return_line=scope.return_line if jumps else None,
    )
    body.bind(*targets)
    lines = indented(statements(body, scope.between(1, 3)))
    scope.join(scope, body)
    return lines


def _run_time_bound(scope):
    """An int below 6, which may be 0 or negative."""
    return scope.one_of(f"n[{scalars.index(scope, 8)}, {scope.between(0, 3)}]", f"{scalars.int_atom(scope)} % 5")


def _bounds(scope, is_constant):
    """The arguments of a range, and a limit such that all its values are in range(limit), or None."""
    if not is_constant and scope.chance(0.4):
        bound = _run_time_bound(scope)
        return scope.weighted(
            {(bound, 5): 4, (f"1, {bound}", 5): 1, (f"{bound}, -2, -1", None): 1, (f"{bound}, 4", None): 1}
        )
    stop = scope.between(1, 4)
    return scope.weighted(
        {
            (f"{stop}", stop): 8,
            ("SIZE", 3): 1,
            ("1, 7, 2", 6): 1,
            (f"{stop - 1}, -1, -1", stop): 1,
            ("-3, 2, 2", None): 1,
            ("3, -4, -3", None): 0.5,
            (scope.one_of("0", "2, 2", "3, 1", "-2"), 1): 0.7,
        }
    )


def _range_loop(scope):
    name = scope.target(INT, besides=("a", "b", "c", "count"))
    if name is None:
        return None
    function = scope.weighted({"pl.range": 6, "range": 2, "pl.unroll": 2, "pl.parallel": 1})
    bounds, limit = _bounds(scope, is_constant=function == "pl.unroll")
    jumps = () if function == "pl.parallel" else ("break", "continue")
    if limit is None or scope.chance(0.1):  # the body may then bind the index again
        body = _loop_body(scope, [name], jumps=jumps)
    else:
        body = _loop_body(scope, [name], frozen=[name], limits={name: limit}, jumps=jumps)
    return [f"for {name} in {function}({bounds}):", *body]


def _tuple_loop(scope):
    first = scope.target(INT)
    second = scope.target(INT, besides=[first])
    if first is None or second is None:
        return None
    items = scope.one_of(scalars.pair, scalars.pair, lambda _: "(2, -3, 1)")(scope)
    targets, iterable = scope.weighted(
        {
            ((first,), items): 3,
            ((first, second), f"enumerate({items})"): 2,
            ((first, second), f"zip({items}, TABLE)"): 1.5,
            ((first, second), "GRID"): 0.5,
        }
    )
    return [f"for {', '.join(targets)} in {iterable}:", *_loop_body(scope, targets)]


def _while_loop(scope):
    counter = scope.target(INT)
    if counter is None:
        return None
    bound = scope.between(0, 4) if scope.chance(0.6) else _run_time_bound(scope)
    scope.bind(counter)
    test = f"{counter} < {bound}"
    if scope.chance(0.3):
        test += f" and {scalars.condition(scope)}"
    head = ["while True:", f"    if not ({test}):", "        break"] if scope.chance(0.15) else [f"while {test}:"]
    body = _loop_body(scope, [], frozen=[counter], limits={counter: 6})
    return [f"{counter} = 0", *head, f"    {counter} += 1", *body]


def kernel_statements(scope, most):
    """A kernel's body. It starts with something to work on, and ends by writing out what it changed."""
    lines = []
    if scope.chance(0.6):
        lines += simple.assign(scope, scope.one_of(*scope.module.dtypes)) or []
    return lines + statements(scope, most) + simple.last_outputs(scope, 3)


def _inside_kernel(scope, **changes):
    """Scalars cannot leave a kernel, so it does not bind those of orchestration."""
    outer_scalars = {name for name in scope.bound | scope.maybe_bound if KIND_OF[name] not in TILES}
    fresh = {"in_kernel": True, "jumps": (), "return_line": None, "changed": [], "depth": min(scope.depth, 1)}
    return scope.nested(**fresh | {"frozen": scope.frozen | outer_scalars} | changes)


def kernel(scope, most=3):
    inside = _inside_kernel(scope)
    lines = kernel_statements(inside, most)
    scope.bound |= {name for name in inside.bound if KIND_OF[name] in TILES}
    scope.maybe_bound |= {name for name in inside.maybe_bound if KIND_OF[name] in TILES}
    scope.maybe_bound -= scope.bound
    return ["with pl.at(level=CORE):", *indented(lines)]


def _spmd(scope):
    """Blocks run in any order, so each writes only its own rows, and changes nothing from outside."""
    blocks = scope.one_of(2, MOST_BLOCKS, f"n[{scope.between(0, 7)}, 1] % {MOST_BLOCKS + 1}")
    frozen = scope.frozen | scope.bound | scope.maybe_bound
    inside = _inside_kernel(scope, in_spmd=True, frozen=frozen, limits=scope.limits | {"block": MOST_BLOCKS})
    lines = kernel_statements(inside, 2) + simple.output(inside, f"block + {scalars.int_atom(inside)}", INT)
    if scope.chance(0.7):
        return [f"for block in pl.spmd({blocks}):", *indented(lines)]
    return [f"with pl.spmd({blocks}):", *indented(["block = pl.get_block_idx()", *lines])]


def _fill_and_copy_buffer(scope):
    """A kernel that writes a new tensor, which is then copied: a compiler may want to skip the copy."""
    lines = simple.create_buffer(scope)
    inside = _inside_kernel(scope)
    stores = [
        f"buffer[{tiles.two_rows(inside)}, :] {scope.one_of('=', '=', '+=')} {tiles.tile(inside, 'FP32')}"
        for _ in range(scope.between(1, 2))
    ]
    return [*lines, "with pl.at(level=CORE):", *indented(stores), f"{scope.one_of('x', 'w')}[:] = buffer"]


ANYWHERE = {
    simple.assign: 6,
    simple.update: 9,
    simple.assign_two: 1.5,
    simple.unpack_result: 0.5,
    simple.call_for_effect: 1.2,
    simple.show: 2,
    simple.use_temporary: 0.8,
    simple.start_as_none: 0.25,
    simple.fill_if_none: 6,
    _jump: 3,
}
IN_KERNEL = ANYWHERE | {simple.change_tile: 6, simple.alias_tile: 0.8, simple.store_to_input: 1.5}
IN_ORCHESTRATION = ANYWHERE | {
    simple.copy: 4,
    simple.shift_tall_tensor: 1,
    simple.copy_plane: 1,
    simple.take_view: 2,
    simple.create_buffer: 1,
    simple.call_for_effect: 2.5,
}
CONTROL_FLOW = {_branch: 6, _range_loop: 6, _tuple_loop: 1.2, _while_loop: 1.5}
KERNELS = {kernel: 7, _spmd: 1.5, _fill_and_copy_buffer: 1.2}
