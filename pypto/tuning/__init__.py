"""`pypto.autotune`: chooses the values of a jit function's `pl.constexpr` parameters."""

from .autotuner import Autotuner, autotune
from .trials import Trial

__all__ = ["Autotuner", "Trial", "autotune"]
