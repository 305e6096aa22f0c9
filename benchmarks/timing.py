"""How the benchmarks time a call."""

import ctypes
import math
import time


def best(action, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def side_by_side(*actions, rounds=4, repeats=5):
    """The best time of each, taken turn about. One that takes seconds gets two tries."""

    times = [math.inf] * len(actions)
    for number in range(rounds):
        for place, action in enumerate(actions):
            if number < 2 or times[place] < 1:
                time.sleep(0.2)  # lets the other side's idle threads stop spinning
                first = best(action, 1)
                times[place] = min(times[place], first, best(action, repeats) if first < 0.1 else first)
    return times


def keep_freed_memory():
    """Without this, PyTorch's time on glibc is mostly page faults on each new output."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(mmap_max, 0)
