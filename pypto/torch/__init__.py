"""Jit functions as PyTorch's custom ops. No other part of the SDK imports PyTorch. See docs/pytorch.md."""

from .defaults import init
from .registration import register

__all__ = ["init", "register"]
