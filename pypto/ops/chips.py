"""The core counts that a program can ask for."""

from typing import NamedTuple


class Cores(NamedTuple):
    cube: int
    vector: int


CORES = {"a2a3": Cores(24, 48), "a5": Cores(36, 72)}
