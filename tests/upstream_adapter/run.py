"""Run upstream's system tests on this SDK, and count them by outcome. Needs PyTorch and a checkout of pypto.

PYPTO_BACKEND=cpu python tests/upstream_adapter/run.py CHECKOUT --chip a5 [pytest's options and paths]
PYPTO_BACKEND=cpu python tests/upstream_adapter/run.py CHECKOUT tests/st/distributed --device=0,1,2,3
"""

import argparse
import collections
import os
import sys
import tempfile
from pathlib import Path

import private_names
import pytest
from cases import mismatches
from inspections import without_inspections
from value_checks import run_without_insides

import pypto

SUITES = [f"tests/st/runtime/{name}" for name in ("ops", "control_flow", "cross_core", "scheduling")]
RANKS = "tests/st/distributed"


def _run_case(runner, case):
    problems = mismatches(case, case.get_platform() or runner.config.platform)
    return private_names.RunResult(not problems, case.get_name(), "; ".join(problems) or None)


class Adapter:
    def __init__(self):
        self.outcomes = collections.Counter()
        self.values_only = set()

    def pytest_collection_modifyitems(self, items):
        sys.modules["harness.core.test_runner"].TestRunner.run = _run_case
        # These marks excuse faults of upstream's toolchain, and are no excuse for us.
        for item in items:
            for node in item.listchain():
                node.own_markers[:] = [mark for mark in node.own_markers if mark.name not in ("skip", "xfail")]
            if RANKS in item.nodeid and (rest := without_inspections(item.function)):
                item.obj = rest.__get__(item.instance) if item.instance else rest
                self.values_only.add(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem):
        try:
            return (yield)
        except private_names.NeedsUpstreamInsides:
            if "test_runner" not in pyfuncitem.funcargs:
                raise
        run_without_insides(pyfuncitem.function, {"self": pyfuncitem.instance, **pyfuncitem.funcargs})
        self.values_only.add(pyfuncitem)
        return True

    def pytest_runtest_makereport(self, item, call):
        error = call.excinfo and call.excinfo.value
        if isinstance(error, pytest.skip.Exception):
            self.outcomes[f"skipped itself: {'needs a device profile' if 'swimlane' in error.msg else error.msg}"] += 1
        elif isinstance(error, private_names.NeedsUpstreamInsides):
            self.outcomes[f"failed: needs {error}"] += 1
        elif error:
            self.outcomes[f"failed: {error.code if isinstance(error, pypto.Error) else type(error).__name__}"] += 1
        elif call.when == "call":
            self.outcomes[
                "passed, without its assertions on upstream's insides" if item in self.values_only else "passed"
            ] += 1

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("by outcome")
        for outcome, count in sorted(self.outcomes.items()):
            terminalreporter.line(f"{count:5} {outcome}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--chip", choices=["a2a3", "a5"], default="a2a3")
    options, more = parser.parse_known_args()
    if not (options.checkout / SUITES[0]).is_dir():
        parser.error(f"{options.checkout} is no checkout of pypto: it has no {SUITES[0]}")
    os.chdir(options.checkout)
    sys.dont_write_bytecode = True
    private_names.install()
    paths = [] if any(arg.startswith("tests/") for arg in more) else SUITES
    with tempfile.TemporaryDirectory() as scratch:
        fixed = [f"--platform={options.chip}sim,{options.chip}", f"--basetemp={scratch}", "-p", "no:cacheprovider"]
        fixed.append("--continue-on-collection-errors")  # one module refuses every chip but A2/A3
        return pytest.main([*paths, *fixed, "-W", "ignore::pypto.PyptoWarning", *more], plugins=[Adapter()])


if __name__ == "__main__":
    sys.exit(main())
