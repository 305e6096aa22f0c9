"""Where upstream keeps this name."""

from . import python_print

__all__ = ["python_print"]
