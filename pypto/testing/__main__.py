"""`python -m pypto.testing`: the conformance suite."""

from __future__ import annotations

import argparse
import collections
import sys
import textwrap
from collections.abc import Sequence

from pypto_core import Error

from .conformance import FAILED, outcomes


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m pypto.testing", description="Check that a backend or a runtime gives the right results."
    )
    parser.add_argument("--backend", help="the backend to check, under both standard runtimes unless one is named")
    parser.add_argument("--runtime", help="the runtime to check, on sim and cpu unless a backend is named")
    parser.add_argument("-k", default="", metavar="TEXT", help="run only the cases whose names hold this")
    options = parser.parse_args(argv)
    counts = collections.Counter[str]()
    try:
        for outcome in outcomes(options.backend, options.runtime, options.k):
            counts[outcome.verdict] += 1
            print(f"{outcome.verdict:8}{outcome.title}", flush=True)
            if outcome.detail:
                print(textwrap.indent(outcome.detail, " " * 8))
    except Error as error:
        parser.error(str(error))
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(FAILED in counts)


if __name__ == "__main__":
    sys.exit(main())
