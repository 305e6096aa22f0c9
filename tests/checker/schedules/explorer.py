"""Finds a small program's faults by trying all its schedules. It has no clocks, and shares nothing with the checker."""

import itertools

from .steps import ADD, CELLS, GET, LAST_THREAD, MOST_RANKS, PUT, SET, WAIT_EQ, WAIT_GE, WRITE


def _cell(step):
    return step.rank * CELLS + step.place


def _can_run(step, values):
    if step.kind == WAIT_GE:
        return values[_cell(step)] >= step.value
    return step.kind != WAIT_EQ or values[_cell(step)] == step.value


def _after(step, values):
    if step.kind not in (ADD, SET, WRITE):
        return values
    cell = _cell(step)
    return (*values[:cell], step.value + (values[cell] if step.kind == ADD else 0), *values[cell + 1 :])


def _conflict(a, b):
    """Adds commute, and so do equal sets. `pl.write` is no atomic op."""
    kinds = {a.kind, b.kind}
    if (a.rank, a.place) != (b.rank, b.place):
        return False
    if kinds <= {PUT, GET}:
        return PUT in kinds
    if kinds == {SET}:
        return a.value != b.value
    return kinds <= {ADD, SET, WRITE} and kinds != {ADD}


def faults_of(program):
    """Has "race" if two conflicting steps can both be next, and "deadlock" if some schedule never ends."""
    names, threads = list(program), list(program.values())
    before = [
        [n for n, other in enumerate(names) if name[1] == LAST_THREAD and other < name and other[0] == name[0]]
        for name in names
    ]
    start = (0,) * len(threads), (0,) * (MOST_RANKS * CELLS)
    seen, pending, faults = {start}, [start], set()
    while pending:
        done, values = pending.pop()
        left = {n: steps[done[n]] for n, steps in enumerate(threads) if done[n] < len(steps)}
        ready = {n: step for n, step in left.items() if left.keys().isdisjoint(before[n]) and _can_run(step, values)}
        if left and not ready:
            faults.add("deadlock")
        if any(_conflict(a, b) for a, b in itertools.combinations(ready.values(), 2)):
            faults.add("race")
        for n, step in ready.items():
            state = (*done[:n], done[n] + 1, *done[n + 1 :]), _after(step, values)
            if state not in seen:
                seen.add(state)
                pending.append(state)
    return faults
