"""`DistributedConfig`."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Sequence

from pypto_core import ConfigError, warn

MAX_RANKS = 4096
_DEFAULT_RUNTIME = "tensormap_and_ringbuffer"


@dataclasses.dataclass
class DistributedConfig:
    """The chips that a program runs on. On a CPU the ids are only names, and all that counts is how many there are.

    Sub-workers run in the calling process, however many `num_sub_workers` asks for. `aicpu_thread_num` is for the
    vendor's runtime alone. As upstream, `runtime` is only stored: `RunConfig` chooses the runtime.
    """

    device_ids: Sequence[int] = dataclasses.field(default_factory=lambda: [0])
    num_sub_workers: int = 0
    runtime: str = _DEFAULT_RUNTIME
    aicpu_thread_num: int = 0

    def __post_init__(self) -> None:
        checked_device_ids(self)
        if self.runtime != _DEFAULT_RUNTIME:
            warn("the runtime= of a DistributedConfig has no effect, upstream either: give it to the RunConfig")


def checked_device_ids(config: object) -> tuple[int, ...]:
    """The ids of a `distributed_config=`, which may have been changed since it was made."""
    if not isinstance(config, DistributedConfig):
        raise ConfigError(f"distributed_config= got a {type(config).__name__}", fix="pass a DistributedConfig")
    ids = config.device_ids
    fix = "give a list of different integers from 0 up, one for each rank, such as [0, 1]"
    if not isinstance(ids, list | tuple | range) or not 1 <= len(ids) <= MAX_RANKS:
        raise ConfigError(f"device_ids must be a list of 1 to {MAX_RANKS} ids, and is {str(ids)[:60]}", fix=fix)
    if not all(isinstance(n, numbers.Integral) and not isinstance(n, bool) and int(n) >= 0 for n in ids):
        raise ConfigError(f"device_ids must be non-negative integers, and is {str(ids)[:60]}", fix=fix)
    if len(set(ids)) != len(ids):
        raise ConfigError(f"device_ids has a duplicate: {str(ids)[:60]}", fix=fix)
    return tuple(map(int, ids))
