"""The C declarations that Python needs, from `kernel.h`, `tasks.h`, `run.h` and `c/host.c`."""

from __future__ import annotations

import ctypes
import enum
from ctypes import CFUNCTYPE, POINTER, c_char, c_float, c_int, c_int64, c_void_p, py_object

from pypto_core import MAX_RANK

Event = enum.IntEnum(
    "Event",
    "CLIPPED OUTSIDE DIVISION_BY_ZERO ZERO_STEP NOT_A_VIEW REQUIRE_FAILED BAD_ALLOCATION RING_FULL TOO_EARLY "
    "GRAPH_LIMIT UNRECORDABLE DEADLOCK PIPE_MISUSED TOO_MANY_STRANDS OUT_OF_MEMORY LAUNCHED JOINED FINISHED",
)
INTEGER, REAL = -1, -2
MANUAL_DEP = 1

Deliver = CFUNCTYPE(None, py_object, POINTER(c_int64), c_int64)
Show = CFUNCTYPE(c_int, py_object, c_int, c_void_p, POINTER(c_int64))


class Host(ctypes.Structure):
    """The callbacks through which C hands events and printed values to Python."""

    _fields_ = (("deliver", Deliver), ("show", Show))


class PreparedCall(ctypes.Structure):
    """All of a call that stays the same from one run to the next."""

    _fields_ = (
        ("program", c_void_p),
        ("runtime", c_void_p),
        ("host", POINTER(Host)),
        ("kinds", POINTER(c_int64)),
        ("object_header_bytes", c_int64),
        ("report", c_int64),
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
