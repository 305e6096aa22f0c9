"""Expressions that give ints, floats, conditions and pairs. Each form takes a scope and gives text, or None."""

from .vocabulary import FLOAT, FLOAT_TILES, INPUT_OF, INT, INT_TILES, OPTIONAL, PAIR

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def int_literal(scope):
    return str(scope.between(-4, 7))


def float_literal(scope):
    return scope.one_of("0.5", "-0.5", "1.5", "2.0", "-2.5", "0.25", "3.0", "0.0")


def index(scope, limit):
    """An int in range(limit)."""
    names = [name for name, known in scope.limits.items() if known <= limit]
    if names and scope.chance(0.7):
        return scope.one_of(*names)
    if scope.chance(0.1):
        return f"abs({int_atom(scope)}) % {limit}"
    return str(scope.between(0, limit - 1))


def element(scope, dtypes):
    dtype = scope.one_of(dtypes[0], *(dtype for dtype in scope.module.dtypes if dtype in dtypes))
    tile = scope.in_kernel and scope.readable(dtype)
    if tile and scope.chance(0.6):
        return f"{tile}[{index(scope, 2)}, {index(scope, 4)}]"
    place = f"{index(scope, 8)}, {index(scope, 4)}"
    return f"pl.read({INPUT_OF[dtype]}, [{place}])" if scope.chance(0.1) else f"{INPUT_OF[dtype]}[{place}]"


def _table_entry(scope):
    if scope.chance(0.25):
        return f"GRID[{scope.between(0, 1)}][{index(scope, 2)}]"
    return f"TABLE[{index(scope, 4) if scope.chance(0.9) else -1}]"


def _pair_item(scope):
    name = scope.readable(PAIR)
    return name and f"{name}[{scope.one_of(0, 1, -1) if scope.chance(0.9) else index(scope, 2)}]"


def _optional_or_default(scope):
    name = scope.readable(OPTIONAL)
    default = int_literal(scope)
    return name and scope.one_of(
        f"({default} if {name} is None else {name})", f"({name} if {name} is not None else {default})"
    )


INT_ATOMS = {
    lambda scope: scope.readable(INT): 12,
    lambda scope: element(scope, INT_TILES): 5,
    int_literal: 3,
    lambda scope: scope.one_of("SIZE", "SHIFT", "n.shape[1]", "len(TABLE)"): 1,
    _table_entry: 1,
    _pair_item: 6,
    _optional_or_default: 8,
}
FLOAT_ATOMS = {
    lambda scope: scope.readable(FLOAT): 10,
    lambda scope: element(scope, FLOAT_TILES): 5,
    float_literal: 2,
    lambda scope: f"WEIGHTS[{index(scope, 4)}]": 0.5,
}


def int_atom(scope):
    return scope.write(INT_ATOMS)


def float_atom(scope):
    return scope.write(FLOAT_ATOMS)


def _int_operand(scope):
    return integer(scope) if scope.chance(0.15) else int_atom(scope)


def _float_operand(scope):
    return real(scope) if scope.chance(0.15) else float_atom(scope)


def _number(scope):
    return _int_operand(scope) if scope.chance(0.7) else _float_operand(scope)


def _int_division(scope):
    divisor = scope.one_of(2, 3, -2, 4, "SIZE") if scope.chance(0.85) else f"({int_atom(scope)} or 2)"
    return f"({_int_operand(scope)} {scope.one_of('//', '%')} {divisor})"


def _guarded_division(scope):
    divisor = scope.readable(INT)
    return divisor and f"({int_atom(scope)} // {divisor} if {divisor} != 0 else {int_literal(scope)})"


def _bits(scope):
    operand = _int_operand(scope)
    return scope.one_of(f"({operand} & 3)", f"({operand} >> 1)", f"({operand} << 2)", f"({operand} ^ 5)")


def _extreme(scope, first, second):
    function = scope.one_of("min", "max", "min", "max", "pl.min", "pl.max")
    if not function.startswith("pl") and scope.chance(0.2):
        return f"{function}({first}, {second}, {int_atom(scope)})"
    return f"{function}({first}, {second})"


