"""The `counting` backend: a small interpreter that adds each kernel's memory traffic and arithmetic to `COUNTS`."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from pypto.ops import properties
from pypto_core import Backend, Executable, Program, Target, hookimpl

PYPTO_API_VERSION = 1

COUNTS: defaultdict[str, Counter[str]] = defaultdict(Counter)
"""By kernel: "bytes loaded", "bytes stored" and "multiply-adds", as its loads, stores and matmuls ask for them."""


class CountingBackend(Backend):
    name = "counting"
    requires = (properties.OUTLINED, properties.PRIMITIVE, properties.SIMPLIFIED, properties.SELF_CONTAINED)

    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        from .interpreter import executable  # late: every start of PyPTO imports this module

        return executable(lowered(), target.runtime, COUNTS)


@hookimpl
def pypto_backends() -> list[Backend]:
    return [CountingBackend()]
