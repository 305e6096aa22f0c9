"""Kept for upstream's import path: the names of its compiler library that programs use. Ours is `pypto_core`."""

from pypto_core import DataType

from . import ir, passes

__all__ = ["DataType", "ir", "passes"]
