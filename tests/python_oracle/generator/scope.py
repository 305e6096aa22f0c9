"""What the generator knows at one point of a body."""

import dataclasses
import random
import re
from collections.abc import Callable

from .vocabulary import FLOAT, INT, KIND_OF, NAMES, SLOTS, TENSORS


@dataclasses.dataclass
class Module:
    """What all functions of one body share."""

    random: random.Random
    statements_left: int
    dtypes: tuple
    """The few tile dtypes that this body uses, so that its statements meet on the same names."""
    call_helper: Callable
    """Takes a scope and the kind of a result, and gives the text of a call."""
    helpers: list = dataclasses.field(default_factory=list)
    helpers_begun: int = 0
    slots_taken: int = 0

    def next_slot(self):
        self.slots_taken += 1
        return (self.slots_taken - 1) % SLOTS


@dataclasses.dataclass
class Scope:
    """The names that may be read or bound here, and the statements that may stand here."""

    module: Module
    bound: set
    maybe_bound: set = dataclasses.field(default_factory=set)
    frozen: frozenset = frozenset()
    """Names that must not be bound again, such as a while loop's counter."""
    limits: dict = dataclasses.field(default_factory=dict)
    """Frozen ints that are known to lie in range(limit)."""
    changed: list = dataclasses.field(default_factory=list)
    """Names in the order of their last change. Nested scopes share the list."""
    in_kernel: bool = False
    in_spmd: bool = False
    repeats: bool = False
    """Whether this code may run more than once, so that it should add to its outputs."""
    may_write: bool = True
    jumps: tuple = ()
    return_line: Callable | None = None
    depth: int = 0

    def nested(self, **changes):
        copies = {"bound": set(self.bound), "maybe_bound": set(self.maybe_bound), "depth": self.depth + 1}
        return dataclasses.replace(self, **copies | changes)

    def join(self, *paths):
        """Go on after `paths`, of which exactly one ran."""
        anywhere = set().union(*(path.bound | path.maybe_bound for path in paths))
        self.bound = set.intersection(*(path.bound for path in paths))
        self.maybe_bound = anywhere - self.bound

    def chance(self, probability):
        return self.module.random.random() < probability

    def one_of(self, *options):
        return self.module.random.choice(options)

    def between(self, least, most):
        return self.module.random.randint(least, most)

    def weighted(self, weights):
        return self.module.random.choices(list(weights), weights.values())[0]

    def write(self, forms):
        """The text of one of `forms`, a table of weights. A form that does not fit here gives None."""
        while True:
            text = self.weighted(forms)(self)
            if text is not None:
                return text

    def readable(self, kind):
        """A name of this kind that is bound, now and then only on some paths, or else None."""
        names = [name for name in NAMES[kind] if name in self.bound]
        if kind in (INT, FLOAT, *self.module.dtypes) and not self.in_spmd and self.chance(0.3):
            names = [name for name in NAMES[kind] if name in self.maybe_bound] or names
        return self.one_of(*names) if names else None

    def changeable(self, kind):
        name = self.readable(kind)
        return None if name in self.frozen else name

    def target(self, kind, besides=()):
        """A name to bind, often one that is in use, or None if all are frozen."""
        names = [name for name in NAMES[kind] if name not in self.frozen and name not in besides]
        in_use = [name for name in names if name in self.bound]
        if in_use and self.chance(0.5):
            names = in_use
        return self.one_of(*names) if names else None

    def bind(self, *names):
        self.bound.update(names)
        self.maybe_bound.difference_update(names)
        self.note_change(*names)

    def note_change(self, *names):
        self.changed[:] = [name for name in self.changed if name not in names] + [n for n in names if n in KIND_OF]


def indented(lines):
    return ["    " + line for line in lines or ["pass"]]


def mentioned(names, lines):
    words = set(re.findall(r"\w+", "\n".join(lines)))
    return [name for name in names if name in words]


def tensors_in(lines):
    return mentioned(TENSORS, lines)
