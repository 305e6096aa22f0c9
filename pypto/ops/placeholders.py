"""Values that stand where the IR needs one, and that no path ever reads."""

from __future__ import annotations

from pypto_core import NO_TASK, ArrayType, DataType, Operand, ScalarType, TensorType, Type

from . import primitives as prim
from .standard import memory


def placeholder(wanted: Type) -> Operand:
    """Emit a value of this type, such as the start of a carry that the loop sets before it reads it."""
    if isinstance(wanted, ScalarType):
        if wanted.dtype is DataType.INDEX:
            return 0
        return prim.scalar_cast(NO_TASK if wanted.dtype is DataType.TASK_ID else 0, wanted.dtype)
    if isinstance(wanted, TensorType):
        return prim.no_tensor(wanted.shape, wanted.dtype, wanted.layout, wanted.ragged)
    if isinstance(wanted, ArrayType):
        return memory.create_array(wanted.shape[0], wanted.dtype)
    return prim.empty(wanted.shape, wanted.dtype)
