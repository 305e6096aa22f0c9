"""The tensors of a call. Kernels are compiled on the promise that they pass these checks, wherever they then run."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pypto_core import Array, Dispatch, Error, Placement, RunError, Span
from pypto_tasks.windows import no_window

from .artifact import Manifest, Param


def _bytes_of(place: Placement) -> range:
    reach = sum((n - 1) * step for n, step in zip(place.shape, place.strides, strict=True)) + place.dtype.itemsize
    return range(place.offset, place.offset + (reach if math.prod(place.shape) else 0))


def _share_memory(a: Array | Placement, b: Array | Placement) -> bool:
    if not isinstance(a, Placement) or not isinstance(b, Placement):
        return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and np.shares_memory(a, b)
    first, second = _bytes_of(a), _bytes_of(b)
    return a.memory == b.memory and max(first.start, second.start) < min(first.stop, second.stop)


def checked_tensors(params: Sequence[Param], args: Sequence[Any]) -> list[tuple[Param, Any]]:
    """Each tensor is an array or, in a dispatch, a `Placement`."""
    tensors = [(param, arg) for param, arg in zip(params, args, strict=True) if param.direction != "SCALAR"]
    for param, tensor in tensors:
        if (size := math.prod(tensor.shape)) >> 32:
            cause = f"`{param.name}` has {size:,} elements, and Ascend's runtime counts them in 32 bits"
            raise RunError(cause, fix="pass it in parts")
        if param.remote_access is not None and not (isinstance(tensor, Placement) and tensor.memory.is_domain):
            raise no_window(param.name, Span(*param.remote_access) if param.remote_access else None)
    for (a, first), (b, second) in itertools.combinations(tensors, 2):
        if "INOUT" in (a.direction, b.direction) and _share_memory(first, second):
            why = "kernels are compiled to take them for separate"
            why = why if isinstance(first, Placement) else "the device gets a copy of each"
            raise RunError(
                f"`{a.name}` and `{b.name}` share memory and one is written, but {why}",
                fix="pass separate tensors, or use one pl.InOut parameter",
                code="aliased-arguments",
            )
    return tensors


def check_dispatch(manifest: Manifest, dispatch: Dispatch) -> None:
    try:
        checked_tensors(manifest.params, dispatch.args)
    except Error as error:
        raise error.at(dispatch.span) from None
