"""Keeps the parse of a large jit function on disk, where `inputs` proves that its key covers all that it has read."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from pypto_core import ConfigError
from pypto_core.errors import warnings_so_far

from .. import cache
from ..cache_config import CacheConfig
from ..digests import package_digest
from ..language.parser.captures import Captures
from ..language.source import Source
from .inputs import Inputs, NotPlain
from .scalars import Parsed

LEAST_SIZE = 500
"""In nodes of syntax. A smaller function is parsed about as fast as it is looked up."""
_FILE = "parsed.pickle"
"""The cache is trusted: it holds machine code too."""


def parse_or_recall(
    parse: Callable[[], Parsed], source: Source, arguments: Any, captures: Captures, config: CacheConfig
) -> Parsed:
    """What `parse` gives, for a function and all that it is told of its arguments."""
    try:
        inputs = Inputs(source, arguments)
        key = _key_of(inputs) if config.enabled and inputs.size >= LEAST_SIZE else ""
    except (NotPlain, RecursionError, ValueError):  # the last is for an integer that is too long to print
        key = ""
    if not key:
        return parse()
    from .flat_ir import Flattener, Restorer

    with contextlib.suppress(OSError):  # it has just been evicted
        if entry := cache.lookup(key, config.root, touches=not config.readonly):
            flat, fixed, reads = pickle.loads((entry / _FILE).read_bytes())
            inputs.capture(reads, captures)
            return Parsed(Restorer(inputs.places, inputs.sources).program(flat), fixed, set())

    warnings = warnings_so_far()
    parsed = parse()
    is_silent = warnings_so_far() == warnings  # or the next start would lose a warning
    if is_silent and not config.readonly and (reads := inputs.proves(captures)) is not None:
        with contextlib.suppress(NotPlain, RecursionError, ConfigError):  # the build says what is wrong with the cache
            data = pickle.dumps((Flattener(inputs.places, inputs.sources).program(parsed.program), parsed.fixed, reads))
            cache.entry(key, functools.partial(_write, data), config.root)
    return parsed


def _key_of(inputs: Inputs) -> str:
    versions = package_digest("pypto"), package_digest("pypto_core"), sys.version, np.__version__, ml_dtypes.__version__
    return "parsed-" + hashlib.sha256(ascii((versions, inputs.description)).encode()).hexdigest()[:40]


def _write(data: bytes, directory: Path) -> None:
    (directory / _FILE).write_bytes(data)
