"""A seed's body, its arguments, and what CPython makes of them. Nothing here imports the product."""

import dataclasses
import functools
import itertools
import re

import numpy as np

from .generator import functions
from .generator.vocabulary import CUBE_SHAPE, INPUT_SHAPE, MOST_BLOCKS, SLOTS, TALL_SHAPE
from .stand_in import execution
from .stand_in.scalars import Undecided

TILE_OUTPUT_SHAPE = (SLOTS * MOST_BLOCKS * 2, 4)
RAISING_SEEDS = 4
"""One seed in so many keeps a body on which CPython raises. The others draw again."""


@functools.lru_cache(maxsize=1)
def _data(seed):
    generator = np.random.default_rng(seed)
    return {
        "floats": (generator.integers(-8, 9, (16, 4)) / 2).astype(np.float32),
        "start of w": int(generator.choice([8, 8, 8, 8, 8, 0, 1, 3])),
        "halves": (generator.integers(-12, 13, INPUT_SHAPE) / 4).astype(np.float16),
        "n": generator.integers(-3, 6, INPUT_SHAPE, np.int32),
        "shorts": generator.integers(-400, 400, INPUT_SHAPE, np.int16),
        "chars": generator.integers(-128, 128, INPUT_SHAPE, np.int8),
        "pixels": generator.integers(0, 256, INPUT_SHAPE, np.uint8),
        "tall": generator.integers(-99, 100, TALL_SHAPE).astype(np.float32),
        "cube": generator.integers(-8, 9, CUBE_SHAPE).astype(np.float32),
        # Outputs do not start as zeros, so that storing a zero differs from storing nothing.
        "y": np.full(TILE_OUTPUT_SHAPE, 11, np.float32),
        "z": np.full(TILE_OUTPUT_SHAPE, 11, np.int32),
        "out": np.full((MOST_BLOCKS, SLOTS), 11, np.float32),
        "log": np.full((1, SLOTS), 11, np.float32),
        "count": int(generator.integers(-3, 6)),
        "gain": int(generator.integers(-6, 7)) / 2,
    }


@dataclasses.dataclass(frozen=True)
class Case:
    """A module's text, and the seed of the data that its `main` is called with."""

    text: str
    seed: int

    def arguments(self):
        """Fresh arguments, by name."""
        data = {name: item.copy() if isinstance(item, np.ndarray) else item for name, item in _data(self.seed).items()}
        data["x"], data["w"] = data["floats"][:8], data["floats"][data["start of w"] :][:8]
        signature = re.search(r"def main\((.*)\):", self.text)[1]
        return {name: data[name] for name in re.findall(r"(?:^|, )(\w+)", signature)}

    def _result(self, zeros):
        arguments = self.arguments()
        try:
            execution.run(self.text, arguments.values(), zeros=zeros)
        except Exception as error:
            return error
        return arguments

    @functools.cached_property
    def _result_without_zeros(self):
        return self._result(zeros=False)

    @property
    def reads_unbound_name(self):
        return isinstance(self._result_without_zeros, NameError)

    @functools.cached_property
    def expected(self):
        """The arguments after the body has run, with zero for an unbound name, or the exception that it raised."""
        return self._result(zeros=True) if self.reads_unbound_name else self._result_without_zeros


def case_of(seed):
    """The first of this seed's bodies that has a definite meaning, and changes an argument."""
    drawn = (Case(functions.source(f"{seed}/{attempt}"), seed) for attempt in itertools.count())
    return next(filter(_is_worth_comparing, drawn))


def _is_worth_comparing(case):
    raises = isinstance(case.expected, Exception)
    if isinstance(case.expected, Undecided):
        return False
    if (raises or case.reads_unbound_name) and case.seed % RAISING_SEEDS != 0:
        return False
    return raises or bool(differences(case.expected, case.arguments()))


def differences(expected, actual):
    """A line for each argument that differs, with its first few differing elements."""
    lines = []
    for name, wanted in expected.items():
        if not np.array_equal(wanted, actual[name]):
            places = [tuple(place) for place in np.argwhere(wanted != actual[name])[:4].tolist()]
            lines.append("; ".join(f"{name}{list(at)} is {actual[name][at]}, not {wanted[at]}" for at in places))
    return lines
