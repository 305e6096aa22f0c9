"""Each `fix:` of a race on one chip is applied as it is worded. The mended program must compile, and have no race."""

import itertools
import re
import runpy
import textwrap

import numpy as np
import pytest

import pypto
from pypto.runtime import RunConfig

HEAD = """\
import pypto.language as pl
CORE = pl.Level.CORE_GROUP

@pl.jit.incore
def copy(a: pl.Tensor, b: pl.Out[pl.Tensor]):
    b[:] = a[:]

@pl.jit.incore
def copied(a: pl.Tensor, b: pl.Out[pl.Tensor]):
    b[:] = a[:]
    return b

@pl.jit.graph
def recorded(a, b):
    copy(a, b)

@pl.jit.inline
def helper(a, b):
    copy(a, b)

@pl.jit.inline
def waiting_helper(a, b, tids):
    *_, tid = pl.submit(copy, a, b, deps=[tids])
    tids[0] = tid

@pl.jit
def entry(x, mid, y):
"""


@pytest.fixture
def fixes_of(tmp_path):
    """The fixes of the findings in a source. Each source has a file of its own, named `model.py`."""
    numbers = itertools.count()

    def check(source, runtime="tensormap"):
        (path := tmp_path / str(next(numbers)) / "model.py").parent.mkdir()
        path.write_text(source)
        tensors = [np.ones((16, 32), np.float32) for _ in range(3)]
        try:
            runpy.run_path(str(path))["entry"](*tensors, config=RunConfig(check=True, runtime=runtime))
        except pypto.CheckError as error:
            assert {finding.kind for finding in error.findings} == {"race"}
            return [finding.fix.replace(f"{path.parent}/", "") for finding in error.findings]
        return []

    return check


def program(*parts, manual=False):
    body = "\n".join(textwrap.dedent(part).strip("\n") for part in parts) + "\n"
    return HEAD + textwrap.indent(
        "with pl.manual_scope():\n" + textwrap.indent(body, "    ") if manual else body, "    "
    )


def _as_submit(line, code):
    arguments = re.search(r"\((.*)\)", line)[1]
    return re.match(" *", line)[0] + code.replace("...", arguments)


def _as_block(line, head, first):
    indent, arguments = re.match(" *", line)[0], re.search(r"\((.*)\)", line)[1]
    return f"{indent}{head.replace('...', arguments)}\n{indent}    {first}"


PLACE = r"model\.py:(\d+)"
EDITS = {
    rf"name the task at {PLACE} with `(as \w+)`": lambda line, words: f"{line.removesuffix(':')} {words}:",
    rf"write the call at {PLACE} as `(.*?)`": _as_submit,
    rf"write the loop at {PLACE} as `(.*?)` and `(.*?)`": _as_block,
    rf"put `(.*?)` before the launch at {PLACE}": lambda line, words: re.sub(r"(?=pl\.)", f"{words} ", line),
    rf"rename the TaskId of the launch at {PLACE} to `(\w+)`": lambda line, name: re.sub(r"\b(_|own)\b", name, line),
    rf"add (deps=\[\w+\]) to the launch at {PLACE}": lambda line, deps: re.sub(r"\)([^)]*)$", rf", {deps})\1", line),
    rf"add `(\w+)` to the deps= of the launch at {PLACE}": lambda line, name: line.replace("deps=[", f"deps=[{name}, "),
}


def applied(fix, source):
    """Do what the text says, and nothing that it does not say."""
    lines, left = source.split("\n"), fix
    for pattern, edit in EDITS.items():
        for step in re.finditer(pattern, fix):
            (number,) = (int(word) - 1 for word in step.groups() if word.isdecimal())
            lines[number] = edit(lines[number], *(word for word in step.groups() if not word.isdecimal()))
            left = left.replace(step[0], "")
    assert left in ("", ", and "), f"no edit does this: {left}"
    return "\n".join(lines)


LAUNCHES = {
    "block": "with pl.at(level=CORE):\n    TO[:] = FROM[:]",
    "named block": "with pl.at(level=CORE) as own:\n    TO[:] = FROM[:]",
    "nameless TaskId": "with pl.at(level=CORE) as _:\n    TO[:] = FROM[:]",
    "other deps": "none = pl.system.task_dummy(deps=[])\nwith pl.at(level=CORE, deps=[none]):\n    TO[:] = FROM[:]",
    "loop of blocks": "for n in pl.spmd(2):\n    TO[n * 8 : n * 8 + 8, :] = FROM[n * 8 : n * 8 + 8, :]",
    "call of blocks": "with pl.spmd(1):\n    copy(FROM, TO)",
    "call": "copy(FROM, TO)",
    "call with a result": "TO = copied(FROM, TO)",
    "submit": "TO, own = pl.submit(copied, FROM, TO)",
    "submit without targets": "pl.submit(copy, FROM, TO)",
}


