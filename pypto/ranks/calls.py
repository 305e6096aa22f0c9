"""An open world, and the calls that run in it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from pypto_core import ConfigError, Dispatch, Fabric, Function, Memory, Placement, Report, RunError, Target, warn
from pypto_core.plugins import installed
from pypto_tasks.options import FABRIC

from ..findings import CHECK
from ..host.config import run_options
from ..host.interception import ACTIVE
from ..host.options import Choices
from ..host.tensors import Resident, as_torch, is_torch
from .compiled_program import DistributedCompiledProgram
from .config import DistributedConfig, checked_device_ids
from .dispatches import Callback, Lister
from .listings import DomainFor, Listings
from .views import View

T = TypeVar("T")

_NUMBERS = itertools.count()
"""Of memories. No two worlds share one, so that a tensor cannot pass for another worker's."""


def usable_fabric(name: str) -> Fabric:
    fabric = installed().fabrics[name]
    if why := fabric.unavailable():
        raise ConfigError(f"the {name} fabric cannot work here: {why}", fix='mend that, or use fabric="local"')
    return fabric


def launched(fabric: str | None, script: Callable[[], T]) -> T:
    """Run something as the script of a fabric's processes, if one is named."""
    return usable_fabric(fabric).launch(script) if fabric else script()


def _fabric_for(target: Target, choices: Choices) -> Fabric:
    name = dict(choices.of_run()).get(FABRIC.name, FABRIC.default)
    own = target.backend.own_fabric(target)
    if name != FABRIC.default and (own or target[CHECK]):
        why = "the backend's own devices are the ranks" if own else "the checker runs all ranks in this process"
        warn(f"fabric={name!r} has no effect: {why}")
        name = FABRIC.default
    return own or usable_fabric(name)


class Ranks:
    """The world of some programs with equal settings. With `keeps_windows`, their contents outlive a call."""

    def __init__(
        self,
        config: DistributedConfig,
        first: DistributedCompiledProgram,
        choices: Choices,
        callbacks: Mapping[str, Callable[..., Any]] | None = None,
        *,
        keeps_windows: bool = False,
    ) -> None:
        self.device_ids = checked_device_ids(config)
        self._callbacks, self._keeps_windows = callbacks or {}, keeps_windows
        self.check_callbacks(first)
        target = first.settings.target
        self.world = _fabric_for(target, choices).open(self.device_ids, target)
        self._domains: dict[tuple[object, tuple[int, ...]], Memory] = {}
        self._listings = Listings()
        self.residents: set[Memory] = set()

    def close(self) -> None:
        self.residents.clear()
        self.world.close()

    def new_memory(self, devices: tuple[int, ...], size: int, *, is_domain: bool = False) -> Memory:
        memory = Memory(next(_NUMBERS), devices, size, is_domain)
        self.world.allocate(memory)
        return memory

    def _domain_for(self, program: object, devices: tuple[int, ...], size: int) -> Memory:
        """A program's domains are used again in its next call, since making them can be slow."""
        known = self._domains.get((program, devices))
        if known and known.size == size:
            if not self._keeps_windows:
                self.world.clear(known)
            return known
        if known and self._keeps_windows:
            raise RunError(
                f"the windows that this worker keeps have {known.size} bytes, and this call needs {size}",
                fix="give them the same size in every call, or let the worker reset them",
                code="window",
            )
        if known:
            self.world.free(self._domains.pop((program, devices)))
        memory = self._domains[program, devices] = self.new_memory(devices, size, is_domain=True)
        return memory

    def check_callbacks(self, compiled: DistributedCompiledProgram) -> None:
        for name, function in compiled._level.sub_workers.items():
            if name not in self._callbacks and (function.requires_runtime_binding or not _body_of(function)):
                why = "its body is `...`" if function.requires_runtime_binding else "stored IR holds no Python"
                raise ConfigError(
                    f"the sub-worker `{name}` must be bound to a function, since {why}",
                    function.span,
                    fix=f"use compiled.prepare(callbacks={{{name!r}: function}})",
                )

    def _callback(self, name: str, function: Function, like_torch: bool) -> Callback:
        def call(args: list[Any]) -> None:
            given = [as_torch(arg) if like_torch and isinstance(arg, np.ndarray) else arg for arg in args]
            if name in self._callbacks:
                self._callbacks[name](given)
            else:
                body = _body_of(function)
                body(*[None] * (body.__code__.co_argcount - len(given)), *given)  # None stands for a `self`

        return call

    def _listed(
        self, compiled: DistributedCompiledProgram, bound: Sequence[Any], like_torch: bool, domain_for: DomainFor
    ) -> list[Dispatch]:
        callbacks = {name: self._callback(name, f, like_torch) for name, f in compiled._level.sub_workers.items()}
        lister = Lister(compiled._level, compiled._chips, callbacks, len(self.device_ids), domain_for)
        pairs = zip(bound, compiled.program.entry.params, strict=True)
        return lister.dispatches(
            [View.whole(arg, arg.shape, param.dtype.numpy) if param.is_tensor else arg for arg, param in pairs]
        )

    def run(self, compiled: DistributedCompiledProgram, args: Sequence[Any], choices: Choices, report: bool) -> Report:
        """One call, with all its arguments."""
        bound, stand_ins = compiled._signature.bind(args, takes_residents=True)
        compiled._signature.tell_autograd(args)
        like_torch = any(map(is_torch, args))
        domain_for = functools.partial(self._domain_for, compiled.program)
        list_anew = functools.partial(self._listed, compiled, bound, like_torch, domain_for)
        dispatches = self._listings.dispatches((compiled, like_torch), bound, domain_for, list_anew)
        if any(isinstance(arg, Resident) for arg in bound):
            self._check_residents(dispatches)
        options = run_options(choices, compiled.settings, report=report)
        execute = functools.partial(self.world.run, dispatches, options)
        if compiled.settings.target[CHECK]:
            execute = functools.partial(compiled._checks.run, self.world.run, dispatches, options)
        try:
            return ACTIVE[-1].run(compiled, execute, bound) if ACTIVE else execute()
        finally:
            for original, dense in stand_ins:
                original[...] = dense

    def _check_residents(self, dispatches: Sequence[Dispatch]) -> None:
        for dispatch in dispatches:
            for arg in dispatch.args:
                if isinstance(arg, Placement) and not arg.memory.is_domain and arg.memory not in self.residents:
                    cause = f"`{dispatch.name}` is given a resident tensor that has been freed, or is another worker's"
                    raise RunError(cause, dispatch.span, fix="allocate it with this worker, and free it afterwards")


def _body_of(sub_worker: Function) -> Any:
    """Its Python function, or None if it was read from text."""
    return sub_worker.source and sub_worker.source.function
