"""`DistributedWorker`, which keeps ranks open between calls, and the tensors that are resident on them."""

from __future__ import annotations

import bisect
import math
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pypto_core import Array, ConfigError, Memory, RunError
from pypto_tasks.regions import view_at

from ..compat.running import TensorSpec
from ..compat.worker import Registration
from ..host.compiled_program import checked_config
from ..host.config import RunConfig
from ..host.options import Choices
from ..host.profiling import show_times
from ..host.tensors import ArgumentError, as_array, bytes_of, is_packed, is_torch
from ..tracebacks import user_facing
from .calls import Ranks
from .compiled_program import DistributedCompiledProgram
from .residents import ResidentTensor, StackedDeviceTensor

_FIRST_ADDRESS = 1 << 60
"""Far from any of the host's, so that a mix-up of the two kinds of pointer is caught."""


class DistributedRunHandle:
    """What `submit` gives. The call has ended by then."""

    done = True

    def __init__(self, failure: Exception | None) -> None:
        self._failure = failure

    def result(self, timeout: float | None = None) -> None:
        """Raise the call's error, if it had one."""
        if self._failure:
            raise self._failure

    wait = result


def _bytes_in(tensor: Any, what: str) -> Array:
    """The memory of a user's tensor, with the shape that it has for the user."""
    array = bytes_of(tensor) if is_packed(tensor) else as_array(tensor)
    if array is None:
        raise ArgumentError(f"{what} is a {type(tensor).__name__}", fix="pass a NumPy array or a PyTorch tensor")
    return array


