"""`DistributedCompiledProgram`: a program with a host function, built for one backend and runtime."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pypto_core import ConfigError, Report, identifier

from ..host import artifact, lowering
from ..host.compiled_program import CompiledProgram
from ..host.config import RunConfig
from ..host.options import Choices
from ..host.tensors import ArgumentError, Resident
from ..ops.function_attributes import has_host_level
from ..tracebacks import user_facing
from .chips import Chip
from .config import DistributedConfig
from .host_level import split

if TYPE_CHECKING:
    from .worker import DistributedWorker

RANKS_FILE = "distributed_meta.json"
"""Upstream's harness tells a directory of several ranks by this name."""
_CHIPS_FOLDER = "next_levels"


class DistributedCompiledProgram(CompiledProgram):
    """Call it as a `CompiledProgram`, or `prepare` a worker that keeps tensors on the ranks between calls."""

    def _compile(self) -> None:
        if not has_host_level(self.program):
            fix = "open it with CompiledProgram.from_dir"
            raise ConfigError(f"`{self.program.name}` has no host function, and runs on one chip", fix=fix)
        self._level = split(self.program)
        config = RunConfig(cache_config=self._cache_config)
        self._chips = {
            name: Chip(CompiledProgram(program, self.settings, config)) for name, program in self._level.chips.items()
        }

    @property
    def distributed_config(self) -> DistributedConfig:
        """The chips that a call runs on, unless its own config names others."""
        return self._config.distributed_config or DistributedConfig()

    _distributed_config = distributed_config  # upstream's name

    def with_config(self, config: RunConfig) -> CompiledProgram:
        twin = copy.copy(super().with_config(config))
        twin._config = copy.copy(twin._config)
        twin._config.distributed_config = config.distributed_config
        return twin

    def _for_call(self, given: RunConfig | None) -> tuple[CompiledProgram, RunConfig, Choices]:
        if isinstance(given, RunConfig) and given.distributed_config is None:
            given = copy.copy(given)
            given.distributed_config = self._config.distributed_config
        return super()._for_call(given)

    def _dump_passes(self) -> None:
        folder = self.output_dir / _CHIPS_FOLDER
        for name, chip in self._chips.items():
            dumps = folder / identifier(name) / "passes_dump"
            lowering.lower(chip.compiled.program, self.settings, lowering.dumper(dumps, chip.compiled.program))

    def _files_of_build(self) -> list[str]:
        return [RANKS_FILE]

    @property
    def _printed(self) -> artifact.Printed:
        return artifact.Printed.of(self.program)

    def _copy_build(self, directory: Path, waits: bool) -> None:
        for name, chip in self._chips.items():
            copy.copy(chip.compiled)._save(directory / _CHIPS_FOLDER / identifier(name), is_new=not waits)
        fields = {**dataclasses.asdict(self.distributed_config), "device_ids": list(self.distributed_config.device_ids)}
        (directory / RANKS_FILE).write_text(json.dumps({"format": 1, "distributed_config": fields}))

    def load(self) -> CompiledProgram:
        for chip in self._chips.values():
            chip.load()
        return self

    @user_facing
    def prepare(
        self,
        config: RunConfig | None = None,
        *,
        extra_compiled: Sequence[DistributedCompiledProgram] = (),
        persistent: bool = False,
        reset_persistent_windows: bool | None = None,
        callbacks: Mapping[str, Callable[..., Any]] | None = None,
        sub_worker_overrides: Mapping[str, Callable[..., Any]] | None = None,
        startup_timeout_s: float | None = None,
    ) -> DistributedWorker:
        """A worker for this program and `extra_compiled`. `DistributedWorker` explains the options."""
        from .worker import DistributedWorker

        return DistributedWorker(
            [self, *extra_compiled],
            config,
            persistent=persistent,
            reset_persistent_windows=reset_persistent_windows,
            callbacks=callbacks,
            sub_worker_overrides=sub_worker_overrides,
            startup_timeout_s=startup_timeout_s,
        )

    def _execute(self, args: Sequence[Any], config: RunConfig, choices: Choices, report: bool) -> Report:
        from .calls import Ranks

        if any(isinstance(arg, Resident) for arg in args):
            fix = "call the worker that holds it, as in worker(...) or worker.run(compiled, ...)"
            raise ArgumentError("a resident tensor cannot be passed to a plain call, which has its own ranks", fix=fix)
        if config.codegen_only:
            self._signature.bind(args)
            return Report()
        with contextlib.closing(Ranks(config.distributed_config or DistributedConfig(), self, choices)) as ranks:
            return ranks.run(self, args, choices, report=report)


def stored_config(directory: Path) -> DistributedConfig:
    """What an artifact directory says of its chips."""
    with artifact.reading(f"the artifact in {directory}"):
        stored = artifact.checked_json((directory / RANKS_FILE).read_bytes(), f"{directory / RANKS_FILE}")
        return DistributedConfig(**stored["distributed_config"])


@user_facing
def execute_distributed_compiled(
    output_dir: str | os.PathLike[str],
    args: Sequence[Any],
    config: RunConfig | None = None,
    *,
    platform: str | None = None,
    distributed_config: DistributedConfig | None = None,
) -> Any:
    """Run the program for several chips that an artifact directory holds."""
    compiled = DistributedCompiledProgram.from_dir(output_dir, platform=platform, distributed_config=distributed_config)
    return compiled(*args, config=config)
