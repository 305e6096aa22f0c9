"""Compare the product with CPython on generated bodies. It exits with 1 on a fault, or if too few are accepted.

Each body must give CPython's result or be refused at its line. `generator/` writes the bodies, and `stand_in/` runs
them on NumPy, with the departures from Python that docs/language.md lists. Neither imports the product.
"""

import argparse
import collections
import concurrent.futures
import functools
import gc
import multiprocessing
import os
import re
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np

from pypto.runtime import RunConfig

sys.path.insert(0, str(Path(__file__).parent.parent))

from python_oracle import isolation, shrinking
from python_oracle.cases import Case, case_of
from python_oracle.comparison import ACCEPTED, FAULT, FLOOR, ORACLE_RAISED, REFUSED, compare

SEEDS_PER_CHILD = 250
WARM_UP = "@pl.jit\ndef main(x):\n    with pl.at(level=pl.Level.CORE_GROUP):\n        x[:] = x + 1.0\n"


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="how many bodies")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--backend", choices=["sim", "cpu"], default="sim")
    parser.add_argument("--runtime", default="tensormap")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show", type=int, nargs="+", metavar="SEED", help="print a body, shrunk if it goes wrong")
    return parser.parse_args()


def scratch_cache(config):
    """No body comes twice, so the disk cache is only a cost. Native code may not be loadable from /dev/shm."""
    in_memory = config.backend == "sim" and os.path.isdir("/dev/shm")
    folder = tempfile.TemporaryDirectory(prefix="pypto-oracle-", dir="/dev/shm" if in_memory else None)
    os.environ["PYPTO_CACHE_DIR"] = folder.name
    return folder


def outcomes_of(seeds, config):
    with scratch_cache(config):
        return isolation.outcomes(lambda seed: compare(case_of(seed), config), seeds)


def without_particulars(cause):
    return re.sub(r"`[^`]*`|(?<![A-Z\d])-?\d+", "_", cause)[:110]


def sweep(seeds, config, jobs):
    size = min(SEEDS_PER_CHILD, -(-len(seeds) // jobs))
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    found = collections.defaultdict(lambda: collections.defaultdict(list))
    with concurrent.futures.ProcessPoolExecutor(jobs, multiprocessing.get_context("fork")) as pool:
        results = pool.map(functools.partial(outcomes_of, config=config), batches)
        for batch, outcomes in zip(batches, results, strict=True):
            for seed, outcome in zip(batch, outcomes, strict=True):
                found[outcome.verdict][without_particulars(outcome.cause)].append(seed)
                if outcome.verdict == FAULT:
                    print(f"seed {seed}: {outcome.cause}", flush=True)
    return found


def report(found, count):
    """Print the counts, and say whether they pass."""
    for verdict in (ACCEPTED, REFUSED, ORACLE_RAISED, FAULT):
        total = sum(map(len, found[verdict].values()))
        print(f"{verdict}: {total} ({total / count:.1%})")
        for cause, seeds in sorted(found[verdict].items(), key=lambda item: -len(item[1])):
            if cause:
                print(f"  {len(seeds):6}  {cause}  (seeds {' '.join(map(str, seeds[:3]))})")
    return not found[FAULT] and len(found[ACCEPTED][""]) >= FLOOR * count


def show(seed, config):
    def outcome_of(case):
        return isolation.outcomes(lambda case: compare(case, config), [case], patience=15)[0]

    case = case_of(seed)
    first = outcome_of(case)
    if first.verdict in (FAULT, REFUSED):
        case = shrinking.shrunk(case, lambda smaller: outcome_of(smaller)[:2] == first[:2])
    outcome, arguments = outcome_of(case), case.arguments()
    print(f"# seed {seed}\n{case.text}")
    for name, argument in arguments.items():
        if name not in ("y", "z", "out", "log") and len(re.findall(rf"\b{name}\b", case.text)) > 1:
            print(f"{name} = {np.asarray(argument).tolist()}")
    if "x" in arguments and "w" in arguments and np.shares_memory(arguments["x"], arguments["w"]):
        print("x and w overlap")
    if isinstance(case.expected, Exception):
        print(f"CPython raises {case.expected!r}")
    else:
        print("CPython changes:")
        for name, result in case.expected.items():
            changed = np.asarray(result != arguments[name])
            if changed.any():
                rows = np.flatnonzero(changed.reshape(len(changed), -1).any(axis=1)).tolist()
                print(f"  {name}, rows {rows}: {result[rows].tolist()}")
    print(f"product: {outcome.verdict}: {outcome.cause}\n{textwrap.indent(outcome.detail, '  ')}\n")


def main():
    options = parse_options()
    config = RunConfig(backend=options.backend, runtime=options.runtime)
    with scratch_cache(config):
        compare(Case(WARM_UP, 0), config)  # children inherit the loaded plugins
        gc.freeze()
        gc.set_threshold(20_000)
        if options.show:
            for seed in options.show:
                show(seed, config)
            return 0
        found = sweep(range(options.first, options.first + options.count), config, options.jobs)
    return 0 if report(found, options.count) else 1


if __name__ == "__main__":
    sys.exit(main())