def launch(form, source, target):
    return LAUNCHES[form].replace("FROM", source).replace("TO", target)


@pytest.mark.parametrize("second", LAUNCHES)
@pytest.mark.parametrize("first", LAUNCHES)
def test_a_missing_edge_between_any_two_forms_of_launch(fixes_of, first, second):
    source = program(launch(first, "x", "mid"), launch(second, "mid", "y"), manual=True)
    (fix,) = fixes_of(source)
    assert fixes_of(applied(fix, source)) == []


def test_a_name_that_another_task_takes_over(fixes_of):
    between = "with pl.at(level=CORE) as own:\n    y[0:1, :] = x[0:1, :]"
    last = "with pl.at(level=CORE):\n    y[1:2, :] = mid[1:2, :]"
    source = program(launch("named block", "x", "mid"), between, last, manual=True)
    (fix,) = fixes_of(source)
    assert fixes_of(applied(fix, source)) == []


def test_each_launch_that_lacks_its_edge_is_a_finding(fixes_of):
    source = program(*(f"_, t{n} = pl.submit(copy, x, mid)" for n in range(3)), manual=True)
    first, second = fixes_of(source)
    assert fixes_of(applied(first, source)) == [second]
    assert fixes_of(applied(second, applied(first, source))) == []


def test_a_write_after_a_read(fixes_of):
    source = program("copy(mid, y)", "copy(x, mid)")
    (fix,) = fixes_of(source)
    steps, _, why = fix.rpartition(" (")
    assert "earlier reads" in why and fixes_of(applied(steps, source)) == []


ROWS = "for n in pl.range(2):\n    with pl.at(level=CORE){}:\n        mid[n : n + 1, :] = x[n : n + 1, :]"
ROWS_KEPT = f"tids = pl.array.create(2, pl.TASK_ID)\n{ROWS.format(' as tid')}\n    tids[n] = tid"
READ_FIRST_ROW = "\n    with pl.at(level=CORE{}):\n        y[n : n + 1, :] = mid[0:1, :]"
ONE_ROW = "for n in pl.{}(2):\n    with pl.at(level=CORE{}:\n        y[{}, :] = x[0:1, :]"
CHAINED = "last = None\n" + ONE_ROW + "\n    last = tid"
BLOCKS = "for n in pl.spmd(2):\n"
LANES = "with pl.at(level=CORE):\n  for n in pl.split_aiv(2, mode=pl.SplitMode.NONE):\n"
OWN_ROW = "    mid[n : n + 1, :] = x[0:1, :]\n"
STORE = "    pl.store(pl.load(x, [0, 0], [1, 32]), [{}, 0], y{})"
SWAP = OWN_ROW + "{}    y[n : n + 1, :] = mid[{}, :]"
READ_BY_TASK = "with pl.at(level=CORE):\n    pl.write(y, [0, 0], {})\n"


def within_a_task(head, who):
    own, adds = f"give each {who} its own elements", "for a sum, store with atomic=pl.AtomicType.Add"
    stores = {own: STORE.format("n", ""), adds: STORE.format(0, ", atomic=pl.AtomicType.Add")}
    swaps = {
        own: SWAP.format("", "n : n + 1"),
        "put pl.system.syncall() between": SWAP.format("    pl.system.syncall()\n", "1 - n : 2 - n"),
    }
    return {
        f"{who}s store alike": (program(head + STORE.format(0, "")), {k: program(head + v) for k, v in stores.items()}),
        f"{who}s swap rows": (
            program(head + SWAP.format("", "1 - n : 2 - n")),
            {way: program(head + body) for way, body in swaps.items()},
        ),
    }


GROUP = """\
import pypto.language as pl
from pypto import ir
Rows = pl.Tensor[[16, 32], pl.FP32]

@pl.program
class Pair:
    @pl.function(type=pl.FunctionType.AIC)
    def cube(self, x: Rows, mid: pl.InOut[Rows]):
        pl.system.syncall()  # kernels that never meet run one after the other
        pl.store(pl.matmul(pl.load(x, [0, 0], [16, 16]), pl.load(x, [0, 0], [16, 16])), [0, 0], mid)
        {between}

    @pl.function(type=pl.FunctionType.AIV)
    def vector(self, mid: Rows, y: pl.InOut[Rows]):
        pl.system.syncall()
        {between}
        y[:, 0:16] = mid[:, {columns}]

    @pl.function(type=pl.FunctionType.Group)
    def both(self, x: Rows, mid: pl.InOut[Rows], y: pl.InOut[Rows]):
        self.cube(x, mid)
        self.vector(mid, y)

    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, x: Rows, mid: pl.InOut[Rows], y: pl.InOut[Rows]):
        self.both(x, mid, y)

def entry(*tensors, config):
    ir.compile(Pair, backend="sim")(*tensors, config=config)
"""

