"""`pld`, the multi-rank half of the language. Its names import, and using one says that it is not offered yet."""

from .unsupported import MULTI_RANK, Unsupported


def __getattr__(name: str) -> Unsupported:
    if name.startswith("_"):
        raise AttributeError(name)
    return Unsupported(f"pld.{name}", MULTI_RANK)
