"""What is wrong."""

import runpy

import pytest

import pypto.language as pl

from .programs import CORE, chain, chain_arguments, line_of, tensors


@pl.jit.inline
def doubled(x, out):
    out[:] = pl.mul(
        x[:],
        2.0,
    )


@pl.jit.incore
def step(x: pl.Tensor, out: pl.Out[pl.Tensor]):
    doubled(x, out)


@pl.jit
def three_launches(x, y):
    with pl.manual_scope():
        _, one = pl.submit(step, x, y)  # one
        _, two = pl.submit(step, x, y)  # two
        _, three = pl.submit(step, x, y)  # three


def test_each_race_is_a_card_and_each_box_names_its_launch(traced):
    page = traced(three_launches, *tensors(16, 16))
    one, two, three = (line_of(f"# {name}", __file__) for name in ("one", "two", "three"))
    assert page.text("#tabs [aria-selected=true]").split("\n") == ["What is wrong", "2 errors"]
    first, second = page.texts("#findings .card")
    assert f"add deps=[one] to the launch at {two}" in first and f"add deps=[two] to the launch at {three}" in second
    assert page.texts(".box small") == [one, two, three]
    assert page.locator("#sheet .edge.race").count() == 2


def test_a_click_on_a_finding_moves_the_graph_the_source_and_the_timeline(traced):
    page = traced(three_launches, *tensors(16, 16))
    two, three = (line_of(f"# {name}", __file__) for name in ("two", "three"))
    page.locator("#findings .card").nth(1).click(position={"x": 400, "y": 12})
    assert page.texts(".box.chosen small") == [two, three]
    page.locator("#findings .card").nth(1).get_by_role("button", name=three).click()
    assert page.marked_source() == ["_, three = pl.submit(step, x, y)  # " + "three"]
    assert page.evaluate("blocks.map(timeline.owner.state)") == ["faulty", "chosen", "chosen"]
    page.keys("p")
    assert page.texts(".box.chosen small")[1] == two


def test_a_statement_in_a_helper_is_shown_whole(traced):
    page = traced(three_launches, *tensors(16, 16))
    whole = ["out[:] = pl.mul(", "x[:],", "2.0,", ")"]
    assert page.marked_source() == whole
    assert [line.strip() for line in page.text("#findings pre").splitlines()] == whole
    frame, line = (page.locator(selector).first.bounding_box() for selector in ("#source", "#source .current"))
    assert frame["y"] <= line["y"] < frame["y"] + frame["height"]


def test_a_silenced_finding_is_listed_as_such(traced):
    page = traced(three_launches, *tensors(16, 16), check_ignore=["race"])
    assert page.texts("#tabs button")[0].endswith("no findings, 2 silenced")
    page.keys("1")
    assert page.texts("#findings .badge") == ["silenced: race"] * 2 and page.locator(".box.faulty").count() == 0


def test_a_clean_run_opens_on_its_time(traced):
    page = traced(chain, *chain_arguments())
    assert page.text("#tabs [aria-selected=true]").startswith("Where the time goes")
    page.keys("1")
    assert page.text("#findings").startswith("No findings.")


def test_a_full_heap_is_shown_with_the_tasks_before_it(traced):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE, name_hint="before"):
            y[:] = x[:]
        huge = pl.create_tensor([1024, 32], dtype=pl.FP32)
        with pl.at(level=CORE, name_hint="after"):
            huge[0:16, :] = x[:]

    page = traced(entry, *tensors(16, 16), ring_heap=4096)
    assert "The run stopped here" in page.text("#findings .card") and "`" not in page.text("#findings .card")
    assert page.marked_source()[0].startswith("huge = ") and page.texts(".box .name") == ["before"]
    page.keys("2")
    assert page.text("#times-are").startswith("There is no estimate: ") and "heap" in page.text("#times-are")


def test_the_findings_of_a_plugins_check_are_there_too(traced):
    page = traced(chain, *chain_arguments(), portable=True)
    assert set(page.texts("#findings .badge")) == {"error: portability"}


SCRIPT = """\
import numpy as np
import pypto.language as pl

@pl.jit
def model(x, y):
    for n in pl.spmd(2):
        y[{}, :] = x[0:1, :]

model(np.ones((2, 32), np.float32), np.ones((2, 32), np.float32))
"""


def test_a_reload_shows_the_mended_run(opened, tmp_path, command):

    def check(name, rows):
        (script := tmp_path / name).write_text(SCRIPT.format(rows))
        return command("check", "--trace", tmp_path, script).status

    assert check("racing.py", "0:1") == 1
    page = opened(tmp_path / "model.html")
    assert page.texts("#findings .badge") == ["error: race"]
    assert check("mended.py", "n : n + 1") == 0
    page.reload()
    assert page.texts("#findings .badge") == [] and "no findings" in page.text("#tabs")


HOSTILE = "</script><img src=x onerror=alert(1)><!-- <script> ${alert(2)} /* run data */ \\u2028 &amp; $& \\1"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_users_text_stays_text(traced, tmp_path, newline):
    source = f"""\
import pypto.language as pl
@pl.jit
def model(x, y):
    for n in pl.spmd(2, name_hint="__proto__"):
        y[:] = x[:]  # {HOSTILE}
"""
    path = tmp_path / "<b onclick=alert(3)> é'.py"
    path.write_text("\ufeff" + source, "utf-8", newline=newline)
    page = traced(runpy.run_path(str(path))["model"], *tensors(16, 16))
    assert page.marked_source() == [f"y[:] = x[:]  # {HOSTILE}"] and HOSTILE in page.text("#findings pre")
    assert page.text("#source-name b") == f"{path.name}:5"
    page.keys("2", "3", "4", "/", "<", "Enter")
    assert page.locator("img, [onclick]").count() == 0
