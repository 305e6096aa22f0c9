"""Names in the IR, which is printed as Python."""

from __future__ import annotations

import keyword
import unicodedata


def identifier(name: str) -> str:
    """Any text as a Python name, such as a function needs."""
    if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
        return name
    plain = "".join(char if f"_{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", name))
    return plain if plain.isidentifier() and not keyword.iskeyword(plain) else f"_{plain}"
