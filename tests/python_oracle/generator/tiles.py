"""Expressions that give a tile of TILE_SHAPE and of a chosen dtype, and expressions of any kind."""

from . import scalars
from .vocabulary import BUFFER, FLOAT, FLOAT_TILES, INPUT_OF, INT, INT_TILES, OPTIONAL, PAIR, VIEW

PROMOTED_TO = {
    "FP32": ("FP16", *INT_TILES),
    "FP16": ("INT8", "UINT8", "INT32"),
    "INT32": ("INT16", "INT8", "UINT8"),
    "INT16": ("INT8", "UINT8"),
}
"""For a dtype, the others that give way to it under an operator."""


def float_tensor(scope):
    """An FP32 tensor of INPUT_SHAPE, which the body may also write."""
    buffer = scope.readable(BUFFER)
    return buffer if buffer and scope.chance(0.6) else scope.one_of("x", "w")


def two_rows(scope):
    names = [name for name, limit in scope.limits.items() if limit <= 7]
    if names and scope.chance(0.6):
        name = scope.one_of(*names)
        if scope.limits[name] <= 4 and scope.chance(0.4):
            return f"{name} * 2 : ({name} + 1) * 2"
        return f"{name} : {name} + 2"
    start = scope.between(0, 6)
    return scope.one_of(":2", "6:") if scope.chance(0.1) else f"{start}:{start + 2}"


def _load(scope, dtype):
    tensor = float_tensor(scope) if dtype == "FP32" else INPUT_OF[dtype]
    if scope.chance(0.15):
        return f"pl.load({tensor}, [{scalars.index(scope, 7)}, 0], [2, 4])"
    return f"{tensor}[{two_rows(scope)}, :]"


def operand(scope, dtype):
    """Something to compute with. It may be a view, or a tile that has a name."""
    if scope.chance(0.12):
        return _computed(scope, dtype)
    view = dtype == "FP32" and scope.readable(VIEW)
    if view and scope.chance(0.5):
        return view
    name = scope.readable(dtype)
    return name if name and scope.chance(0.8) else _load(scope, dtype)


def scalar_for(scope, dtype):
    """A scalar that leaves a tile's dtype as it is."""
    if dtype in FLOAT_TILES:
        return scope.one_of(scalars.float_literal, scalars.float_atom, scalars.int_atom)(scope)
    return scalars.int_atom(scope) if scope.chance(0.4) else str(scope.one_of(1, 2, 3, 7, 100))


def _arithmetic(scope, left, right):
    if scope.chance(0.4):
        left, right = right, left
    return f"({left} {scope.one_of('+', '-', '*', '+')} {right})"


def _promoted(scope, dtype):
    others = [other for other in PROMOTED_TO.get(dtype, ()) if other in scope.module.dtypes]
    if not others:
        return None
    other = scope.one_of(*others)
    if dtype == "INT16" and scope.chance(0.3):
        return _arithmetic(scope, operand(scope, "INT8"), operand(scope, "UINT8"))
    if dtype == "FP32" and other in INT_TILES and scope.chance(0.5):
        # An element of `x` is surely a float, which a name of that kind is not.
        number = scope.one_of("0.5", "2.0", "-0.25", "x[0, 1]")
        if scope.chance(0.3):
            return f"({operand(scope, other)} / 4.0)"
        return _arithmetic(scope, operand(scope, other), number)
    return _arithmetic(scope, operand(scope, dtype), operand(scope, other))


def _division(scope, dtype):
    if dtype in INT_TILES and scope.chance(0.4):
        return f"({operand(scope, dtype)} / {operand(scope, dtype)})"
    divisor = scope.one_of(2, 4, 3) if dtype in INT_TILES else scope.one_of(2, 4.0, -2.0)
    return f"({operand(scope, dtype)} {scope.one_of('/', '%')} {divisor})"


def _mask(scope, dtype):
    left, comparison = operand(scope, dtype), scope.one_of(*scalars.COMPARISONS)
    if scope.chance(0.2):
        return f"pl.cast({left} {comparison} {scope.one_of(-1, 0.5, 300)}, pl.{dtype})"
    return f"({left} {comparison} {scope.one_of(operand, scalar_for)(scope, dtype)})"


def _cast(scope, dtype):
    others = [other for other in scope.module.dtypes if other != dtype]
    return f"pl.cast({operand(scope, scope.one_of(*others))}, pl.{dtype})" if others else None


def _broadcast(scope, dtype):
    source = operand(scope, dtype)
    vector = scope.one_of(f"pl.row_max({source})", f"pl.col_max({source})", f"{source}[0:1, :]", f"{source}[:, 1:2]")
    return _arithmetic(scope, operand(scope, dtype), vector)


def _full(scope, dtype):
    value = scalars.float_literal(scope) if dtype in FLOAT_TILES else scope.between(0, 5)
    return f"pl.full([2, 4], pl.{dtype}, {value})"


COMPUTED = {
    lambda s, dtype: _arithmetic(s, operand(s, dtype), scalar_for(s, dtype)): 6,
    lambda s, dtype: _arithmetic(s, operand(s, dtype), operand(s, dtype)): 5,
    lambda s, dtype: f"pl.{s.one_of('maximum', 'minimum', 'add')}({operand(s, dtype)}, {operand(s, dtype)})": 1,
    lambda s, dtype: f"{s.one_of('-', 'pl.abs', 'pl.relu', '-', 'abs')}({operand(s, dtype)})": 1,
    _promoted: 4,
    _division: 1.5,
    _mask: 1.2,
    _cast: 1.5,
    _broadcast: 1,
    _full: 0.7,
}


def _computed(scope, dtype):
    return scope.write({lambda s, form=form: form(s, dtype): weight for form, weight in COMPUTED.items()})


def tile(scope, dtype):
    """A tile that may be given a name. Now and then it has one already."""
    name = scope.changeable(dtype)
    forms = {
        lambda s: _computed(s, dtype): 10,
        lambda s: _load(s, dtype): 4,
        lambda s: name: 1.2,
        lambda s: name and f"{name}[:, :]": 0.5,
        lambda s: f"({tile(s, dtype)} if {scalars.condition(s)} else {tile(s, dtype)})": 0.7,
        lambda s: s.module.call_helper(s, dtype): 2,
    }
    return scope.write(forms)


SCALAR_KINDS = {INT: scalars.integer, FLOAT: scalars.real, PAIR: scalars.pair, OPTIONAL: scalars.optional}


def value(scope, kind):
    return SCALAR_KINDS[kind](scope) if kind in SCALAR_KINDS else tile(scope, kind)


def any_kind(scope):
    kinds = {INT: 5, FLOAT: 2, PAIR: 0.8}
    if scope.in_kernel:
        kinds |= dict.fromkeys(scope.module.dtypes, 4)
    return scope.weighted(kinds)
