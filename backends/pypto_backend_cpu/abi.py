"""The C declarations that Python needs, from `kernel.h`, `tasks.h`, `run.h`, `strands.h` and `c/host.c`."""

from __future__ import annotations

import ctypes
import enum
from ctypes import CFUNCTYPE, POINTER, c_char, c_float, c_int, c_int64, c_void_p, py_object

from pypto_core import MAX_RANK, Array, DataType
from pypto_tasks.regions import address_of

Event = enum.IntEnum(
    "Event",
    "CLIPPED OUTSIDE DIVISION_BY_ZERO ZERO_STEP NOT_A_VIEW REQUIRE_FAILED NO_WINDOW NO_PEER BAD_ALLOCATION RING_FULL "
    "TOO_EARLY GRAPH_LIMIT UNRECORDABLE DEADLOCK PIPE_MISUSED TOO_MANY_STRANDS OUT_OF_MEMORY LAUNCHED JOINED FINISHED "
    "TIMED",
)
Comparison = enum.IntEnum("Comparison", "EQUAL AT_LEAST AT_LEAST_UNSIGNED", start=0)
TransferKind = enum.IntEnum("TransferKind", "GET PUT PUT_ADDING NOTIFY NOTIFY_ADDING", start=0)
INTEGER, REAL = -1, -2
MANUAL_DEP = 1

Deliver = CFUNCTYPE(None, py_object, POINTER(c_int64), c_int64)
Show = CFUNCTYPE(c_int, py_object, c_int, c_void_p, POINTER(c_int64))
CallLink = CFUNCTYPE(c_int, py_object, c_void_p)

_FLOAT_FORMATS = ("FP32", "BF16", "FP16", "FP8E4M3FN", "FP8E5M2", "FP4", "FP8E8M0")
_WRAPPING, _WRAPPING_NIBBLE, _LOGICAL_OR = -1, -2, -3


def addition_of(dtype: DataType) -> int:
    """How `pt_add_atomically` is to add elements of this dtype."""
    if dtype.is_float:
        return _FLOAT_FORMATS.index(dtype.name)
    if dtype is DataType.BOOL:
        return _LOGICAL_OR
    return _WRAPPING_NIBBLE if dtype.bits == 4 else _WRAPPING


class Host(ctypes.Structure):
    """The callbacks through which C hands events, printed values and accesses to distant ranks to Python."""

    _fields_ = (("deliver", Deliver), ("show", Show), ("transfer", CallLink))


class PreparedCall(ctypes.Structure):
    """All of a call that stays the same from one run to the next."""

    _fields_ = (
        ("program", c_void_p),
        ("runtime", c_void_p),
        ("host", POINTER(Host)),
        ("kinds", POINTER(c_int64)),
        ("object_header_bytes", c_int64),
        ("report", c_int64),
        ("profile", c_int64),
        ("threads", c_int64),
        ("interruptible", c_int64),
        ("machine_bytes", c_int64),
        ("always_share", c_int64),
        ("chosen_limits", c_int64 * 4 * 2),
        ("default_limits", c_int64 * 2),
        ("graph_limits", c_int64 * 4),
    )


class Tensor(ctypes.Structure):
    """`pt_tensor`: a strided view."""

    _fields_ = (
        ("data", c_void_p),
        ("shape", c_int64 * MAX_RANK),
        ("stride", c_int64 * MAX_RANK),
        ("rank", c_int),
        ("itemsize", c_int),
        ("buffer", c_void_p),
    )


def tensor_of(view: Array) -> Tensor:
    """The array must outlive it."""
    strides = (*view.strides[:-1], view.strides[-1] if view.shape[-1] > 1 else view.itemsize)
    return Tensor(address_of(view), view.shape, strides, view.ndim, view.itemsize)


class Domain(ctypes.Structure):
    """`pt_domain`: the windows of one domain, as one of its ranks sees them."""

    _fields_ = (
        ("own", c_void_p),
        ("size", c_int64),
        ("rank", c_int64),
        ("ranks", c_int64),
        ("copies", POINTER(c_void_p)),
    )


class Wait(ctypes.Structure):
    """`pt_wait`: one wait for a signal."""

    _fields_ = (
        ("site", c_int),
        ("comparison", c_int),
        ("expected", c_int),
        ("cell", c_void_p),
        ("place", c_int64 * MAX_RANK),
    )


class Waiter(ctypes.Structure):
    """`pt_waiter`: a wait that has not passed, and what its cell holds."""

    _fields_ = (("dispatch", c_int64), ("value", c_int), ("wait", Wait))


class Transfer(ctypes.Structure):
    """`pt_transfer`: an access to a copy of a window that only the link reaches."""

    _fields_ = (("site", c_int), ("kind", c_int), ("peer", c_int64), ("own", Tensor), ("data", Tensor))


class Scalar(ctypes.Union):
    """`pt_scalar`: an integer or an FP32 number."""

    _fields_ = (("i", c_int64), ("f", c_float))


class Launch(ctypes.Structure):
    """`pt_launch`: what is fixed about one launch in the program."""

    _fields_ = (
        ("kernel", c_void_p),
        ("site", c_int),
        ("tensor_count", c_int),
        ("scalar_count", c_int),
        ("has_barrier", c_int),
        ("directions", POINTER(c_char)),
        ("writes", POINTER(c_char)),
        ("scalar_sources", POINTER(c_int)),
        ("first_site", c_int),
    )


class Task(ctypes.Structure):
    """`pt_task`: a launch with its arguments."""

    _fields_ = (
        ("launch", POINTER(Launch)),
        ("tensors", POINTER(Tensor)),
        ("scalars", POINTER(Scalar)),
        ("deps", POINTER(c_int64)),
        ("dep_count", c_int64),
        ("blocks", c_int64),
        ("id", c_int64),
    )


class Graph(ctypes.Structure):
    """`pt_graph`: what is fixed about one call of a Graph function."""

    _fields_ = (
        ("body", c_void_p),
        ("site", c_int),
        ("tensor_count", c_int),
        ("scalar_count", c_int),
        ("writes", POINTER(c_char)),
    )


RUNTIME_METHODS = {
    "allocate": CFUNCTYPE(c_int, c_void_p, POINTER(Tensor), c_int, c_int),
    "open_scope": CFUNCTYPE(c_int, c_void_p, c_int, c_int),
    "close_scope": CFUNCTYPE(c_int, c_void_p),
    "submit": CFUNCTYPE(c_int, c_void_p, POINTER(Task)),
    "access": CFUNCTYPE(c_int, c_void_p, c_int, POINTER(Tensor), c_void_p, c_int),
    "call_graph": CFUNCTYPE(c_int, c_void_p, POINTER(Graph), POINTER(Tensor), POINTER(Scalar)),
    "finish": CFUNCTYPE(c_int, c_void_p),
}


class Runtime(ctypes.Structure):
    """`pt_runtime`: the methods that orchestration calls."""

    _fields_ = (*RUNTIME_METHODS.items(), ("streams", c_int), ("state_bytes", c_int64))
