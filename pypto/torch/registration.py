"""`register`: defines a kernel's ops in PyTorch's dispatcher.

`torch.compile` cannot trace an opaque op that returns its own arguments, and autograd takes no formula for one that
writes them. So each kernel is a hidden op that only writes, and the op that users call is a composite around it.
"""

from __future__ import annotations

import hashlib
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from .. import __version__
from ..host.compiled_program import checked_config
from ..host.config import RunConfig
from ..host.tensors import ArgumentError
from ..jit import JITFunction
from ..tracebacks import user_facing
from .defaults import OpConfig
from .gradients import Derivative, differentiable
from .kernel import Kernel


class _Registered(NamedTuple):
    """An op, and what it was made of. It is defined for as long as its library lives."""

    op: Any
    parts: tuple[Any, ...]
    library: Any


_REGISTERED: dict[str, _Registered] = {}
_LOCK = threading.Lock()


@user_facing
def register(
    kernel: JITFunction,
    name: str,
    *,
    constexpr: Mapping[str, Any] | None = None,
    config: RunConfig | None = None,
    backward: JITFunction | None = None,
) -> Any:
    """Make a jit function the custom op `name`, such as "my_ops::scale", and return that op.

    The op takes all arguments but the `pl.constexpr` ones, which `constexpr` fixes. `backward` is a jit function that
    computes the gradients: it takes any of the kernel's parameters by name, and `grad_NAME` for any of its tensors.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ArgumentError(f"{name!r} is no name for an op", fix='write it as "my_ops::scale"')
    given, op_config = dict(constexpr or {}), OpConfig(checked_config(config))
    forward = Kernel(kernel, given, op_config)
    derivative, constants = None, forward.constants
    if backward is not None:
        derivative = Derivative(forward, Kernel(backward, given | constants, op_config))
        constants = constants | derivative.backward.constants
    for unknown in given.keys() - constants.keys():
        fix = f"name only these in constexpr=: {', '.join(constants)}" if constants else "leave out constexpr="
        raise ArgumentError(f"`{forward.name}` has no pl.constexpr parameter `{unknown}`", fix=fix)

    namespace, short_name = name.split("::")
    parts = kernel, backward, constants, op_config.stated
    with _LOCK:
        if name in _REGISTERED and _REGISTERED[name].parts == parts:
            return _REGISTERED[name].op
        if hasattr(getattr(torch.ops, namespace), short_name):
            raise ArgumentError(f"there is another op named {name}", fix="give this one a name of its own")
        library = torch.library.Library(namespace, "FRAGMENT")
        composite = _composite(library, short_name, forward, derivative)
        library.define(short_name + forward.schema(forward.returned))
        library.impl(short_name, composite, "CompositeImplicitAutograd")
        _key_compile_caches(name, forward.schema(forward.returned), derivative and derivative.backward.schema())
        _REGISTERED[name] = _Registered(_op(library, short_name), parts, library)
        return _REGISTERED[name].op


def _op(library: Any, name: str) -> Any:
    return getattr(getattr(torch.ops, library.ns), name).default


def _writing_op(library: Any, name: str, kernel: Kernel) -> Any:
    library.define(name + kernel.schema())
    library.impl(name, kernel.run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{library.ns}::{name}", lambda *_: None, lib=library)
    return _op(library, name)


def _composite(library: Any, name: str, forward: Kernel, derivative: Derivative | None) -> Callable[..., Any]:
    run = _writing_op(library, f"_pypto_forward_{name}", forward)
    with_gradients = derivative and differentiable(
        derivative, run, _writing_op(library, f"_pypto_backward_{name}", derivative.backward)
    )

    def call(*args: Any) -> Any:
        named = dict(zip(forward.params, args, strict=True))
        needy = [param for param, arg in named.items() if getattr(arg, "requires_grad", False)]
        if not needy or not torch.is_grad_enabled():
            run(*args)
        elif with_gradients:
            for param, result in zip(forward.written, with_gradients(*args), strict=True):
                named[param].copy_(result)
        else:
            fix = "register it with backward=, or call it under torch.no_grad()"
            raise forward.error(f"has no backward kernel, and `{needy[0]}` requires grad", fix)
        results = tuple(named[param] for param in forward.returned)
        return results[0] if len(results) == 1 else results or None

    return call


def _key_compile_caches(*definition: object) -> None:
    """`torch.compile` keeps the composite's expansion on disk under the op's name, and would miss a change to it."""
    text = repr((torch.compiler.config.cache_key_tag, __version__, definition))
    torch.compiler.config.cache_key_tag = hashlib.sha256(text.encode()).hexdigest()
