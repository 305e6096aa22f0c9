"""The tutorial, step by step as a reader follows it: save its scripts, apply its diffs, and run its commands."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

TUTORIAL = Path(__file__).parent.parent / "docs" / "tutorial.md"
FAILURES = ("[capacity]", "[race]", "[non-finite]", "[deadlock]")


def file_of(block, folder):
    """The one that a block's first line names."""
    return folder / block.splitlines()[0].removeprefix("# ")


def apply_diff(diff, folder):
    lines = diff.splitlines(keepends=True)[1:]
    old = "".join(line[1:] for line in lines if not line.startswith("+"))
    new = "".join(line[1:] for line in lines if not line.startswith("-"))
    file = file_of(diff, folder)
    text = file.read_text("utf-8")
    assert text.count(old) == 1, diff
    file.write_text(text.replace(old, new), "utf-8")


def run_command(command, shown, folder):
    """`shown` is all that it prints, but `...` stands for any text."""
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    environment["PYTHONUNBUFFERED"] = "1"  # as on a terminal, where both streams keep their order
    del environment["PYPTO_ASCEND_RUN"]
    done = subprocess.run(
        command, shell=True, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
    printed = done.stdout.replace(f"{folder}{os.sep}", "").strip()
    assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {command}\n{printed}"
    assert done.returncode == int(any(failure in shown for failure in FAILURES))


@pytest.mark.parametrize("backend", ["ascend"])  # the last step needs it
def test_the_tutorial_runs_as_written(backend, tmp_path):
    blocks = re.findall(r"(?ms)^```(python|diff|console)\n(.*?)^```", TUTORIAL.read_text("utf-8"))
    assert {kind for kind, _ in blocks} == {"python", "diff", "console"}
    for kind, block in blocks:
        if kind == "python":
            file_of(block, tmp_path).write_text(block, "utf-8")
        elif kind == "diff":
            apply_diff(block, tmp_path)
        else:
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                command, _, shown = step.partition("\n")
                run_command(command, shown, tmp_path)
