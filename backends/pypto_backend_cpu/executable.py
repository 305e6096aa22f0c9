"""Loads a built directory, and calls it."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal.getsignal` wraps this at a tenth of a small call's time
import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from signal import SIGINT, default_int_handler

from pypto_core import Array, ConfigError, DataType, Executable, Program, Report, RunOptions, Runtime
from pypto_tasks import messages, rings
from pypto_tasks.profile import PROFILE

from . import abi, events, manifest
from .toolchain import cpu_identity

_NO_REPORT = Report()
_LARGEST = (1 << 63) - 1
_runtime_libraries: dict[str, ctypes.CDLL] = {}
"""Programs share a runtime's library, and so its threads and its heap."""


def load(directory: Path, runtime: Runtime, lowered: Callable[[], Program]) -> Executable:
    found = manifest.read(directory)
    if found and (found.cpu, found.runtime) == (cpu_identity(), runtime.wire_name):
        try:
            return _open(directory, found, runtime)
        except OSError:
            pass
    # It comes from another machine or release, or is damaged. The directory stays as it is.
    return _rebuilt(lowered(), runtime)


def _rebuilt(program: Program, runtime: Runtime) -> Executable:
    from pypto.cache import cache_dir, scratch_directory

    from .build import build

    with scratch_directory(parent=cache_dir()) as scratch:
        build(program, runtime, Path(scratch))
        built = manifest.read(Path(scratch))
        assert built
        try:
            return _open(Path(scratch), built, runtime)
        except OSError as failure:
            raise ConfigError(
                f"the compiled program cannot be loaded: {failure}",
                fix='set PYPTO_CACHE_DIR to a directory from which code may run, check CC, or use backend="sim"',
            ) from None


def open_runtime(library: ctypes.CDLL) -> ctypes.CDLL:
    for function in (library.pt_call, library.pt_call_task):
        function.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object
        function.restype = None
    return library


def _open(directory: Path, found: manifest.Manifest, runtime: Runtime) -> Executable:
    if found.runtime_library not in _runtime_libraries:
        _runtime_libraries[found.runtime_library] = open_runtime(
            manifest.open_library(directory, found.runtime_library)
        )
    own_library = manifest.open_library(directory, found.library)
    address = _address(own_library, manifest.PROGRAM_SYMBOL)
    program = NativeProgram(found, runtime, address, _runtime_libraries[found.runtime_library])
    program.own_library = own_library
    if runtime.c_sources:
        return program
    from .adapter import AdaptedProgram

    return AdaptedProgram(program, runtime)


def can_be_interrupted() -> bool:
    """Whether Ctrl-C would raise in this thread. A handler of the user's own runs when the call has ended."""
    return _signal.getsignal(SIGINT) is default_int_handler and threading.get_ident() == threading.main_thread().ident


def _address(library: ctypes.CDLL, symbol: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(library, symbol))


def _kind(dtype: DataType, is_tensor: bool) -> int:
    """How C is to read a parameter: as a tensor with elements of this many bytes, or as a kind of scalar."""
    if is_tensor:
        return dtype.numpy.itemsize
    return abi.REAL if dtype.is_float else abi.INTEGER


class NativeProgram:
    """A loaded program under a runtime that has a C form. A run is one call into C."""

    always_share = False
    """Order and share out even the lightest tasks, which tests and measurements of the scheduler need."""
    own_library: ctypes.CDLL
    """The one with its kernels and their support code."""

    def __init__(self, found: manifest.Manifest, runtime: Runtime, program: int, library: ctypes.CDLL) -> None:
        self.manifest = found
        self.library = library
        """The runtime's."""
        self._runtime = runtime
        self._program = program
        self.vtable = _address(library, "pt_this_runtime") if runtime.c_sources else 0
        self._call = library.pt_call
        kinds = [_kind(DataType[dtype], is_tensor) for dtype, is_tensor in found.parameters]
        self._kinds = (ctypes.c_int64 * len(kinds))(*kinds)
        self._pack = struct.Struct("".join("d" if kind == abi.REAL else "q" for kind in kinds)).pack
        self._scalar_places = [place for place, kind in enumerate(kinds) if kind < 0]
        self._last: tuple[RunOptions | None, bool, abi.PreparedCall] = None, False, abi.PreparedCall()

    def prepare(self, options: RunOptions, interruptible: bool) -> abi.PreparedCall:
        chosen = (options.ring_heap, options.ring_task_window)
        return abi.PreparedCall(
            program=self._program,
            runtime=self.vtable,
            host=ctypes.pointer(events.HOST),
            kinds=self._kinds,
            object_header_bytes=object.__basicsize__,
            report=options.report,
            profile=options[PROFILE],
            threads=min(options.threads, _LARGEST),
            interruptible=interruptible,
            machine_bytes=rings.MACHINE_BYTES,
            always_share=self.always_share,
            chosen_limits=tuple(tuple(min(limit, _LARGEST) for limit in limits) for limits in chosen),
            default_limits=tuple(rings.DEFAULT_LIMITS.values()),
            graph_limits=tuple(self._runtime.limits.get(which, 0) for which in messages.GRAPH_LIMITS),
        )

    def packed(self, args: Sequence[Array | int | float]) -> bytes:
        """An array goes as the address of its object, where C reads its fields."""
        words: list[object] = list(map(id, args))
        for place in self._scalar_places:
            words[place] = args[place]
        return self._pack(*words)

    def prepared(self, options: RunOptions, interruptible: bool) -> abi.PreparedCall:
        """As `prepare`, and the same object while the settings stay the same."""
        last = self._last
        if last[1] is not interruptible or (last[0] is not options and last[0] != options):
            last = self._last = options, interruptible, self.prepare(options, interruptible)
        return last[2]

    def conclude(self, outcome: events.Outcome) -> Report:
        """Warn, then raise or report, once a run has ended."""
        if outcome.words or outcome.exception:
            reclaims = bool(self.vtable and abi.Runtime.from_address(self.vtable).streams)
            return events.conclude(outcome, reclaims=reclaims)
        return _NO_REPORT

    def __call__(self, args: Sequence[Array | int | float], options: RunOptions) -> Report:
        prepared, outcome = self.prepared(options, can_be_interrupted()), events.Outcome(self.manifest)
        self._call(ctypes.addressof(prepared), self.packed(args), outcome)
        return self.conclude(outcome)
