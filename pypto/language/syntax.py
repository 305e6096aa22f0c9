"""The statements of the language that are spelt as calls. The parser reads them; Python never runs them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, ParamSpec

import attrs

from pypto_core import Construct, DataType, ProgramError, Value

from ..ops.enums import Level, Role, ScopeMode, SplitMode
from ..ops.kinds import Index, Scalar, Tensor
from ..ops.launch_options import takes_launch_options

P = ParamSpec("P")

Carries = tuple[Any, ...] | None


class Keyword(Construct[P]):
    """A signature that the parser checks like an op's, and then acts on itself."""

    def __init__(self, function: Callable[P, None]) -> None:
        super().__init__(
            function, function.__name__ if function.__name__ in _RESERVED else function.__name__.rstrip("_")
        )

    def apply(self, args: dict[str, Any]) -> None:
        raise ProgramError(
            f"{self!r} cannot be used like this",
            fix=f"use it in a function decorated with @pl.jit or @pl.function. {(self.__doc__ or '').splitlines()[0]}",
        )


_RESERVED = ("while_", "yield_")


@attrs.frozen
class Optimization:
    """What `pl.split` and `pl.cross_core_slot` give, for `optimizations=`."""

    split: SplitMode | None = None
    slot_num: int | None = None


def split(mode: SplitMode, *, slot_num: int | None = None) -> Optimization:
    """Share a mixed kernel's vector work between the chip's two lanes. It changes no value."""
    return Optimization(mode, slot_num)


def cross_core_slot(*, slot_num: int) -> Optimization:
    """The depth of the pipe between a mixed kernel's cube and vector parts. It changes no value."""
    return Optimization(slot_num=slot_num)


@Keyword
def range_(start: Index, stop: Index | None = None, step: Index = 1, *, init_values: Carries = None) -> None:
    """`for i in pl.range(...)`: a loop, with the bounds of Python's `range`."""


@Keyword
def parallel(start: Index, stop: Index | None = None, step: Index = 1, *, init_values: Carries = None) -> None:
    """`for i in pl.parallel(...)`: a loop whose iterations are claimed to be independent."""


@Keyword
def unroll(start: Index, stop: Index | None = None, step: Index = 1, *, init_values: Carries = None) -> None:
    """`for i in pl.unroll(...)`: a loop that a chip may unroll. It computes what `pl.range` does."""


@Keyword
def pipeline(
    start: Index, stop: Index | None = None, step: Index = 1, *, stage: int, init_values: Carries = None
) -> None:
    """`for i in pl.pipeline(..., stage=n)`: a loop that a chip runs with n buffers."""


@Keyword
def while_(*, init_values: Carries = None) -> None:
    """`for (x,) in pl.while_(init_values=(...))`: a loop whose body starts with `pl.cond`."""


@Keyword
def cond(condition: Scalar) -> None:
    """`pl.cond(test)`, first in the body of a `pl.while_` loop: go on while the test holds."""


@Keyword
def yield_(values: Any) -> None:
    """`x = pl.yield_(value)`, last in a loop with `init_values` or in each arm of an `if`: what leaves it."""


@Keyword
@takes_launch_options(has_blocks=False)
def at(
    level: Level,
    role: Role | None = None,
    *,
    optimizations: tuple[Optimization, ...] | None = None,
    no_dep_args: tuple[Tensor, ...] | None = None,
    dumps: tuple[Tensor, ...] | None = None,
    name_hint: str = "",
    windowize: bool = False,
) -> None:
    """`with pl.at(level=pl.Level.CORE_GROUP) as tid:` runs its body as one task."""


@Keyword
@takes_launch_options(has_blocks=True)
def spmd(
    core_num: Index,
    *,
    name_hint: str = "",
    optimizations: tuple[Optimization, ...] | None = None,
) -> None:
    """`for block in pl.spmd(n):` or `with pl.spmd(n) as tid:` runs its body as one task of n blocks."""


@Keyword
def cluster(*, name_hint: str = "") -> None:
    """`with pl.cluster():` runs the kernels in its body together."""


@Keyword
def graph(name: str) -> None:
    """`with pl.graph("layer"):` records its body and replays it, as if that were a Graph function."""


@Keyword
def split_aiv(n: Literal[2], *, mode: SplitMode) -> None:
    """`for lane in pl.split_aiv(2, mode=...):` runs its body on both vector lanes."""


@Keyword
def scope(mode: ScopeMode = ScopeMode.AUTO) -> None:
    """`with pl.scope():` opens a runtime scope, whose memory is reclaimed when it ends."""


@Keyword
def manual_scope() -> None:
    """`with pl.manual_scope():` opens a runtime scope in which only `deps=` orders tasks."""


@Keyword
@takes_launch_options(has_blocks=False)
def submit(
    *,
    dumps: tuple[Tensor, ...] | None = None,
) -> None:
    """`result, tid = pl.submit(kernel, *args)` calls a kernel and names its task."""


@Keyword
@takes_launch_options(has_blocks=True)
def spmd_submit(
    *,
    core_num: Index,
    dumps: tuple[Tensor, ...] | None = None,
) -> None:
    """`result, tid = pl.spmd_submit(kernel, *args, core_num=n)` does so with n blocks."""


@Keyword
def no_dep(tensor: Tensor) -> None:
    """`kernel(pl.no_dep(x))`: infer no edge from this argument."""


@Keyword
def dump_tag(tensor: Value) -> None:
    """`pl.dump_tag(x)` has later launches dump a tensor, or a kernel a tile, under `enable_dump_args=1`."""


@Keyword
def static_print(values: Any) -> None:
    """`pl.static_print(...)` prints constants and types while the function is parsed."""


@Keyword
def static_assert(condition: Any, msg: str = "") -> None:
    """`pl.static_assert(test, "why")` checks a compile-time condition."""


@Keyword
def func_attr(attrs: dict) -> None:  # type: ignore[type-arg]
    """`pl.func_attr({...})`, first in a function, gives it attributes."""


CONSTANT_METHODS = (DataType.get_byte, DataType.get_bit)
