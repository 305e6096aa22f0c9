"""Machine code as text, which is how it travels in the IR. It is no stored format."""

from __future__ import annotations

import json
from typing import Any

import attrs

from pypto_core import DataType, Span

from . import code, scalars

_CLASSES = {item.__name__: item for item in (*vars(code).values(), scalars.Calc) if isinstance(item, type)}


def dumps(kernel: code.Kernel) -> str:
    """A node is {class: fields}. A variable or a buffer has an identity, so it is numbered when it recurs."""
    numbers: dict[object, int] = {}

    def plain(item: Any) -> Any:
        if isinstance(item, DataType):
            return {"DataType": item.name}
        if isinstance(item, Span):
            return {"Span": item}
        if isinstance(item, scalars.Var | code.Buffer):
            if item in numbers:
                return {"same": numbers[item]}
            numbers[item] = len(numbers)
        if attrs.has(type(item)):
            fields = [field.name for field in attrs.fields(type(item)) if field.metadata.get("stored", True)]
            return {type(item).__name__: [plain(getattr(item, name)) for name in fields]}
        return [plain(part) for part in item] if isinstance(item, tuple) else item

    return json.dumps(plain(kernel), separators=(",", ":"))


def loads(text: str) -> code.Kernel:
    numbered: list[Any] = []

    def frozen(item: Any) -> Any:
        return tuple(map(frozen, item)) if isinstance(item, list) else item

    def node(entry: dict[str, Any]) -> Any:
        ((kind, fields),) = entry.items()
        if kind == "same":
            return numbered[fields]
        if kind == "DataType":
            return DataType[fields]
        made = _CLASSES[kind](*frozen(fields))
        if isinstance(made, scalars.Var | code.Buffer):
            numbered.append(made)
        return made

    kernel: code.Kernel = json.loads(text, object_hook=node)
    return kernel
