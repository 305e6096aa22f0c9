"""Digests of sources, which tell two installations apart where a version number would not."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
from collections.abc import Iterable
from pathlib import Path

_SOURCE_SUFFIXES = (".py", ".c", ".h", ".cpp", ".hpp", ".so", ".json")


def files_digest(files: Iterable[str | Path]) -> str:
    """Every start hashes some hundreds of files, which takes half as long on plain strings as on `Path`s."""
    digest = hashlib.sha256()
    for name in sorted(name for name in map(str, files) if name.endswith(_SOURCE_SUFFIXES)):
        try:
            with open(name, "rb", buffering=0) as file:
                contents = file.read()
        except (FileNotFoundError, IsADirectoryError):
            continue
        digest.update(os.path.basename(name).encode(errors="replace") + hashlib.sha256(contents).digest())
    return digest.hexdigest()


@functools.cache
def package_digest(name: str) -> str:
    """A hash of the sources of an installed package, or "" if there is none of that name."""
    spec = importlib.util.find_spec(name)
    if spec is None:
        return ""
    if not spec.submodule_search_locations:
        return files_digest([spec.origin or ""])
    files = []
    for root in spec.submodule_search_locations:
        for folder, inner_folders, names in os.walk(root):
            inner_folders[:] = [inner for inner in inner_folders if inner != "__pycache__"]
            files += [os.path.join(folder, file) for file in names]
    return files_digest(files)
