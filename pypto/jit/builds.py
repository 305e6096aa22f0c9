"""The compiled programs that one jit function keeps in memory, and the warning when it keeps making more."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from pypto_core import Span, TensorType, warn

from ..host.compiled_program import CompiledProgram
from ..language.parser.captures import Captures
from ..language.parser.parameters import Constant, Known

MAX_BUILDS = 256
WARN_AFTER = 10
"""How many compilations one argument or constant may cause without a word."""
WARN_AFTER_SHAPES = 32
"""As that, for a tensor. Its shapes are often few, and meant."""


class Build(NamedTuple):
    """A compiled program, which serves as long as the Python values that it has baked in stay as they are."""

    key: Hashable
    compiled: CompiledProgram
    captures: Captures


class Builds:
    """The most recently used builds of one function."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.programs: collections.OrderedDict[Hashable, CompiledProgram] = collections.OrderedDict()
        self._captures: dict[Hashable, Captures] = {}
        self._last: Mapping[str, Known] = {}
        self._blamed: collections.Counter[str] = collections.Counter()
        self.tuned: set[str] = set()
        """The parameters that a tuner varies, which are not blamed for that."""

    def get(self, key: Hashable) -> Build | None:
        if key not in self.programs or not self._captures[key].unchanged():
            return None
        self.programs.move_to_end(key)
        return Build(key, self.programs[key], self._captures[key])

    def still_serves(self, build: Build) -> bool:
        return self.programs.get(build.key) is build.compiled and build.captures.unchanged()

    def add(self, build: Build, known: Mapping[str, Known], span: Span) -> None:
        stale = self._captures[build.key] if self.programs.pop(build.key, None) else None
        last, self._last = self._last, known
        self.programs[build.key], self._captures[build.key] = build.compiled, build.captures
        if len(self.programs) > MAX_BUILDS:
            self.programs.popitem(last=False)
        self._captures = {key: self._captures[key] for key in self.programs}
        if stale is not None:
            changed = stale.first_change() or "a Python value that it reads"
            self._blame(changed, "keeps changing; pass it as a pl.Scalar argument", span)
        for name, what in known.items():
            if last.get(name, what) != what and name not in self.tuned:
                limit = WARN_AFTER_SHAPES if isinstance(what, TensorType) else WARN_AFTER
                self._blame(f"the argument `{name}`", _advice(what), span, limit)

    def _blame(self, culprit: str, advice: str, span: Span, limit: int = WARN_AFTER) -> None:
        self._blamed[culprit] += 1
        if self._blamed[culprit] == limit - 1:
            warn(f"`{self._name}` has been compiled {limit} times, since {culprit} {advice}", span)


def _advice(what: Known) -> str:
    if isinstance(what, TensorType):
        return "keeps changing its shape or dtype; name an axis that varies with pl.dynamic"
    if isinstance(what, Constant) and what.type is None:
        return "is a pl.constexpr that keeps changing; make it a pl.Scalar if the body can do without its value"
    return "is compiled in; annotate it as a pl.Scalar, and use it in no tile's shape (valid_shape= takes it)"