INTS = {
    int_atom: 8,
    lambda s: f"({_int_operand(s)} {s.one_of('+', '-', '*', '+')} {_int_operand(s)})": 8,
    _int_division: 4,
    _guarded_division: 0.5,
    _bits: 0.7,
    lambda s: f"({_int_operand(s)} if {condition(s)} else {_int_operand(s)})": 2,
    lambda s: f"({_int_operand(s)} {s.one_of('and', 'or')} {_int_operand(s)})": 1,
    lambda s: _extreme(s, _int_operand(s), _int_operand(s)): 1.5,
    lambda s: f"{s.one_of('abs', '-', 'int')}({_int_operand(s)})": 1,
    lambda s: f"int({_float_operand(s)})": 1,
    lambda s: f"({_truth(s)} {s.one_of('+', '-', '*')} {s.one_of(_truth, int_atom)(s)})": 0.7,
    lambda s: f"{s.one_of('sum', 'min', 'max', 'len')}({pair(s)})": 1,
    lambda s: f"sum(item * {int_atom(s)} for item in {pair(s)})": 0.1,
    lambda s: f"(n[{index(s, 8)}, 0] * HUGE {s.one_of('// HUGE', '% 7')})": 0.2,
    lambda s: s.module.call_helper(s, INT): 2,
}
FLOATS = {
    float_atom: 5,
    lambda s: f"({_float_operand(s)} {s.one_of('+', '-', '*')} {_number(s)})": 5,
    lambda s: f"({_int_operand(s)} {s.one_of('+', '-', '*')} {_float_operand(s)})": 2,
    lambda s: f"({_number(s)} / {s.one_of(2, 4, -2, 0.5)})": 1.5,
    lambda s: f"({_float_operand(s)} {s.one_of('//', '%')} {s.one_of(2, 1.5, -2.0)})": 1.5,
    lambda s: f"({_number(s)} if {condition(s)} else {_float_operand(s)})": 1.5,
    lambda s: f"({_number(s)} {s.one_of('and', 'or')} {_float_operand(s)})": 0.5,
    lambda s: _extreme(s, _float_operand(s), _number(s)): 1,
    lambda s: f"{s.one_of('abs', '-', 'float')}({_number(s)})": 1,
    int_atom: 1.5,
    lambda s: s.module.call_helper(s, FLOAT): 1,
}


def integer(scope):
    return scope.write(INTS)


def real(scope):
    return scope.write(FLOATS)


def _comparison(scope):
    right = int_literal(scope) if scope.chance(0.5) else _number(scope)
    return f"({_number(scope)} {scope.one_of(*COMPARISONS)} {right})"


def _chain(scope):
    first, second = scope.one_of(*COMPARISONS), scope.one_of("<", "<=", "!=")
    return f"({int_atom(scope)} {first} {_int_operand(scope)} {second} {_number(scope)})"


def _is_none(scope):
    name = scope.readable(OPTIONAL) or (scope.chance(0.1) and scope.readable(INT))
    return f"({name} {scope.one_of('is', 'is not')} None)" if name else None


TRUTHS = {
    _comparison: 12,
    _chain: 1.5,
    _is_none: 3,
    lambda s: f"({int_atom(s)} {s.one_of('in', 'not in')} {s.one_of(pair(s), 'TABLE', '(0, 2)')})": 1.2,
    lambda s: f"({pair(s)} {s.one_of('==', '!=')} {pair(s)})": 0.8,
    lambda s: f"({pair(s)} in GRID)": 0.1,
    lambda s: f"(not {condition(s)})": 1,
    lambda s: f"bool({_number(s)})": 0.5,
    lambda s: f"{s.one_of('any', 'all')}([{condition(s)}, {condition(s)}])": 0.5,
}
CONDITIONS = {
    lambda s: _truth(s): 10,
    lambda s: f"({condition(s)} {s.one_of('and', 'or')} {condition(s)})": 2,
    _number: 1,
}


def _truth(scope):
    return scope.write(TRUTHS)


def condition(scope):
    return scope.write(CONDITIONS)


PAIRS = {
    lambda s: s.readable(PAIR): 8,
    lambda s: f"({_int_operand(s)}, {int_atom(s)})": 6,
    lambda s: f"[{int_atom(s)}, {int_atom(s)}]": 1,
    lambda s: f"GRID[{s.between(0, 1)}]": 0.7,
    lambda s: f"({pair(s)} if {condition(s)} else {pair(s)})": 0.4,
    lambda s: s.module.call_helper(s, PAIR): 1,
}


def pair(scope):
    return scope.write(PAIRS)


def optional(scope):
    return "None" if scope.chance(0.6) else int_atom(scope)
