"""Statements without a block. Each form takes a scope and gives lines, or None where it does not fit."""

from . import scalars, tiles
from .vocabulary import BUFFER, FLOAT, FLOAT_TILES, INT, KIND_OF, MOST_BLOCKS, OPTIONAL, PAIR, TALL_SHAPE, TILES, VIEW


def output(scope, text, kind):
    """Write a value to a place of its own in an output."""
    if not scope.may_write:
        return []
    slot, store = scope.module.next_slot(), "+=" if scope.repeats else "="
    if kind == PAIR:
        text = f"{text}[0] * 16 + {text}[1]"
    elif kind == OPTIONAL:
        text = f"-9 if {text} is None else {text}"
    if kind not in TILES:
        return [f"{'out' if scope.in_kernel else 'log'}[{'block' if scope.in_spmd else 0}, {slot}] {store} {text}"]
    tensor, dtype = ("y", "FP32") if kind in FLOAT_TILES else ("z", "INT32")
    if kind != dtype:
        text = f"pl.cast({text}, pl.{dtype})"
    row = slot * 2 * MOST_BLOCKS
    rows = f"{row} + block * 2 : {row + 2} + block * 2" if scope.in_spmd else f"{row}:{row + 2}"
    return [f"{tensor}[{rows}, :] {store} {text}"]


def last_outputs(scope, most):
    """Write out the names that changed last, so that the result depends on them."""
    lines = []
    for name in scope.changed[::-1]:
        kind = KIND_OF[name]
        is_readable = name in scope.bound or (
            name in scope.maybe_bound and kind in (INT, FLOAT, *TILES) and not scope.in_spmd and scope.chance(0.7)
        )
        if is_readable and len(lines) < most:
            if kind in (VIEW, BUFFER):
                lines += _tensor_output(scope, name)
            elif scope.in_kernel or kind not in TILES:
                lines += output(scope, name, kind)
    return lines


def _tensor_output(scope, name):
    row = scope.module.next_slot() * 2 * MOST_BLOCKS
    return [f"y[{row}:{row + 2}, :] = {name if KIND_OF[name] == VIEW else f'{name}[{tiles.two_rows(scope)}, :]'}"]


def show(scope):
    kind = scope.one_of(tiles.any_kind(scope), tiles.any_kind(scope), "condition")
    text = scalars.condition(scope) if kind == "condition" else scope.readable(kind)
    return (text and output(scope, text, kind)) or None


def assign(scope, kind=None):
    kind = kind or tiles.any_kind(scope)
    name = scope.target(kind)
    if name is None:
        return None
    line = f"{name} = {tiles.value(scope, kind)}"
    scope.bind(name)
    return [line]


def start_as_none(scope):
    if "first" in scope.frozen or "first" in scope.bound:
        return None
    scope.bind("first")
    return ["first = None"]


def fill_if_none(scope):
    name = scope.changeable(OPTIONAL)
    if name is None:
        return None
    scope.note_change(name)
    return [f"if {name} is None:", f"    {name} = {scalars.integer(scope)}"]


def update(scope):
    kind = tiles.any_kind(scope)
    name = scope.changeable(kind)
    if name is None or kind == PAIR:
        return None
    scope.note_change(name)
    if kind == INT and scope.chance(0.2):
        return [f"{name} {scope.one_of('//=', '%=')} {scope.one_of(2, 3, -2)}"]
    operator = scope.one_of("+", "+", "-", "*")
    amount = scope.one_of(tiles.operand, tiles.scalar_for)(scope, kind) if kind in TILES else tiles.value(scope, kind)
    return [f"{name} {operator}= {amount}" if scope.chance(0.65) else f"{name} = {name} {operator} {amount}"]


def assign_two(scope):
    """A swap, an unpacking, or one value for two names."""
    kind = tiles.any_kind(scope)
    first = scope.changeable(kind) or scope.target(kind)
    second = scope.target(kind, besides=[first])
    if first is None or second is None:
        return None
    if {first, second} <= scope.bound and scope.chance(0.6):
        line = f"{first}, {second} = {second}, {first if scope.chance(0.6) else tiles.value(scope, kind)}"
    elif kind == INT and scope.chance(0.6):
        line = f"{first}, {second} = {scalars.pair(scope)}"
    elif scope.chance(0.2):
        line = f"{first} = {second} = {tiles.value(scope, kind)}"
    else:
        line = f"{first}, {second} = {tiles.value(scope, kind)}, {tiles.value(scope, kind)}"
    scope.bind(first, second)
    return [line]


def unpack_result(scope):
    kinds = tiles.any_kind(scope), scope.weighted({INT: 5, FLOAT: 2, OPTIONAL: 1})
    first = scope.target(kinds[0])
    second = scope.target(kinds[1], besides=[first])
    call = first and second and scope.module.call_helper(scope, kinds)
    if call is None:
        return None
    scope.bind(first, second)
    return [f"{first}, {second} = {call}"]


def call_for_effect(scope):
    call = scope.module.call_helper(scope, None)
    return call and [call]


def use_temporary(scope):
    """`tmp` is the one name that holds a different kind each time."""
    if not scope.may_write:
        return None
    kind = tiles.any_kind(scope)
    return [f"tmp = {tiles.value(scope, kind)}", *output(scope, "tmp", kind)]


