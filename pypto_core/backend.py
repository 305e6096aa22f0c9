"""What a backend is."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import attrs

from . import compatibility
from .errors import PluginError, Span, UnsupportedError
from .nodes import Program
from .options import Option
from .ranks import Dispatch, Engine, Fabric, Windows
from .tasks import Array, Report, RunOptions, Runtime

T = TypeVar("T")


@attrs.frozen
class Target(compatibility._ReleasedTarget):
    """What a program is compiled for: a backend, a runtime, a platform, and the options that shape compilation."""

    values: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True, hash=False)
    """The chosen options, by name. Read one as `target[option]`."""

    @classmethod
    def of(cls, backend: Backend, runtime: Runtime, platform: str, values: Mapping[str, Any]) -> Target:
        """A target with these options, by name."""
        released, others = compatibility.split_off(values, compatibility.TARGET_FIELDS)
        return cls(backend, runtime, platform, **released, values=others)

    def __getitem__(self, option: Option[T]) -> T:
        """The value of an option that shapes compilation."""
        if not option.shapes_compilation:
            raise PluginError(
                f"the option {option.name} is read while compiling, but is no part of the cache key",
                fix="declare it with shapes_compilation=True, or read it from the RunOptions",
            )
        if option.name in compatibility.TARGET_FIELDS:
            return cast(T, getattr(self, option.name))
        return cast(T, self.values.get(option.name, option.default))


class Executable(Protocol):
    """A loaded program, which `Backend.load` returns."""

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        """Run the entry function. The arguments are checked, and each array's last stride is one element.

        Arrays may overlap. Without `options.report`, the report may be empty.
        """


class PendingBuild(Protocol):
    """A build that goes on while the script does, which `Backend.start_build` returns."""

    def write_sources(self, directory: Path) -> None:
        """Write, without waiting, the files that are there for the user to read."""

    def finish(self, directory: Path) -> None:
        """Wait for it, and write all that `Backend.build` would."""

    def close(self) -> None:
        """End whatever still runs. It comes last, whether or not `finish` was called."""


class Backend(abc.ABC):
    """Turns a lowered program into something that runs. Creating one must be cheap: import late."""

    name: str
    requires: tuple[str, ...] = ()
    """The IR properties that it needs."""
    whole_ops: frozenset[str] = frozenset()
    """The names of the composites that it takes whole. All others are expanded."""
    runs_on_host = True
    """Whether it computes on this CPU, whatever the platform."""
    can_check = False
    """Whether, under `target.check`, its runs look for faults and raise them as a `CheckError`."""
    can_observe = False
    """Whether it shows its ops to the `observers_of` its target."""
    shares_windows = False
    """Whether kernels in several processes may address one window: its signals and adds are the CPU's own atomics."""
    builds_in_background = False
    """Whether it has `start_build`, which a compilation then calls in place of `build`."""
    moves_places = False
    """Whether it has `move_places`."""

    def needs(self, target: Target) -> tuple[str, ...]:
        """`requires`, for a backend whose needs depend on the target."""
        return self.requires

    def unavailable(self) -> str:
        """Why it cannot work on this machine, or ""."""
        return ""

    def fingerprint(self, target: Target) -> str:
        """All that shapes `build`'s output beyond the program, the target and the plugins' sources."""
        return ""

    def build(self, program: Program, target: Target, directory: Path) -> None:  # noqa: B027
        """Write whatever `load` needs. The directory is cached, and may be moved or copied."""

    def start_build(self, program: Program, target: Target, cache_root: Path) -> PendingBuild:
        """Raise what `build` would refuse, and start the rest. Parts that are worth keeping go under `cache_root`."""
        raise PluginError(f"the {self.name} backend says that it builds in the background, and has no start_build")

    def move_places(self, directory: Path, moved: Mapping[Span, Span]) -> bool:
        """Make a copy of a built directory fit the same program at other lines. False has it built anew."""
        return False

    @abc.abstractmethod
    def load(self, directory: Path, target: Target, lowered: Callable[[], Program]) -> Executable:
        """Make a built directory runnable. On a cache hit `lowered()` has to run the passes, so avoid it."""

    def engine(self, target: Target, dispatches: Sequence[Dispatch], windows: Windows, options: RunOptions) -> Engine:
        """What runs this process's part of one call of a program with several ranks."""
        raise UnsupportedError(f"the {self.name} backend cannot run several ranks", fix='use backend="cpu" or "sim"')

    def own_fabric(self, target: Target) -> Fabric | None:
        """For a backend whose ranks live on its own devices, whichever fabric the user has chosen."""
        return None
