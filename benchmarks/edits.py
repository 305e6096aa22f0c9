"""What an edit costs, beside another installation: a new small kernel, an edit of a large program, and a corpus.

Each figure is in seconds on the clock, and in seconds of CPU with the C compiler's included.
"""

import argparse
import csv
import json
import os
import platform
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLOCKS = ("wall", "cpu")


class ScriptFailed(SystemExit):
    """With its command, and the end of what it printed."""


class Installation:
    """A Python that has the SDK, with a cache that starts empty."""

    def __init__(self, python, scratch, backend="cpu"):
        self._python, self._folder = python, Path(tempfile.mkdtemp(dir=scratch))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYPTO_")}
        inherited.pop("PYTHONDONTWRITEBYTECODE", None)
        self._environment = inherited | {
            "PYPTO_BACKEND": backend,
            "PYPTO_CACHE_DIR": str(self._folder / "cache"),
            "PYPTO_PROG_BUILD_DIR": str(self._folder / "artifacts"),
        }

    def process(self, *arguments, root=None):
        """The time of a whole process, by clock."""
        environment = self._environment | ({"PYTHONPATH": str(root)} if root else {})
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        command = [self._python, *map(str, arguments)]
        done = subprocess.run(command, cwd=root or self._folder, env=environment, capture_output=True, text=True)
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode:
            raise ScriptFailed(f"{shlex.join(command)} has failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        shutil.rmtree(self._folder / "artifacts", ignore_errors=True)
        return {"wall": wall, "cpu": after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime}

    def stages(self, *arguments, root):
        """The time of each stage of a script, by clock."""
        self.process(HERE / "stopwatch.py", self._folder / "stages.json", *arguments, root=root)
        return json.loads((self._folder / "stages.json").read_text())


def best_of(times):
    return {clock: min(each[clock] for each in times) for clock in CLOCKS}


def show(label, ours, theirs, whose="the other's"):
    ratios = (
        f"{clock} {ours[clock]:.3f} s, {ours[clock] / theirs[clock]:.2f} of {theirs[clock]:.3f}" for clock in CLOCKS
    )
    print(f"{label}, against {whose}: {'; '.join(ratios)}")


def new_kernel(options, scratch):
    """The quickstart, with another constant each time. The runtime is in the cache."""
    text, script = (HERE.parent / "examples" / "quickstart.py").read_text(), scratch / "kernel.py"
    sides = {Installation(python, scratch): [] for python in (sys.executable, options.against)}
    for number in range(1 + options.repeats):
        script.write_text(replaced(text, "x[row : row + BAND, :]", f"x[row : row + BAND, :] + {number + 1}e-12"))
        for side, times in sides.items():
            times.append(side.process(script))
    show("a new small kernel", *(best_of(times[1:]) for times in sides.values()))
    ours, theirs = sides
    for label, arguments in [("the same again", [script]), ("importing NumPy and no more", ["-c", "import numpy"])]:
        pairs = [(ours.process(*arguments), theirs.process(*arguments)) for _ in range(options.repeats)]
        show(label, *map(best_of, zip(*pairs, strict=True)))


def replaced(text, old, new):
    if old not in text:
        raise SystemExit(f"the script does not hold {old!r}")
    return text.replace(old, new, 1)


def edit(options, scratch):
    """The compiling alone: from an empty cache, after a comment, after a change, and with no edit."""
    folder = shutil.copytree(options.script.parent, scratch / "edited")
    script, text, (old, new) = folder / options.script.name, options.script.read_text(), options.change
    start = text.rfind("\n", 0, text.find(old)) + 1
    commented = f"{text[:start]}# a comment\n{text[start:]}"
    changed = replaced(commented, old, new)
    versions = {"cold": text, "after a comment": commented, "after a change": changed, "with no edit": changed}
    times = {(python, label): [] for python in (sys.executable, options.against) for label in versions}
    for _ in range(options.repeats):
        for python in (sys.executable, options.against):
            side = Installation(python, scratch)
            for label, version in versions.items():
                script.write_text(version)
                stages = side.stages(script, *options.arguments, root=options.root.resolve())
                times[python, label].append({clock: stages[clock]["compiling"] for clock in CLOCKS})
    for label in versions:
        ours, theirs = (best_of(times[python, label]) for python in (sys.executable, options.against))
        show(label, ours, best_of(times[options.against, "cold"]), "the other's cold start")
        print(f"    the other: {'; '.join(f'{clock} {theirs[clock]:.3f} s' for clock in CLOCKS)}")


def corpus(options, scratch):
    """Scripts in turn, from one empty cache: ours on `cpu`, and the other's on `sim`."""
    with options.list.open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["tier"] in options.tier]
    rows = [row for row in rows if re.search(options.match, row["command"])][:: options.every]
    sides = {Installation(sys.executable, scratch): [], Installation(options.against, scratch, "sim"): []}
    for row in rows:
        root = options.checkouts.resolve() / row["repo"]
        try:
            both = [side.stages(*shlex.split(row["command"]), root=root) for side in sides]
        except ScriptFailed as failure:  # some scripts draw inputs at random, and miss their own tolerance now and then
            print(f"left out on both sides: {failure}", flush=True)
            continue
        for times, stages in zip(sides.values(), both, strict=True):
            times.append(stages)
        ours, theirs = (sum(times[-1]["wall"].values()) - times[-1]["wall"]["script"] for times in sides.values())
        print(f"{ours:6.2f} s {theirs:6.2f} s  {row['command']}", flush=True)

    def totals(*stages):
        return [
            {clock: sum(each[clock][stage] for each in times for stage in stages) for clock in CLOCKS}
            for times in sides.values()
        ]

    for stage in ("script", "importing", "compiling", "running"):
        show(f"    {stage}", *totals(stage))
    our_times, _ = sides.values()
    counted = f"{len(our_times)} of {len(rows)} scripts"
    show(f"{counted}, less their own work", *totals("importing", "compiling", "running"))


def cpu_name():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", required=True, metavar="PYTHON", help="the Python of the other installation")
    commands = parser.add_subparsers(required=True)

    def command(measure):
        own = commands.add_parser(measure.__name__.replace("_", "-"), help=measure.__doc__)
        own.set_defaults(measure=measure)
        return own.add_argument

    command(new_kernel)("--repeats", type=int, default=15)
    add = command(edit)
    add("--root", type=Path, default=Path(), help="where the script runs, and imports from")
    add("--change", nargs=2, required=True, metavar=("OLD", "NEW"), help="text of one kernel, and what replaces it")
    add("--repeats", type=int, default=3)
    add("script", type=Path, help="its folder is copied, and the copy is edited")
    add("arguments", nargs=argparse.REMAINDER)
    add = command(corpus)
    add("checkouts", type=Path, help="the folder that holds the repositories")
    add("list", type=Path, help="tab-separated, with the columns tier, repo and command")
    add("--tier", nargs="+", default=["1", "2", "3"])
    add("--match", default="", help="a regular expression for the commands")
    add("--every", type=int, default=1, metavar="N", help="only every Nth script")
    options = parser.parse_args()
    print(f"{cpu_name()}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as scratch:
        options.measure(options, Path(scratch))


if __name__ == "__main__":
    main()