# A racing program; and for each way that its fix offers, some words of it and the program that they lead to.
CASES = {
    "many tasks of a loop": (
        program(ROWS.format(""), "copy(mid, y)", manual=True),
        {
            "`as tid`, keep each `tid` in an array `tids = pl.array.create(n, pl.TASK_ID)`": program(
                ROWS_KEPT, "pl.submit(copy, mid, y, deps=[tids])", manual=True
            )
        },
    ),
    "this turn of a loop and an earlier one": (
        program(ROWS.format("") + READ_FIRST_ROW.format(""), manual=True),
        {"keep each `tid` in an array": program(ROWS_KEPT + READ_FIRST_ROW.format(", deps=[tids]"), manual=True)},
    ),
    "a helper": (
        program("copy(x, mid)", "helper(mid, y)", manual=True),
        {
            "`tids = pl.array.create(n, pl.TASK_ID)`, which you pass to the helper": program(
                "tids = pl.array.create(1, pl.TASK_ID)\n*_, tid = pl.submit(copy, x, mid)\ntids[0] = tid",
                "waiting_helper(mid, y, tids)",
                manual=True,
            )
        },
    ),
    "one helper twice": (
        program("helper(x, mid)", "helper(mid, y)", manual=True),
        {
            "`tids = pl.array.create(n, pl.TASK_ID)`, which you pass to the helper": program(
                "tids = pl.array.create(1, pl.TASK_ID)",
                "waiting_helper(x, mid, tids)\nwaiting_helper(mid, y, tids)",
                manual=True,
            )
        },
    ),
    "a parallel loop": (
        program(ONE_ROW.format("parallel", ")", "0:1")),
        {
            "give each its own elements": program(ONE_ROW.format("parallel", ")", "n : n + 1")),
            "outside a manual scope, use pl.range for pl.parallel": program(ONE_ROW.format("range", ")", "0:1")),
            "`last = None` before the loop and `last = tid` after the launch, and give it deps=[last]": program(
                CHAINED.format("parallel", ", deps=[last]) as tid", "0:1")
            ),
        },
    ),
    "a Graph call in a manual scope": (
        program("copy(x, mid)", "recorded(mid, y)", manual=True),
        {"launch both outside pl.manual_scope": program("copy(x, mid)", "recorded(mid, y)")},
    ),
    "a write after a Graph call's read": (
        program("recorded(mid, y)", "copy(x, mid)"),
        {"write to another tensor": program("recorded(mid, y)", "copy(x, pl.create_tensor([16, 32], dtype=pl.FP32))")},
    ),
    **within_a_task(BLOCKS, "block"),
    **within_a_task(LANES, "lane"),
    "the members of a Group": (
        GROUP.format(between="pass", columns="0:16"),
        {
            "give each member its own elements": GROUP.format(between="pass", columns="16:32"),
            "put pl.system.syncall() between": GROUP.format(between="pl.system.syncall()", columns="0:16"),
        },
    ),
    "orchestration reads": (
        program("with pl.manual_scope():\n    copy(x, mid)", "pl.write(y, [0, 0], pl.read(mid, [0, 0]))"),
        {
            "launch that task outside pl.manual_scope": program(
                "copy(x, mid)", "pl.write(y, [0, 0], pl.read(mid, [0, 0]))"
            )
        },
    ),
    "orchestration writes": (
        program(READ_BY_TASK.format("pl.read(x, [0, 0])"), "pl.write(x, [0, 0], 2.0)"),
        {
            "pass the number to the task as a scalar": program(
                "number = pl.read(x, [0, 0])", READ_BY_TASK.format("number"), "pl.write(x, [0, 0], 2.0)"
            ),
            "write it to an element that no earlier task reads": program(
                READ_BY_TASK.format("pl.read(x, [0, 0])"), "pl.write(x, [1, 0], 2.0)"
            ),
        },
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_way_that_a_fix_offers(fixes_of, case, runtime):
    if "orchestration" in case and runtime != "tensormap":
        pytest.skip("this runtime refuses the access itself")
    source, ways = CASES[case]
    (fix,) = fixes_of(source, runtime)
    offered = re.split("; or |, or write", fix)
    assert len(offered) == len(ways)
    for words, mended in ways.items():
        assert words in fix
        assert fixes_of(mended, runtime) == []
