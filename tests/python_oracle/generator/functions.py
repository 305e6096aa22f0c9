"""Whole bodies: the entry, and the helpers that it calls."""

import dataclasses
import random

from . import blocks, scalars, tiles
from . import simple_statements as simple
from .scope import Module, Scope, indented, mentioned, tensors_in
from .vocabulary import FLOAT, GLOBALS, INT, KIND_OF, NAMES, OPTIONAL, PAIR, SCALAR_PARAMETERS, TILES, VIEW

MOST_HELPERS = 2


@dataclasses.dataclass
class Helper:
    """A function that has been written. It takes the tensors that it uses, under their own names, and `parameters`."""

    name: str
    lines: list
    tensors: list
    parameters: list
    has_default: bool
    purpose: tuple
    """The kind of its result, and whether its caller is in a kernel and lets it write."""


def _result(scope, kind):
    if kind is None:
        return "None"
    if isinstance(kind, tuple):
        return ", ".join(_result(scope, part) for part in kind)
    return (scope.chance(0.6) and scope.readable(kind)) or tiles.value(scope, kind)


def _parameters(caller, result):
    kinds = [result] if result in NAMES else []
    if caller.in_kernel and (result is None or caller.chance(0.4)):
        kinds.append(caller.one_of(*caller.module.dtypes))
    if not caller.in_kernel and result is None and caller.chance(0.6):
        kinds.append(VIEW)
    kinds.append(caller.weighted({INT: 5, FLOAT: 2, PAIR: 1.5, OPTIONAL: 1.2}))
    return list(dict.fromkeys(caller.one_of(*NAMES[kind]) for kind in kinds))


def _new_helper(caller, purpose):
    module, (result, _, may_write) = caller.module, purpose
    module.helpers_begun += 1
    name = f"helper_{module.helpers_begun}"
    decorator = "inline"
    if not caller.in_kernel:
        decorator = caller.one_of("inline", "opaque", *(["incore", "incore"] if result is None else []))
    parameters = _parameters(caller, result)
    scope = Scope(
        module,
        bound=set(parameters),
        in_kernel=caller.in_kernel or decorator == "incore",
        repeats=True,
        may_write=may_write,
        return_line=lambda inner: f"return {_result(inner, result)}",
        depth=blocks.DEEPEST - 1,
    )
    body = []
    if any(KIND_OF[parameter] in TILES for parameter in parameters) and scope.chance(0.5):
        body += simple.change_tile(scope) or []
    body += blocks.statements(scope, scope.between(1, 2))
    body += simple.last_outputs(scope, 2) if result is None else [scope.return_line(scope)]

    default = {INT: "-3", FLOAT: "0.5", PAIR: "(1, -2)", OPTIONAL: "None"}.get(KIND_OF[parameters[-1]])
    has_default = default is not None and scope.chance(0.5)
    tensors = tensors_in(body)
    signature = ", ".join(tensors + parameters) + (f"={default}" if has_default else "")
    lines = [f"@pl.jit.{decorator}", f"def {name}({signature}):", *indented(body)]
    module.helpers.append(Helper(name, lines, tensors, parameters, has_default, purpose))
    return module.helpers[-1]


def _argument(scope, kind):
    if kind == VIEW:
        return scope.readable(VIEW) or f"{tiles.float_tensor(scope)}[{tiles.two_rows(scope)}, :]"
    if kind in TILES:
        name = scope.changeable(kind)
        if name:
            scope.note_change(name)
        return name or tiles.tile(scope, kind)
    return scalars.int_atom(scope) if kind == INT else tiles.value(scope, kind)


def _call_helper(scope, result):
    purpose = result, scope.in_kernel, scope.may_write and not scope.in_spmd
    fitting = [helper for helper in scope.module.helpers if helper.purpose == purpose]
    if fitting:
        helper = scope.one_of(*fitting)
    elif scope.module.helpers_begun < MOST_HELPERS and scope.module.statements_left > 0:
        helper = _new_helper(scope, purpose)
    else:
        return None
    given = helper.parameters[:-1] if helper.has_default and scope.chance(0.5) else helper.parameters
    by_position = len(given) if scope.chance(0.6) else scope.between(0, len(given))
    positional = [_argument(scope, KIND_OF[name]) for name in given[:by_position]]
    keywords = [f"{name}={_argument(scope, KIND_OF[name])}" for name in reversed(given[by_position:])]
    return f"{helper.name}({', '.join(helper.tensors + positional + keywords)})"


def source(seed):
    """The text of a module whose entry is `main`. It expects the language under the name `pl`."""
    generator = random.Random(seed)
    dtypes = generator.choice([("FP32",), ("FP32", generator.choice(TILES[1:])), tuple(generator.sample(TILES, 2))])
    module = Module(generator, generator.randint(3, 7), dtypes, _call_helper)
    given = {name for name in SCALAR_PARAMETERS if generator.random() < 0.35}
    scope = Scope(module, bound=set(given), return_line=lambda _: "return")
    if scope.chance(0.55):
        body = blocks.kernel(scope, most=8)
    else:
        body = blocks.statements(scope, 8) + simple.last_outputs(scope, 2)
    annotated = [f"{name}: {SCALAR_PARAMETERS[name]}" for name in mentioned(sorted(given), body)]
    entry = ["@pl.jit", f"def main({', '.join(tensors_in(body) + annotated)}):", *indented(body)]
    functions = [*(helper.lines for helper in module.helpers), entry]
    return GLOBALS + "".join("\n\n" + "\n".join(lines) + "\n" for lines in functions)
