"""The short vectors of scalars that orchestration may hold. Each is a C struct, so that it can be assigned."""

from __future__ import annotations

from pypto_core import UnsupportedError, Value

from .spelling import scalar_type

MAX_ELEMENTS = 1 << 18
"""In all the arrays of a function, which live on the stack."""


class Arrays:
    """Gives the arrays of one function their types, and keeps them within the stack's room."""

    def __init__(self, definitions: dict[str, str]) -> None:
        """`definitions` gets the `typedef` of each type, by name."""
        self._definitions = definitions
        self._elements = 0

    def new_variable_type(self, array: Value) -> str:
        """The type for one more variable that holds this array."""
        length = array.shape[0]
        self._elements += length
        if len(array.shape) != 1 or self._elements > MAX_ELEMENTS:
            raise UnsupportedError(
                f"orchestration can hold only arrays of one axis, with {MAX_ELEMENTS:,} elements in all their versions",
                fix="keep this data in a tensor",
            )
        element = scalar_type(array.dtype)
        name = f"{element}_times_{length}"
        self._definitions[name] = f"typedef struct {{ {element} at[{length}]; }} {name};"
        return name
