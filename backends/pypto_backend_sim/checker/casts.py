"""Warns of a cast whose result depends on the default for `saturation_mode`, which upstream has changed."""

from __future__ import annotations

from typing import Any

import numpy as np

from pypto.ops import primitives as prim
from pypto.ops.function_attributes import DEFAULT_CASTS
from pypto_core import Array, DataType, Op, Program, Span, warn

from ..machine import Meaning
from . import taint


def default_casts(program: Program) -> set[Span]:
    """Where the program casts to an integer without saying whether that saturates."""
    return {
        Span(*span) for function in program.functions.values() for span in function.attributes.get(DEFAULT_CASTS, ())
    }


def _out_of_range(op: Op, x: Array) -> Array:
    source, (low, high) = op["x"].dtype, op["dtype"].limits
    if source.is_float:
        assert prim.convert.meaning
        whole = prim.convert.meaning(op, x, DataType.INT32, op["mode"])
    else:
        whole = x.astype(np.int32) if source.bits < 32 else x
    bounds = np.iinfo(whole.dtype)
    return np.asarray((whole < max(low, bounds.min)) | (whole > min(high, bounds.max)))


def warning_of_wraps(op: Op, meaning: Meaning) -> Meaning:
    """The meaning of a `convert`, which also warns, once, if it wraps a number that somebody wrote."""
    source, target = op["x"].dtype, op["dtype"]
    if not target.is_integer or (source.is_float and target.bits >= 32):  # those saturate either way
        return meaning
    has_warned = False

    def convert(context: Any, x: Any, *rest: Any) -> Any:
        nonlocal has_warned
        if not has_warned and (wraps := _out_of_range(op, taint.plain(x)) & (taint.origins_of(x) == 0)).any():
            has_warned = True
            warn(
                f"this cast gets {taint.plain(x)[wraps][0]!s}, which {target} cannot hold: here the low bits are kept, "
                'and later releases of upstream saturate. Write saturation_mode="on" or "off", '
                "or set saturate_casts=True",
                op.span,
            )
        return meaning(context, x, *rest)

    return convert
