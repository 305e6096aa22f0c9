"""`python -m pypto.testing`: the conformance suite."""

from __future__ import annotations

import argparse
import collections
import sys
import textwrap
from collections.abc import Sequence

from pypto_core import Error

from ..ranks.calls import launched
from .conformance import FAILED, outcomes


def _check(options: argparse.Namespace) -> int:
    counts = collections.Counter[str]()
    for outcome in outcomes(options.backend, options.runtime, options.k, options.fabric):
        counts[outcome.verdict] += 1
        print(f"{outcome.verdict:8}{outcome.title}", flush=True)
        if outcome.detail:
            print(textwrap.indent(outcome.detail, " " * 8))
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(FAILED in counts)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m pypto.testing",
        description="Check that a backend, a runtime or a fabric gives the right results.",
    )
    parser.add_argument("--backend", help="the backend to check, under both standard runtimes unless one is named")
    parser.add_argument("--runtime", help="the runtime to check, on sim and cpu unless a backend is named")
    parser.add_argument("--fabric", help="the fabric to check, on sim and cpu unless a backend is named")
    parser.add_argument("-k", default="", metavar="TEXT", help="run only the cases whose names hold this")
    options = parser.parse_args(argv)
    try:
        return launched(options.fabric, lambda: _check(options))
    except Error as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
