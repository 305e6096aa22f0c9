"""Random kernels, in which fusion, views, reuse of buffers and joined products all meet.

They compute on integers, so that every order of summing gives the same bits. PYPTO_TEST_KERNELS sets how many.
"""

import os

import numpy as np

from pypto.ops import control
from pypto.ops import primitives as p
from pypto_core import DataType

from .harness import case, loop, loop_while

INT32 = DataType.INT32


class RandomKernel:
    def __init__(self, rng, side, steps):
        self.rng, self.side, self.shape, self.steps = rng, side, (side, side), steps

    def __call__(self, a, b, c, output, x, y):
        self.tensors = [a, b, c]
        tiles = self.block([p.load(a, (0, 0), self.shape, self.shape)], [x, y], self.steps, depth=2)
        for n in range(3):
            p.store(self.pick(tiles[-4:]), output, (n * self.side, 0), self.shape)

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def block(self, tiles, numbers, count, depth):
        tiles = list(tiles)
        steps = [self.load, self.load, self.store, self.map, self.map, self.map, self.reduce, self.contract]
        steps += [self.contract, self.rearrange, self.insert, self.element, self.constant]
        for _ in range(count):
            if depth and self.rng.random() < 0.2:
                tiles += self.pick([self.loop, self.loop, self.branch, self.loop_while])(tiles, numbers, depth - 1)
            else:
                tiles += self.pick(steps)(lambda: self.pick(self.pick([tiles, tiles[-2:]])), numbers)
        return tiles

    def offsets(self, numbers):
        return tuple(self.pick([0, 0, self.side, self.pick(numbers)]) for _ in range(2))

    def extent(self, numbers, rank=2):
        if self.rng.random() < 0.6:
            return (self.side,) * rank
        return tuple(self.pick([self.side, 3, self.pick(numbers)]) for _ in range(rank))

    def load(self, tile, numbers):
        return [p.load(self.pick(self.tensors), self.offsets(numbers), self.shape, self.extent(numbers))]

    def store(self, tile, numbers):
        self.pick([p.store, p.store, p.accumulate])(
            tile(), self.pick(self.tensors), self.offsets(numbers), self.extent(numbers)
        )
        return []

    def map(self, tile, numbers):
        return [p.map_(self.pick(["add", "sub", "xor"]), (tile(), self.pick([tile(), tile(), self.pick(numbers)])))]

    def reduce(self, tile, numbers):
        x = tile()
        total = p.reduce(self.pick(["sum", "max", "argmin"]), x, self.pick([0, 1]), self.extent(numbers)[0])
        if self.rng.random() < 0.4:
            total = p.reshape(p.map_("add", (total, 1)), total.shape[::-1])
        return [self.pick([p.map_("sub", (x, total)), p.broadcast(total, self.shape)])]

    def contract(self, tile, numbers):
        a, b = (self.pick([tile, lambda: self.load(tile, numbers)[0]])() for _ in "ab")
        return [p.contract(a, b, self.pick([tile(), tile(), None]), self.extent(numbers, 3))]

    def rearrange(self, tile, numbers):
        x, side = tile(), self.side
        return [
            self.pick(
                [
                    lambda: p.permute(x, (1, 0)),
                    lambda: p.move(x),
                    lambda: p.window(x, (self.pick(numbers), self.pick([0, 1])), self.shape),
                    lambda: p.broadcast(p.window(x, (self.pick(numbers), 0), (1, side)), self.shape),
                    lambda: p.reshape(p.map_("neg", (p.reshape(x, (1, side * side)),)), self.shape),
                    lambda: p.convert(p.convert(x, DataType.INT16, "none"), INT32, "none"),
                    lambda: p.take(x, p.map_("and", (tile(), 15)), self.extent(numbers)),
                    lambda: p.scatter(x, p.map_("and", (tile(), 15)), tile(), self.extent(numbers)),
                ]
            )()
        ]

    def insert(self, tile, numbers):
        if self.rng.random() < 0.5:
            return [p.insert(tile(), tile(), (0, 0), self.extent(numbers))]
        return [p.insert(tile(), p.window(tile(), (1, 0), (2, 3)), (self.pick(numbers), 1), (2, 3))]

    def element(self, tile, numbers):
        p.put(self.pick(self.tensors), self.offsets(numbers), p.get(tile(), (self.pick(numbers), 1)))
        return []

    def constant(self, tile, numbers):
        return [self.pick([p.iota(self.shape, 0), p.fill(self.pick([0, *numbers]), self.shape, INT32)])]

    def results(self, tiles, numbers, depth, count):
        made = self.block(tiles, numbers, self.rng.integers(5), depth)
        return [self.pick(self.pick([made, made[-3:], made[-3:]])) for _ in range(count)]

    def loop(self, tiles, numbers, depth):
        def body(n, *carries):
            return self.results([*tiles, *carries], [*numbers, n], depth, len(carries))

        return loop(0, self.pick([3, *numbers]), 1, [self.pick(tiles[-3:]) for _ in range(self.rng.integers(4))], body)

    def loop_while(self, tiles, numbers, depth):
        def body(n, *carries):
            made = self.block([*tiles, *carries], [*numbers, n], 2, depth)
            control.cond(p.scalar("gt", (n, 0)))
            return p.scalar("sub", (n, 1)), *self.results(made, [*numbers, n], depth, 2)

        return loop_while([self.pick(numbers), self.pick(tiles), self.pick(tiles[-2:])], body)[1:]

    def branch(self, tiles, numbers, depth):
        count = self.rng.integers(3)

        def arm():
            return self.results(tiles, numbers, depth, count)

        return control.branch(p.scalar("and", (self.pick(numbers), 1)), arm, arm)


def test_random_kernels(native):
    cases = []
    for seed in range(int(os.environ.get("PYPTO_TEST_KERNELS", 50))):
        rng, side = np.random.default_rng(seed), (5, 16, 19)[seed % 3]
        memory = rng.integers(-99, 99, (4 * side, 2 * side)).astype(np.int32)
        apart, output = (
            rng.integers(-99, 99, (2 * side, 2 * side)).astype(np.int32),
            np.zeros((3 * side, side), np.int32),
        )
        tensors = [memory[: 2 * side], memory[2 * side :], apart if seed % 4 else apart.T, output]
        first = case(f"seed {seed}", RandomKernel(rng, side, 14 if seed % 25 else 90), *tensors, 2, 3)
        cases += [
            first,
            first.again(*tensors, 1, 0),
            first.again(tensors[0], memory[1 : 2 * side + 1], *tensors[2:], 3, 4),
        ]
    native.agrees(cases)
    assert not any(run.expected_failure for run in cases)
