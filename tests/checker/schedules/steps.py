"""Small random programs of puts, notifies and waits.

Each rank runs a launch of two blocks, and after both a task of one. Each of these three *threads* is a list of steps.
"""

import collections
import random
from typing import NamedTuple

PUT, GET, ADD, SET, WRITE, WAIT_GE, WAIT_EQ = KINDS = range(1, 8)
NAMES = dict(zip(KINDS, ["put", "get", "add", "set", "write", "wait >=", "wait =="], strict=True))
THREADS, LAST_THREAD = 3, 2
MOST_RANKS, SLOTS, CELLS = 3, 3, 3


class Step(NamedTuple):
    """`place` is a slot of the data window for PUT and GET, and else a cell. WRITE and waits name their own rank."""

    kind: int
    rank: int
    place: int
    value: int = 0

    def __repr__(self):
        return f"{NAMES[self.kind]}({self.rank}, {self.place}{'' if self.kind in (PUT, GET) else f', {self.value}'})"


class _Writer:
    """Writes the steps of one schedule that ends, so that most waits can pass."""

    def __init__(self, generator):
        self.random = generator
        self.ranks = generator.randint(2, MOST_RANKS)
        self.threads = {(rank, thread): [] for rank in range(self.ranks) for thread in range(THREADS)}
        self.values = collections.Counter()
        self.has_blocks = generator.random() < 0.4

    def thread_of(self, rank):
        if self.threads[rank, LAST_THREAD] or self.random.random() < 0.15:
            return rank, LAST_THREAD
        return rank, self.random.randrange(2) if self.has_blocks else 0

    def pair(self):
        return [self.thread_of(rank) for rank in self.random.sample(range(self.ranks), 2)]

    def change(self, thread, kind, rank, cell, value):
        self.threads[thread].append(Step(kind, rank, cell, value))
        self.values[rank, cell] = value + (self.values[rank, cell] if kind == ADD else 0)

    def wait(self, thread, cell, less=0):
        kind = WAIT_EQ if self.random.random() < 0.15 and not less else WAIT_GE
        self.threads[thread].append(Step(kind, thread[0], cell, self.values[thread[0], cell] - less))

    def signal(self, senders, receiver):
        rank, cell = receiver[0], self.random.randrange(CELLS)
        for sender in senders:
            if self.random.random() < 0.15:
                self.change(sender, SET, rank, cell, self.values[rank, cell] + self.random.choice([0, 1, 1]))
            else:
                self.change(sender, ADD, rank, cell, self.random.choice([1, 1, 1, 2]))
        self.wait(receiver, cell, less=int(self.random.random() < 0.1))
        if self.random.random() < 0.25:
            kind = self.random.choice([ADD, ADD, SET, WRITE])
            self.change(receiver, kind, rank, cell, -self.values[rank, cell] if kind == ADD else 0)

    def transfer(self):
        writer, reader = self.pair()
        place = self.random.choice([writer, reader])[0], self.random.randrange(SLOTS)
        self.threads[writer].append(Step(PUT, *place))
        self.signal([writer], reader)
        self.threads[reader].append(Step(GET, *place))
        if self.random.random() < 0.5:
            self.signal([reader], writer)

    def gather(self):
        reader = self.thread_of(self.random.randrange(self.ranks))
        writers = [self.thread_of(self.random.randrange(self.ranks)) for _ in range(2)]
        slots = self.random.sample(range(SLOTS), 2)
        for writer, slot in zip(writers, slots, strict=True):
            self.threads[writer].append(Step(PUT, reader[0], slot))
        self.signal(writers, reader)
        self.threads[reader] += [Step(GET, reader[0], slot) for slot in slots]

    def handshake(self):
        sender, receiver = self.pair()
        self.signal([sender], receiver)

    def any_step(self):
        thread, kind = self.pair()[0], self.random.choice(KINDS)
        rank = thread[0] if kind in (WRITE, WAIT_GE, WAIT_EQ) else self.random.randrange(self.ranks)
        if kind in (PUT, GET):
            self.threads[thread].append(Step(kind, rank, self.random.randrange(SLOTS)))
        elif kind in (WAIT_GE, WAIT_EQ):
            self.wait(thread, self.random.randrange(CELLS))
        else:
            self.change(thread, kind, rank, self.random.randrange(CELLS), self.random.randint(-1, 2))

    def slip(self):
        """Leave a step out, swap two, or get a number wrong."""
        steps = self.random.choice([steps for steps in self.threads.values() if steps])
        place, how = self.random.randrange(len(steps)), self.random.randrange(3)
        if how == 0:
            del steps[place]
        elif how == 1:
            steps.insert(max(place - 1, 0), steps.pop(place))
        else:
            steps[place] = steps[place]._replace(value=steps[place].value + self.random.choice([-1, 1]))


def random_program(seed):
    """The steps of each thread, by its rank and number."""
    writer = _Writer(random.Random(seed))
    parts = [writer.transfer, writer.gather, writer.handshake, writer.any_step]
    for part in writer.random.choices(parts, weights=[4, 2, 2, 3], k=writer.random.randint(2, 5)):
        part()
    if writer.random.random() < 0.25:
        writer.slip()
    return writer.threads
