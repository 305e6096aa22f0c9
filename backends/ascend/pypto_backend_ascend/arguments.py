"""The tensors of a call. Kernels are compiled on the promise that they pass these checks, wherever they then run."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto_core import Array, RunError

from .artifact import Param


def checked_tensors(params: Sequence[Param], args: Sequence[Any]) -> list[tuple[Param, Array]]:
    tensors = [(param, arg) for param, arg in zip(params, args, strict=True) if param.direction != "SCALAR"]
    for param, array in tensors:
        if array.size >> 32:
            cause = f"`{param.name}` has {array.size:,} elements, and Ascend's runtime counts them in 32 bits"
            raise RunError(cause, fix="pass it in parts")
    for (a, first), (b, second) in itertools.combinations(tensors, 2):
        if "INOUT" in (a.direction, b.direction) and np.shares_memory(first, second):
            raise RunError(
                f"`{a.name}` and `{b.name}` share memory and one is written, but the device gets a copy of each",
                fix="pass separate tensors, or use one pl.InOut parameter",
                code="aliased-arguments",
            )
    return tensors
