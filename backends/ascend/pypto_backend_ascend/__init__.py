"""The `ascend` backend: C++ for the chip, which the vendor's tools build and run."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from pypto.ops import properties
from pypto_core import (
    Backend,
    ConfigError,
    Dispatch,
    Engine,
    Executable,
    Fabric,
    Option,
    Program,
    Rule,
    RunOptions,
    Target,
    Windows,
    hookimpl,
    installed,
)
from pypto_machine import FLAGS_PLACED, KERNELS_PLANNED, WHOLE_OPS
from pypto_tasks.options import DEVICE_ID

PYPTO_API_VERSION = 1


def _mode() -> str:
    mode = os.environ.get("PYPTO_ASCEND_RUN") or "vendor"
    if mode not in ("vendor", "planned", "device-headers"):
        raise ConfigError(f"PYPTO_ASCEND_RUN is {mode!r}", fix="set it to vendor, planned or device-headers")
    return mode


class AscendBackend(Backend):
    """Writes C++ for the machine code that `pypto_chip` makes, and for the orchestration."""

    name = "ascend"
    requires = (
        properties.OUTLINED,
        properties.PRIMITIVE,
        properties.SIMPLIFIED,
        properties.SELF_CONTAINED,
        KERNELS_PLANNED,
        FLAGS_PLACED,
    )
    whole_ops = WHOLE_OPS
    runs_on_host = False

    def build(self, program: Program, target: Target, directory: Path) -> None:
        from . import artifact

        artifact.write(program, target, directory)

    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        mode = _mode()
        if mode == "planned":
            from .planned import planned_executable

            return planned_executable(lowered(), target, directory)
        if mode == "device-headers":
            from .planned import device_headers_executable

            return device_headers_executable(lowered(), target, directory)
        from .vendor.executable import VendorExecutable

        return VendorExecutable(directory, target)

    def engine(self, target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> Engine:
        from . import planned

        return planned.engine(target, dispatches, windows, options)

    def own_fabric(self, target: Target) -> Fabric:
        if _mode() != "vendor":  # machine code reaches a peer by its address, so all ranks share this process
            return installed().fabrics["local"]
        from .vendor.world import SimplerFabric

        return SimplerFabric()


@hookimpl
def pypto_backends() -> list[Backend]:
    return [AscendBackend()]


@hookimpl
def pypto_options() -> list[Option[int]]:
    return [DEVICE_ID]


@hookimpl
def pypto_rules(backend: str) -> list[Rule]:
    if backend != AscendBackend.name:
        return []
    from .orchestration import statements, tasks

    return [*statements.RULES, *tasks.RULES]
