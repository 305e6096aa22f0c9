"""Tells a program for the vendor's other PyPTO, which has the same import package, that this is not it."""

from __future__ import annotations

import types
from typing import Any, NoReturn

from pypto_core import UnsupportedError

from .tracebacks import caller_span

_WHICH = "the vendor's other PyPTO (`pypto.frontend`, `pypto.Tensor`; `pypto` on PyPI), which is another language"
_FIX = "run it in an environment that has that package in place of pypto-sdk, or port it to `pypto.language`"
_NAMES = frozenset(
    [
        "frontend",
        "experimental",
        "Tensor",
        "tensor",
        "Element",
        "element",
        "SymbolicScalar",
        "symbolic_scalar",
        "from_torch",
        "function",
        "loop",
        "loop_unroll",
        "cond",
        "view",
        "assemble",
        "matmul",
        "RunMode",
        "TileOpFormat",
        "DYNAMIC",
        "STATIC",
    ]
)
_PREFIXES = ("DT_", "set_")


class OtherPyptoError(UnsupportedError, AttributeError):
    """It is an AttributeError too, so that `hasattr(pypto, "frontend")` tells the two apart."""

    code = "other-pypto"


class OtherPyptoImportError(UnsupportedError, ImportError):
    """The same for an import."""

    code = "other-pypto"


def refusal(name: str, kind: type[UnsupportedError] = OtherPyptoError) -> UnsupportedError:
    return kind(f"`pypto.{name}` belongs to {_WHICH}", caller_span(), fix=_FIX)


def missing_attribute(name: str) -> NoReturn:
    """The `__getattr__` of the package. The other one has some hundred ops there, so any name may be one of its."""
    if name in _NAMES or name.startswith(_PREFIXES):
        raise refusal(name)
    hint = f". Ops are in `pypto.language`. A program that calls them on `pypto` is for {_WHICH}"
    raise AttributeError(f"module 'pypto' has no attribute {name!r}{'' if name.startswith('_') else hint}")


class JitPackage(types.ModuleType):
    """`pypto.jit` is a package here, and a decorator there."""

    def __call__(self, *_args: Any, **_keywords: Any) -> NoReturn:
        raise refusal("jit(...)")
