"""The `local` fabric: all ranks in this process, with nothing to install or start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pypto_core import Fabric, Option, ReportSection, Target, World, hookimpl
from pypto_tasks.options import DISPATCHES, FABRIC

PYPTO_API_VERSION = 1


class LocalFabric(Fabric):
    """It imports its world only when a program has several ranks."""

    name = "local"

    def open(self, device_ids: Sequence[int], target: Target) -> World:
        from pypto_tasks.local_world import LocalWorld

        return LocalWorld(target)


@hookimpl
def pypto_fabrics() -> list[Fabric]:
    return [LocalFabric()]


@hookimpl
def pypto_options() -> list[Option[Any] | ReportSection[Any]]:
    return [FABRIC, DISPATCHES]
