"""The enumerations of `pld`, whose names and members are upstream's, and the annotations that check them."""

from __future__ import annotations

import enum
from typing import Annotated

from pypto_core import Kind, Value

NotifyOp = enum.Enum("NotifyOp", "AtomicAdd Set", start=0)
WaitCmp = enum.Enum("WaitCmp", "Eq Ge", start=0)
ReduceOp = enum.Enum("ReduceOp", "Sum Max Min Prod", start=0)

ENUMS = (NotifyOp, WaitCmp, ReduceOp)

Notification = Annotated[NotifyOp, Kind("a pld.NotifyOp", lambda arg: isinstance(arg, NotifyOp))]
Comparison = Annotated[WaitCmp, Kind("a pld.WaitCmp", lambda arg: isinstance(arg, WaitCmp))]
Reduction = Annotated[ReduceOp, Kind("a pld.ReduceOp", lambda arg: isinstance(arg, ReduceOp))]
Window = Annotated[
    Value,
    Kind(
        "a window; in a kernel a slice is a copy, so give the whole window and offsets",
        lambda arg: isinstance(arg, Value) and arg.is_tensor,
    ),
]
