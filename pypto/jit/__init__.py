"""`@pl.jit`: functions that are parsed and compiled for their arguments, at first use."""

from .decorator import jit
from .function import JITFunction

__all__ = ["JITFunction", "jit"]