def change_tile(scope):
    dtype = scope.one_of(*scope.module.dtypes)
    name = scope.changeable(dtype)
    if name is None:
        return None
    scope.note_change(name)
    store = scope.one_of("=", "=", "+=")
    if scope.chance(0.55):
        place, number = f"{scalars.index(scope, 2)}, {scalars.index(scope, 4)}", tiles.scalar_for(scope, dtype)
        return [f"pl.write({name}, [{place}], {number})" if scope.chance(0.1) else f"{name}[{place}] {store} {number}"]
    target, source = scope.one_of((":", ""), ("0:1, :", "[1:2, :]"), (":, 1:3", "[:, 0:2]"), ("1, :", "[0, :]"))
    return [f"{name}[{target}] {store} {tiles.operand(scope, dtype)}{source}"]


def alias_tile(scope):
    """Give a tile a second name, and change it by either."""
    dtype = scope.one_of(*scope.module.dtypes)
    name = scope.changeable(dtype)
    alias = name and scope.target(dtype, besides=[name])
    if alias is None:
        return None
    scope.note_change(name)
    scope.bind(alias)
    return [f"{alias} = {name}", f"{scope.one_of(name, alias)}[0, {scalars.index(scope, 4)}] = {scope.between(0, 9)}"]


def store_to_input(scope):
    if scope.in_spmd or not scope.may_write:
        return None
    tensor, view = tiles.float_tensor(scope), scope.readable(VIEW)
    if scope.chance(0.2):
        return [f"{view or tensor}[{scalars.index(scope, 2)}, {scalars.index(scope, 4)}] = {scalars.real(scope)}"]
    if scope.chance(0.15):
        return [f"pl.store({tiles.tile(scope, 'FP32')}, [{scalars.index(scope, 7)}, 0], {tensor})"]
    target = f"{view}[:]" if view and scope.chance(0.6) else f"{tensor}[{tiles.two_rows(scope)}, :]"
    return [f"{target} {scope.one_of('=', '=', '+=')} {tiles.tile(scope, 'FP32')}"]


def take_view(scope):
    name = scope.target(VIEW)
    line = f"{name} = {tiles.float_tensor(scope)}[{tiles.two_rows(scope)}, :]"
    scope.bind(name)
    return [line]


def create_buffer(scope):
    scope.bind("buffer")
    return ["buffer = pl.create_tensor([8, 4], pl.FP32)"]


def _rows_of_run_time_extent(scope):
    """Two subscripts of one extent, which is in range(5)."""
    names = [name for name, limit in scope.limits.items() if limit <= 5]
    extent = scope.one_of(*names) if names else f"abs(n[{scope.between(0, 7)}, 0]) % 5"
    return [f"{start} : {start} + {extent}, :" for start in (scope.between(0, 3), scope.between(0, 3))]


def _boxes(scope):
    rows, columns = scope.between(1, 8), scope.one_of(4, 4, 4, 2, 3)
    corners = [(scope.between(0, 8 - rows), scope.between(0, 4 - columns)) for _ in range(2)]
    return [f"{row}:{row + rows}, {column}:{column + columns}" for row, column in corners]


SUBSCRIPTS_OF_A_COPY = {
    _boxes: 4,
    _rows_of_run_time_extent: 2,
    lambda s: [f"{tiles.two_rows(s)}, :" for _ in range(2)]: 3,
    lambda s: [f"{scalars.index(s, 8)}, :" for _ in range(2)]: 1,
    lambda s: [f":, {scalars.index(s, 4)}" for _ in range(2)]: 0.5,
}


def copy(scope):
    target, source, view = tiles.float_tensor(scope), tiles.float_tensor(scope), scope.readable(VIEW)
    if view and scope.chance(0.4):
        rows = f"{source}[{tiles.two_rows(scope)}, :]"
        return [scope.one_of(f"{view}[:] = {rows}", f"{rows} = {view}")]
    if scope.chance(0.15):
        return [f"{target}[:] = {source}"]
    to, start = scope.write(SUBSCRIPTS_OF_A_COPY)
    return [f"{target}[{to}] = {source}[{start}]"]


def shift_tall_tensor(scope):
    """A long copy within one tensor, up or down."""
    rows = scope.between(15, TALL_SHAPE[0] - 8)
    extent = f"{rows} + abs({scalars.int_atom(scope)}) % 4" if scope.chance(0.3) else rows
    to, start = scalars.index(scope, 5), scalars.index(scope, 5)
    return [f"tall[{to} : {to} + {extent}, :] = tall[{start} : {start} + {extent}, :]"]


def copy_plane(scope):
    """A copy between ranks, to or from one index of a middle axis."""
    in_cube, in_matrix = scope.one_of(_rows_of_run_time_extent(scope), [":, :", ":, :"], ["1:4, :", "5:8, :"])
    plane = f"cube[{in_cube.removesuffix(', :')}, {scalars.index(scope, 3)}, :]"
    matrix = f"{tiles.float_tensor(scope)}[{in_matrix}]"
    return [scope.one_of(f"{plane} = {matrix}", f"{matrix} = {plane}")]
