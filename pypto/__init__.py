"""PyPTO on any CPU. Programs start with `import pypto.language as pl`."""

from pypto_core import DataType, Error, PyptoWarning

# First: the other subpackages import parts of it, and only this order resolves.
from . import language  # isort: skip
from . import ir, passes, runtime
from .findings import CheckError, Finding

__version__ = "0.1.0+src"
__all__ = ["CheckError", "DataType", "Error", "Finding", "PyptoWarning", "ir", "language", "passes", "runtime"]
