"""The primitives: all that a backend has to implement, with the constructs of `pypto.ops.control`."""

from .access import accumulate, get, load, put, scatter, show, store, take
from .arithmetic import require, scalar, scalar_cast
from .compute import argsort, contract, convert, map_, reduce, select
from .cores import barrier, block_idx, block_num, member_idx, pipe_free, pipe_pop, pipe_push
from .tiles import bitcast, broadcast, empty, fill, insert, iota, move, permute, reshape, window
from .views import allocate, extent_of, no_tensor, retype, subview, view_axes, view_dtype, view_shape

__all__ = [
    "accumulate",
    "allocate",
    "argsort",
    "barrier",
    "bitcast",
    "block_idx",
    "block_num",
    "broadcast",
    "contract",
    "convert",
    "empty",
    "extent_of",
    "fill",
    "get",
    "insert",
    "iota",
    "load",
    "map_",
    "member_idx",
    "move",
    "no_tensor",
    "permute",
    "pipe_free",
    "pipe_pop",
    "pipe_push",
    "put",
    "reduce",
    "require",
    "reshape",
    "retype",
    "scalar",
    "scalar_cast",
    "scatter",
    "select",
    "show",
    "store",
    "subview",
    "take",
    "view_axes",
    "view_dtype",
    "view_shape",
    "window",
]