def _flat(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _host_bytes(address: int, size: int) -> Array:
    if not 0 < address < _FIRST_ADDRESS:
        raise ArgumentError(f"{address:#x} is no address on the host", fix="pass the data_ptr() of a host tensor")
    return view_at(address, (size,), (1,), np.dtype(np.uint8), owner=None)


class DistributedWorker:
    """Runs one or more programs on the same ranks, and owns what it allocates there until it is closed.

    Windows start each call as zeros, unless `persistent` is set and `reset_persistent_windows` is False.
    `callbacks`, or `sub_worker_overrides`, binds sub-workers by name to functions, which take one list of arguments.
    `inherited_host_tensors` and `startup_timeout_s` have no effect: nothing is forked.
    """

    @user_facing
    def __init__(
        self,
        compiled: DistributedCompiledProgram | Sequence[DistributedCompiledProgram],
        config: RunConfig | None = None,
        *,
        persistent: bool = False,
        reset_persistent_windows: bool | None = None,
        callbacks: Mapping[str, Callable[..., Any]] | None = None,
        sub_worker_overrides: Mapping[str, Callable[..., Any]] | None = None,
        inherited_host_tensors: Sequence[Any] | None = None,
        startup_timeout_s: float | None = None,
    ) -> None:
        given = list(compiled) if isinstance(compiled, list | tuple) else [compiled]
        if not given or not all(isinstance(program, DistributedCompiledProgram) for program in given):
            fix = "compile a @pl.jit.host function, or a program with a HOST orchestrator; one chip needs a ChipWorker"
            raise ArgumentError("a DistributedWorker takes programs that have a host function", fix=fix)
        if reset_persistent_windows is False and not persistent:
            raise ConfigError("only a persistent worker can keep its windows", fix="add persistent=True")
        self._config = config and checked_config(config)
        variants: list[tuple[Any, RunConfig, Choices]] = [program._for_call(config) for program in given]  # type: ignore[union-attr]
        self._programs = {program.program: variant for program, (variant, _, _) in zip(given, variants, strict=True)}  # type: ignore[union-attr]
        first, first_config, choices = variants[0]
        ranks_config = first_config.distributed_config or first.distributed_config
        for other, other_config, _ in variants[1:]:
            other_ids = (other_config.distributed_config or other.distributed_config).device_ids
            if (other.settings, list(other_ids)) != (first.settings, list(ranks_config.device_ids)):
                cause = f"`{first.program.name}` and `{other.program.name}` differ in their devices or their settings"
                raise ConfigError(cause, fix="compile all programs of one worker with the same config")
        bound = self._checked_callbacks({**(sub_worker_overrides or {}), **(callbacks or {})})
        self._lock = threading.RLock()
        self._handles: weakref.WeakSet[Registration] = weakref.WeakSet()
        self._allocations: dict[int, Memory] = {}
        """By address, which rises."""
        self._next_address = _FIRST_ADDRESS
        self._open: Ranks | None = Ranks(
            ranks_config, first, choices, bound, keeps_windows=reset_persistent_windows is False
        )
        try:
            for program in self._programs.values():
                self._ranks.check_callbacks(program)
        except ConfigError:
            self.close()
            raise

    def _checked_callbacks(self, callbacks: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
        known = [name for program in self._programs.values() for name in program._level.sub_workers]
        if unknown := sorted(callbacks.keys() - known):
            fix = f"bind only: {', '.join(known)}" if known else "drop them: the program has none"
            raise ConfigError(f"these are not sub-workers: {', '.join(unknown)}", fix=fix)
        if not all(map(callable, callbacks.values())):
            raise ArgumentError("a callback must be a function", fix="give one that takes the list of arguments")
        return callbacks

    @property
    def _ranks(self) -> Ranks:
        if self._open is None:
            raise RunError("this DistributedWorker is called after close", fix="prepare a new one")
        return self._open

    @user_facing
    def __call__(self, *args: Any, config: RunConfig | None = None) -> None:
        """Run the worker's one program."""
        if len(self._programs) > 1:
            raise ArgumentError(
                "this call is ambiguous: the worker has several programs", fix="call worker.run(compiled, ...)"
            )
        self.run(next(iter(self._programs.values())), *args, config=config)

    def _own(self, compiled: DistributedCompiledProgram) -> DistributedCompiledProgram:
        _ = self._ranks  # which are open, or else this raises
        if not isinstance(compiled, DistributedCompiledProgram) or compiled.program not in self._programs:
            fix = "list it in prepare(extra_compiled=[...])"
            raise ConfigError("this program is not registered with this worker", fix=fix)
        return self._programs[compiled.program]  # type: ignore[no-any-return]

    @user_facing
    def run(self, compiled: DistributedCompiledProgram, *args: Any, config: RunConfig | None = None) -> None:
        """Run one of the worker's programs, with all its arguments. They are updated in place."""
        own = self._own(compiled)
        if config is None and self._config is None:
            config = compiled._config
        variant, config, choices = own._for_call(config or self._config)
        if variant.settings != own.settings:
            fix = "give those options to prepare(), or compile with them"
            raise ConfigError("a call cannot change how a worker's programs are compiled", fix=fix)
        if len(args) != len(own.param_names):
            cause = f"`{own.program.entry_name}` takes {len(own.param_names)} arguments, and got {len(args)}"
            raise ArgumentError(cause, fix="pass them all: a worker makes no outputs")
        with self._lock:
            if not config.codegen_only:
                show_times(own.program.name, self._ranks.run(own, args, choices, report=False))

    def submit(
        self, compiled: DistributedCompiledProgram, *args: Any, config: RunConfig | None = None
    ) -> DistributedRunHandle:
        """As `run`, which it does at once. A failure while it runs is raised by the handle."""
        try:
            self.run(compiled, *args, config=config)
        except RunError as failure:
            return DistributedRunHandle(failure)
        return DistributedRunHandle(None)

    @user_facing
    def register(self, compiled: DistributedCompiledProgram) -> Registration:
        """A handle that runs one of the worker's programs."""
        self._own(compiled)
        handle = Registration(self, compiled)
        self._handles.add(handle)
        return handle

    @user_facing
    def malloc(self, nbytes: int, *, worker_id: int = 0) -> int:
        """The address of so many zeroed bytes on a rank. Only this worker's methods understand it."""
        with self._lock:
            ranks = self._ranks
            if worker_id not in range(len(ranks.device_ids)):
                fix = f"give a place in device_ids, from 0 to {len(ranks.device_ids) - 1}"
                raise ArgumentError(f"there is no rank {worker_id!r}", fix=fix)
            if not isinstance(nbytes, int) or nbytes < 0:
                raise ArgumentError(f"{nbytes!r} is no number of bytes", fix="give an integer from 0 up")
            address, memory = self._next_address, ranks.new_memory((worker_id,), nbytes)
            ranks.residents.add(memory)
            self._allocations[address] = memory
            self._next_address += (nbytes // 4096 + 1) * 4096
            return address

    def _holder(self, address: int, size: int, worker_id: int) -> tuple[Memory, int]:
        """The allocation that holds these bytes, and where they start in it."""
        starts = list(self._allocations)
        start = starts[bisect.bisect_right(starts, address) - 1] if starts else 0
        memory = self._allocations.get(start)
        if (
            not memory
            or memory.devices != (worker_id,)
            or not 0 <= address - start <= memory.size - size <= memory.size
        ):
            cause = f"these {size} bytes lie in nothing that this worker holds on rank {worker_id}"
            raise ArgumentError(cause, fix="pass the data_ptr, nbytes and worker_id of a live tensor")
        return memory, address - start

    @user_facing
    def free(self, ptr: int, *, worker_id: int = 0) -> None:
        """Let go of what `malloc` gave. After `close` there is nothing to do."""
        with self._lock:
            if self._open is None:
                return
            memory, offset = self._holder(ptr, 0, worker_id)
            if offset:
                raise ArgumentError("this address is not the start of an allocation", fix="pass what malloc gave")
            self._ranks.residents.remove(self._allocations.pop(ptr))
            self._ranks.world.free(memory)

    def committed_device_memory(self, worker_id: int = 0) -> int:
        """How many bytes this worker has allocated on a rank."""
        return sum(memory.size for memory in self._allocations.values() if memory.devices == (worker_id,))

    @user_facing
    def copy_to(self, dst_dev_ptr: int, src_host_ptr: int, nbytes: int, *, worker_id: int = 0) -> None:
        """Copy bytes from the host to a rank."""
        with self._lock:
            self._ranks.world.write(*self._holder(dst_dev_ptr, nbytes, worker_id), _host_bytes(src_host_ptr, nbytes))

    @user_facing
    def copy_from(self, dst_host_ptr: int, src_dev_ptr: int, nbytes: int, *, worker_id: int = 0) -> None:
        """Copy bytes from a rank to the host."""
        with self._lock:
            self._ranks.world.read(*self._holder(src_dev_ptr, nbytes, worker_id), _host_bytes(dst_host_ptr, nbytes))

    @user_facing
    def alloc_tensor(self, shape: Sequence[int], dtype: Any, *, init: Any = None, worker_id: int = 0) -> ResidentTensor:
        """A tensor on one rank, which holds a copy of `init`, or zeros."""
        if not all(isinstance(n, int) and n >= 0 for n in shape):
            raise ArgumentError(f"{list(shape)} is no shape", fix="give integers from 0 up")
        element = _bytes_in(TensorSpec("", (1,), dtype).create_tensor(), "its dtype")
        data = None if init is None else _bytes_in(init, "init=")
        if data is not None and (data.shape, data.dtype) != (tuple(shape), element.dtype):
            cause = f"init= is a {list(data.shape)} of {data.dtype}, and not a {list(shape)} of {element.dtype}"
            raise ArgumentError(cause, fix="make them equal")
        with self._lock:
            address = self.malloc(math.prod(shape) * element.itemsize, worker_id=worker_id)
            if data is not None:
                self._ranks.world.write(self._allocations[address], 0, _flat(data))
            return ResidentTensor(self._allocations[address], address, shape, dtype, element[0, ...])

    def free_tensor(self, t: ResidentTensor, *, worker_id: int | None = None) -> None:
        """Let go of a tensor from `alloc_tensor`, unless that has been done."""
        if self._allocations.get(t.data_ptr) == t.memory:
            self.free(t.data_ptr, worker_id=t.worker_id if worker_id is None else worker_id)

    @user_facing
    def alloc_stacked_tensor(self, host: Any, *, worker_ids: Sequence[int] | None = None) -> StackedDeviceTensor:
        """A copy of `host[i]` on rank `worker_ids[i]`, or on rank i."""
        shape = _bytes_in(host, "this").shape
        ranks = list(range(shape[0] if shape else 0) if worker_ids is None else worker_ids)
        count = len(self._ranks.device_ids)
        if len(shape) < 2 or len(ranks) != shape[0] or len(set(ranks) & set(range(count))) != len(ranks):
            raise ArgumentError(
                f"a {list(shape)} cannot be spread over the ranks {ranks}, of {count}",
                fix="give two or more axes, and a rank of its own for each entry of the first",
            )
        shards = [self.alloc_tensor(shape[1:], host.dtype, init=host[n], worker_id=r) for n, r in enumerate(ranks)]
        return StackedDeviceTensor(shards, shape, ranks)

    @user_facing
    def copy_stacked_from(self, stacked: StackedDeviceTensor, host: Any) -> None:
        """Copy each shard to `host[i]`."""
        array, outline = _bytes_in(host, "host"), stacked.outline()
        if (array.shape, array.dtype) != (outline.shape, outline.dtype) or not array.flags.writeable:
            cause = f"a {list(outline.shape)} of {outline.dtype} cannot go into a {list(array.shape)} of {array.dtype}"
            raise ArgumentError(cause, fix="pass a writable tensor of that shape and dtype")
        if is_torch(host):
            sys.modules["torch"].autograd.graph.increment_version(host)
        with self._lock:
            for shard, part in zip(stacked.shards, array, strict=True):
                data = _flat(part)
                self._ranks.world.read(*self._holder(shard.data_ptr, shard.nbytes, shard.worker_id), data)
                if not part.flags.c_contiguous:
                    part[...] = data.view(part.dtype).reshape(part.shape)

    def free_stacked_tensor(self, stacked: StackedDeviceTensor) -> None:
        """Let go of each shard."""
        for shard in stacked.shards:
            self.free_tensor(shard)

    def release_inherited_host_tensor_refs(self) -> None:
        """There are none."""

    def close(self) -> None:
        """Let go of the ranks, and of all that is resident on them."""
        with self._lock:
            ranks, self._open = self._open, None
            self._allocations.clear()
            for handle in self._handles:
                handle.unregister()
            if ranks:
                ranks.close()

    def __enter__(self) -> DistributedWorker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
