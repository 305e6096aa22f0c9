"""PyPTO on any CPU. Programs start with `import pypto.language as pl`."""

import typing

from .collector import collecting_seldom, count_as_old

with collecting_seldom():
    from pypto_core import DataType, Error, PyptoWarning

    # First: the other subpackages import parts of it, and only this order resolves.
    from . import language  # isort: skip
    from . import ir, jit, other_pypto, passes, runtime
    from .cache_config import CacheConfig, cache_stats, configure_cache
    from .findings import CheckError, Finding
    from .host.stand_ins import stand_in
    from .late_imports import import_late

    count_as_old()

if typing.TYPE_CHECKING:
    from .tuning import autotune

__version__ = "0.1.0+src"
__all__ = [
    "CacheConfig",
    "CheckError",
    "DataType",
    "Error",
    "Finding",
    "PyptoWarning",
    "autotune",
    "cache_stats",
    "configure_cache",
    "ir",
    "language",
    "passes",
    "runtime",
    "stand_in",
]

jit.__class__ = other_pypto.JitPackage
import_late(globals(), {"autotune": ".tuning", "tuning": ".tuning"}, other_pypto.missing_attribute)
