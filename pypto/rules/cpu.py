"""Rules that make a plugin's primitive run on `cpu`. docs/cpu.md has examples, and the C that a rule may use."""

from __future__ import annotations

import re
from collections.abc import Mapping

import attrs

from pypto_core import DataType, PluginError, Primitive, Rule

__all__ = ["CpuRule", "Elementwise", "TileFunction"]


@attrs.frozen(eq=False)
class CpuRule(Rule):
    """Any rule of the `cpu` backend. Return an `Elementwise` or a `TileFunction` from the hook `pypto_rules`."""

    backend = "cpu"


@attrs.frozen(eq=False)
class Elementwise(CpuRule):
    """A primitive whose every result element depends only on the operands' elements in the same place.

    Its C function takes one vector for each of the op's parameters and returns one. It is called inside the fused
    loops, beside the standard elementwise ops. Floats of every width reach it as FP32 lanes (`pt_vf`).
    """

    functions: Mapping[DataType, str]
    """For each dtype that the tiles may have, the name of the C function."""
    source: str
    """C text that defines those functions, and whatever they need, as `static`."""

    def __attrs_post_init__(self) -> None:
        _check(self)


@attrs.frozen(eq=False)
class TileFunction(CpuRule):
    """Any other primitive of a kernel, as a C function of whole tiles.

    The function takes a place for each result, then the op's arguments in the order of its parameters. Tiles and
    tensors are `const pt_tensor *`. It returns 0, or any other `int` to stop the run.
    """

    functions: Mapping[DataType, str]
    """For each dtype that the first tile or tensor may have, the name of the C function."""
    source: str
    """C text that defines those functions, and whatever they need, as `static`."""
    failure: str = "its operands are not valid"
    """Why the run stops, if the function returns non-zero."""

    def __attrs_post_init__(self) -> None:
        _check(self)


def _check(rule: Elementwise | TileFunction) -> None:
    form = type(rule).__name__
    if not isinstance(rule.op, Primitive):
        raise PluginError(
            f"a cpu rule is for a primitive, and {rule.op!r} is none",
            fix="pass the op that @primitive made; a composite needs no rule",
        )
    title = f"the {form} rule for {rule.op!r}"
    if not isinstance(rule.source, str):
        raise PluginError(f"the source of {title} is a {type(rule.source).__name__}", fix="pass the C text itself")
    is_table = isinstance(rule.functions, Mapping) and all(isinstance(key, DataType) for key in rule.functions)
    if not is_table or not rule.functions:
        raise PluginError(
            f"{title} has {rule.functions!r} as its functions",
            fix='name one for each dtype, as in {DataType.FP32: "my_function"}',
        )
    identifiers = re.findall(r"\b[A-Za-z_]\w*", rule.source, re.ASCII)
    for name in rule.functions.values():
        if name not in identifiers:
            raise PluginError(f"{title} names the function {name!r}, which is not in its source", fix="define it there")
