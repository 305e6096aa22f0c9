"""The estimate, and a plain roofline, against times that were measured on real chips. It needs PyTorch.

chip_times.tsv holds times that the authors of hw-native-sys/pypto-lib measured, and gave in its commit messages. A row
names the commit that was timed, a script, and the whole program or the mean block of one kernel. A pair is a before and
an after. `use` says whether any rate was fitted on the row.
"""

import argparse
import collections
import csv
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = Path(__file__).with_name("chip_times.tsv")
MODELS = {"estimate": "microseconds", "roofline": "roofline"}
CLEAR_CHANGE = 1.1


def result_file(results, commit, command):
    return results / re.sub(r"\W+", "_", f"{commit} {command}") / "estimate.json"


def first_run(checkout, results, row):
    """What `pypto estimate` says of the first run of a row's script."""
    file = result_file(results, row["commit"], row["command"])
    if not file.exists():
        script, *arguments = shlex.split(row["command"])
        with tempfile.TemporaryDirectory() as tree:
            files = subprocess.run(["git", "-C", checkout, "archive", row["commit"]], capture_output=True, check=True)
            subprocess.run(["tar", "-x", "-C", tree], input=files.stdout, check=True)
            command = [sys.executable, "-m", "pypto", "estimate", script, "-o", file.parent, "--", *arguments]
            subprocess.run(command, cwd=tree, env=os.environ | {"PYTHONPATH": tree}, stdout=subprocess.DEVNULL)
    return json.loads(file.read_text())[0]


def times_of(row, run):
    part = run if row["what"] == "program" else run["kernels"][row["what"].removeprefix("kernel:")]
    return {"measured": float(row["microseconds"]), **{model: part[field] for model, field in MODELS.items()}}


def pairs_of(rows):
    pairs = collections.defaultdict(list)
    for row in rows:
        pairs[row["pair"]].append(row)
    return {name: pair for name, pair in pairs.items() if name}


def score(rows, model):
    ratios = [row[model] / row["measured"] for row in rows]
    near, far = (sum(1 / bound <= ratio <= bound for ratio in ratios) for bound in (1.5, 2.5))
    changes = [[after[key] / before[key] for key in ("measured", model)] for before, after in pairs_of(rows).values()]
    agreed = [(real - 1) * (ours - 1) > 0 for real, ours in changes if max(real, 1 / real) > CLEAR_CHANGE]
    return (
        f"of {len(rows)}, {near} within 1.5 times and {far} within 2.5; a mean ratio of "
        f"{statistics.geometric_mean(ratios):.2f}; the direction of {sum(agreed)} of {len(agreed)} pairs"
    )


def print_advice(rows):
    for name, (before, after) in pairs_of(rows).items():
        if before["measured"] > CLEAR_CHANGE * after["measured"]:
            tips = (f"{tip['kind']} in {tip['kernel']} ({tip['microseconds']:.0f} us)" for tip in before["advice"])
            print(f"\nadvice before {after['commit']}, {name}: {', '.join(tips)}")


def plot(rows, file):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
    figure, axes = plt.subplots(figsize=(5.5, 4.5), layout="constrained")
    ends = (1, 6000)
    axes.fill_between(ends, [t / 1.5 for t in ends], [t * 1.5 for t in ends], color="#e6e6e6", label="within 1.5 times")
    points = [(row["measured"], row["roofline"]) for row in rows]
    axes.scatter(*zip(*points, strict=True), s=14, c="#999", marker="x", label="roofline")
    for use, colour, label in (
        ("fitted", "#9dc3e6", "fitted"),
        ("held out", "#1f6fb2", "held out"),
        ("a5", "#d9822b", "A5"),
    ):
        points = [(row["measured"], row["estimate"]) for row in rows if row["use"] == use]
        axes.scatter(*zip(*points, strict=True), s=20, c=colour, label=f"estimate, {label}")
    axes.set(xscale="log", yscale="log", xlim=ends, xlabel="measured on a chip, µs", ylabel="estimated, µs")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", help="your clone of pypto-lib, with its history")
    parser.add_argument(
        "results", type=Path, help="a directory for the estimates; those that it has are not made again"
    )
    parser.add_argument("--plot", help="an SVG file to write; it needs matplotlib")
    options = parser.parse_args()
    rows = []
    with TABLE.open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            run = first_run(options.checkout, options.results.absolute(), row)
            times = times_of(row, run)
            rows.append(row | times | {"advice": run["advice"]})
            print(*(f"{time:8.1f}" for time in times.values()), row["commit"], row["what"], row["command"], flush=True)
    for use in ("all", "fitted", "held out", "a5"):
        for model in MODELS:
            print(f"{use}, {model}: {score([row for row in rows if use in ('all', row['use'])], model)}")
    print_advice(rows)
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
