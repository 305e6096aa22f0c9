"""Compare the checker with trying all schedules, on random programs. It exits with 1 if the checker misses a fault."""

import argparse
import collections
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from schedules.comparison import CLEAN, FOUND, MISSED, VERDICTS, verdict
from schedules.explorer import faults_of
from schedules.interpreter import findings_of
from schedules.steps import random_program


def show(seed):
    program = random_program(seed)
    for (rank, thread), steps in program.items():
        print(f"rank {rank}, thread {thread}: {steps}")
    print("all schedules show:", sorted(faults_of(program)))
    print(*findings_of(program), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2000, help="how many programs")
    parser.add_argument("--show", type=int, nargs="+", metavar="SEED", help="print a program and its faults")
    options = parser.parse_args()
    if options.show:
        for seed in options.show:
            show(seed)
        return 0
    seeds = collections.defaultdict(list)
    for seed in range(options.first, options.first + options.count):
        seeds[verdict(seed)].append(seed)
    for name in VERDICTS:
        examples = f" (seeds {seeds[name][:20]})" if seeds[name] and name not in (FOUND, CLEAN) else ""
        print(f"{name}: {len(seeds[name])}{examples}")
    return 1 if seeds[MISSED] else 0


if __name__ == "__main__":
    sys.exit(main())
