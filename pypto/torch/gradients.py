"""Joins a kernel and its backward kernel for autograd. Their parameters are matched by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch

from pypto_core import ParamDirection, TensorType

from .kernel import Kernel


class Derivative:
    """The backward kernel takes any parameters of the forward one, and `grad_NAME` for any of its tensors."""

    def __init__(self, forward: Kernel, backward: Kernel) -> None:
        self.forward, self.backward = forward, backward
        tensors = {f"grad_{name}": name for name, param in forward.params.items() if param.kind is TensorType}
        self.saved = [name for name in backward.params if name in forward.params]
        self.gradients = {name: tensors[name] for name in backward.params if name in tensors and name not in self.saved}
        """For each gradient among the backward kernel's parameters, its tensor."""
        for name in backward.params:
            self._check(name)

    def _check(self, name: str) -> None:
        forward, backward = self.forward, self.backward
        if name in self.saved:
            if name in backward.written:
                raise backward.error(f"must not write `{name}`, which is `{forward.name}`'s", f"write `grad_{name}`")
        elif name not in self.gradients:
            fix = f"name it after one of {', '.join(forward.params)}, with grad_ in front for a gradient"
            raise backward.error(f"has nothing to take for `{name}`", fix)
        else:
            of_tensor, own = forward.params[self.gradients[name]].direction, backward.params[name].direction
            if of_tensor is ParamDirection.In and own is ParamDirection.In:
                raise backward.error(f"must write `{name}`", "annotate it as pl.Out")

    def check_covers(self, args: Mapping[str, Any]) -> None:
        """A gradient that nothing computes must not pass for zero."""
        for name, arg in args.items():
            is_input = self.forward.params[name].direction is not ParamDirection.Out
            if is_input and getattr(arg, "requires_grad", False) and f"grad_{name}" not in self.backward.written:
                fix = f"give it an output `grad_{name}`, or pass {name}.detach()"
                raise self.backward.error(f"computes no gradient for `{name}`, which requires one", fix)


def differentiable(
    derivative: Derivative, run_forward: Callable[..., None], run_backward: Callable[..., None]
) -> Callable[..., tuple[torch.Tensor, ...]]:
    """A function of the forward kernel's arguments, which changes none of them, and returns its outputs as new ones."""
    forward, backward = derivative.forward, derivative.backward
    outs = [name for name, param in forward.params.items() if param.direction is ParamDirection.Out]

    def forward_pass(context: Any, *args: Any) -> tuple[torch.Tensor, ...]:
        before = dict(zip(forward.params, args, strict=True))
        after = before | {name: _dense_copy(before[name]) for name in forward.written}
        run_forward(*after.values())
        tensors, context.scalars = {}, {}
        for name in derivative.saved:
            if forward.params[name].kind is not TensorType:
                context.scalars[name] = before[name]
            elif forward.params[name].direction is ParamDirection.InOut:
                tensors[name] = _dense_copy(before[name])  # the caller is about to overwrite it
            else:
                tensors[name] = after[name]
        context.names = list(tensors)
        context.outlines = {name: (before[name].shape, before[name].dtype) for name in derivative.gradients.values()}
        context.save_for_backward(*tensors.values())
        # What the backward kernel takes no gradient of is a statistic that was only kept for it.
        context.mark_non_differentiable(*(after[name] for name in forward.written if name not in context.outlines))
        return tuple(after[name] for name in forward.written)

    def backward_pass(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        incoming = dict(zip(forward.written, gradients, strict=True))
        args = context.scalars | dict(zip(context.names, context.saved_tensors, strict=True))
        for name, tensor in derivative.gradients.items():
            if tensor not in incoming:
                shape, dtype = context.outlines[tensor]
                args[name] = gradients[0].new_zeros(shape, dtype=dtype)
            else:
                args[name] = _dense_copy(incoming[tensor]) if name in backward.written else incoming[tensor]
        run_backward(*(args[name] for name in backward.params))
        computed = {derivative.gradients[name]: args[name] for name in backward.written}
        return tuple(None if name in outs else computed.get(name) for name in forward.params)

    passes = {
        "forward": staticmethod(forward_pass),
        "backward": staticmethod(torch.autograd.function.once_differentiable(backward_pass)),
    }
    function: Any = type(forward.name, (torch.autograd.Function,), passes)

    def call(*args: Any) -> tuple[torch.Tensor, ...]:
        named = dict(zip(forward.params, args, strict=True))
        derivative.check_covers(named)
        return function.apply(*(arg.detach() if name in outs else arg for name, arg in named.items()))  # type: ignore[no-any-return]

    return call


def _dense_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
