"""The ops of `pld`, for programs with several ranks. Each is a composite, so each works on every backend."""

from . import collectives, signals, transfers, windows
from .catalog import SPELLINGS

__all__ = ["SPELLINGS", "collectives", "signals", "transfers", "windows"]
