"""The facts about the chips that a program can observe."""

from typing import NamedTuple


class Cores(NamedTuple):
    cube: int
    vector: int


CORES = {"a2a3": Cores(24, 48), "a5": Cores(36, 72)}

BLOCK_BYTES = 32
"""The unit in which the vector cores move data."""
