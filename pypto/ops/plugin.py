"""Registers the standard ops."""

from __future__ import annotations

from typing import Any

from pypto_core import OpDef, hookimpl

from . import control, distributed, externals, marks, primitives, probes, standard

PYPTO_API_VERSION = 1


@hookimpl
def pypto_ops() -> list[OpDef[..., Any]]:
    modules = [control, externals, marks, primitives, probes, *vars(standard).values(), *vars(distributed).values()]
    defined = [item for module in modules for item in getattr(module, "__dict__", {}).values()]
    return list(dict.fromkeys([*standard.SPELLINGS.values(), *filter(_is_op, defined)]))


def _is_op(item: object) -> bool:
    return isinstance(item, OpDef)
