"""Where the time goes."""

import json

import numpy as np
import pytest

import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig

from .programs import CORE, chain, chain_arguments, tensors


@pytest.fixture
def page(traced):
    return traced(chain, *chain_arguments())


def test_the_bars_are_the_estimates_blocks_on_its_cores(page):
    estimate = chain.compile(*chain_arguments()).estimate(*chain_arguments())
    placed = [(task.name, block) for task in estimate.tasks for block in task.timing.blocks]
    expected = [(name, f"vector {one.core - 24}", round(one.start, 3), round(one.end, 3)) for name, one in placed]
    assert sorted((bar["label"], bar["row"], bar["start"], bar["end"]) for bar in page.bars()) == sorted(expected)
    assert page.text("#times-are").startswith(f"An estimate for a2a3: {estimate.microseconds:.1f} µs.")
    second = page.bar("second")
    assert page.colour_at(second["x"], second["y"]) != page.colour_at(second["x"], second["y"] + 200)


def test_an_independent_task_does_not_wait_for_the_chain_before_it(page):
    assert page.bar("alone")["end"] < page.bar("second")["end"] < page.bar("third")["start"]


def test_the_tasks_of_one_kernel_have_their_own_lengths(traced):
    @pl.jit
    def entry(x, y):
        for task in pl.range(3):
            with pl.at(level=CORE, name_hint="rows"):
                for row in pl.range(task // 2 * 255 + 1):
                    y[row : row + 1, :] = x[row : row + 1, :]

    short, also_short, long = (
        bar["width"] for bar in sorted(traced(entry, *tensors(256, 256)).bars(), key=lambda bar: bar["start"])
    )
    assert short == pytest.approx(also_short, rel=0.05) and long > 10 * short


def test_the_table_has_each_kernels_totals_in_the_timelines_unit(page):
    rows = {row.split("\t")[0]: row.split("\t")[1:5] for row in page.texts("#kernels tbody tr")}
    total = sum(bar["end"] - bar["start"] for bar in page.bars() if bar["label"] == "first")
    assert list(map(float, rows["first"])) == pytest.approx([1, 4, total / 4, total], abs=0.06)
    assert next(iter(rows)) == "second" and " ms" not in page.text("#views")
    page.click("#kernels th >> text=blocks")
    assert page.texts("#kernels tbody tr")[0].startswith("first")


def test_what_is_hovered_is_what_is_clicked_and_nothing_moves(page):
    before = page.bars()
    for label in ("second", "alone", "third"):
        bar = page.bar(label)
        page.mouse.move(bar["x"], bar["y"])
        hovered = page.text("#tooltip b")
        page.mouse.click(bar["x"], bar["y"])
        assert hovered.startswith(label) and page.text("#details h2") == hovered
        assert page.bars() == before


def test_a_block_opens_into_its_pipes_and_an_instruction_shows_its_line(page):
    page.mouse.click(page.bar("second")["x"], page.bar("second")["y"])
    steps = page.bars("pipeTracks")
    loads, logs, stores = ([step for step in steps if step["label"] == name] for name in ("TLOAD", "TLOG", "TSTORE"))
    assert len(loads) == len(logs) == len(stores) == 64
    assert "MTE2 (loads)" in loads[0]["row"] and "MTE3 (stores)" in stores[0]["row"]
    assert all(
        load["end"] <= log["start"] <= log["end"] <= store["start"]
        for load, log, store in zip(loads, logs, stores, strict=True)
    )
    page.mouse.click(stores[9]["x"], stores[9]["y"])
    assert page.marked_source() == ["b[row : row + 1, :] = logs"]


def test_the_wheel_zooms_about_the_pointer_a_drag_pans_and_zero_resets(page):
    whole = page.bar("second")
    x, y = round(whole["x"]), round(whole["y"])
    page.mouse.move(x, y)
    page.mouse.wheel(0, -500)
    page.wait_for_function("timeline.from > 0")
    zoomed = page.bar("second")
    assert zoomed["width"] > 2 * whole["width"] and zoomed["x"] == pytest.approx(whole["x"], abs=3)
    page.mouse.down()
    page.mouse.move(x - 100, y, steps=4)
    page.mouse.up()
    assert page.bar("second")["x"] == pytest.approx(zoomed["x"] - 100, abs=1)
    assert page.text("#details h2") == "This run"  # a drag is no click
    page.keys("0")
    assert page.bar("second") == whole


def test_a_drag_with_shift_zooms_to_its_stretch(page):
    bar = page.bar("second")
    page.keyboard.down("Shift")
    page.mouse.move(bar["x"] - bar["width"] / 2, bar["y"])
    page.mouse.down()
    page.mouse.move(bar["x"], bar["y"], steps=3)
    page.mouse.up()
    page.keyboard.up("Shift")
    shown = page.evaluate("[timeline.from, timeline.to]")
    assert shown == pytest.approx(
        [bar["start"], (bar["start"] + bar["end"]) / 2], abs=(bar["end"] - bar["start"]) / 100
    )


def test_all_of_it_works_by_keyboard(page):
    whole = page.bar("second")
    page.keys("w", "w")
    zoomed = page.bar("second")
    page.keys("d")
    assert zoomed["width"] > whole["width"] and page.bar("second")["x"] < zoomed["x"]
    page.keys("a", "s", "s")
    assert page.bar("second")["width"] == pytest.approx(whole["width"])
    path = []
    for _ in range(3):
        page.keys("]")
        path.append(page.text("#details h2"))
    assert path == ["first #0", "second #1", "third #2"]
    page.keys("f")
    assert page.bar("third")["width"] > 400
    page.keys("ArrowLeft")
    *_, before, _ = (bar for bar in page.bars() if bar["row"] == page.bar("third")["row"])
    assert page.text("#details h2").split()[0] == before["label"]
    page.keys("Escape", "/", *"ALO", "Enter")
    assert page.text("#details h2") == page.text(".box.chosen .name") == "alone"
    assert page.text("#kernels .chosen").startswith("alone") and 'name_hint="alone"' in page.marked_source()[0]
    page.keys("?")
    assert page.is_visible("#keys")


def test_the_theme_follows_the_system_and_the_key(page):
    def brightness():
        bar = page.bar("second")
        body = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        return [int(body) > 128, page.colour_at(bar["x"], bar["y"] + 200)[0] > 128]

    assert brightness() == [True, True]
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("[data-theme=dark]")
    assert brightness() == [False, False]
    page.keys("t")
    assert brightness() == [True, True]


def test_a_program_that_the_chip_refuses_has_steps_and_says_why(traced):
    page = traced(chain, *tensors(64, 64, 64, 64, 64, columns=1024))
    page.keys("2")
    notice = page.text("#times-are")
    assert notice.startswith("There is no estimate: ") and "bytes of Vec" in notice and "shows no times" in notice
    assert {bar["label"]: bar["start"] for bar in page.bars()} == {"first": 0, "second": 1, "third": 2, "alone": 0}
    assert "µs" not in page.text("body").replace(page.text("#source"), "")


def test_each_rank_has_a_page_that_leads_to_the_others(traced):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], signal: pl.InOut[pld.DistributedTensor]):
        with pl.at(level=CORE, name_hint="meets"):
            pld.tensor.barrier(signal)
            y[:] = x[:]

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        signal = pld.window(pld.alloc_window_buffer(64), [16], dtype=pl.INT32)
        for rank in pl.range(2):
            chip(x[rank], y[rank], signal, device=rank)

    args = (np.ones((2, 8, 32), np.float32) for _ in range(2))
    page = traced(host, *args, distributed_config=DistributedConfig(device_ids=[0, 1]))
    assert "no estimate: the time of a program for several chips" in page.text("#times-are")
    page.click("#details a")
    page.wait_for_selector("h1 >> text=chip on rank 1")
    assert [bar["label"] for bar in page.bars()] == ["meets"]


ONE_CORE = """\
import numpy as np
import pypto.language as pl

@pl.jit
def model(x, y):
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="slow"):
        for row in pl.range(512):
            y[row : row + 1, :] = pl.exp(x[row : row + 1, :])

model(np.ones((512, 256), np.float32), np.ones((512, 256), np.float32))
"""


def test_the_page_of_an_estimate_has_its_advice(opened, tmp_path, command):
    (script := tmp_path / "script.py").write_text(ONE_CORE)
    assert command("estimate", script, "-o", tmp_path).status == 0
    tips = json.loads((tmp_path / "estimate.json").read_text())[0]["advice"]
    page = opened(tmp_path / "model.html")
    assert "not checked" in page.text("#tabs") and "no findings" not in page.text("body")
    assert tips and page.texts("#details .card .badge") == [tip["kind"] for tip in tips]
    page.locator("#details .card").first.click()
    assert page.text("#source-name b") == "script.py:" + tips[0]["line"].rpartition(":")[2]
    assert page.text("#details h2") == "slow"


def test_of_many_tasks_only_what_the_screen_can_show_is_drawn(traced):
    @pl.jit
    def entry(x, y):
        for row in pl.range(10_000):
            first, second = x[row : row + 1, :], y[row : row + 1, :]
            with pl.at(level=CORE, name_hint="one"):
                first[:] = pl.neg(first)
            with pl.at(level=CORE, name_hint="other"):
                second[:] = pl.neg(first)

    page = traced(entry, *tensors(10_000, 10_000))
    names = page.evaluate(
        "timeline.rows.flatMap((row) => patchesOf(timeline, row).map(({ bar }) => taskOf(bar).kernel.name))"
    )
    assert 0.35 < names.count("one") / len(names) < 0.65
    *_, orchestration = page.texts("#details .part")  # no kernel is to blame for the time that submitting takes
    assert float(orchestration.split("%")[0]) > 99 and "in orchestration" in orchestration
    drawn = page.evaluate(
        """() => {
          const pen = timeline.canvas.getContext("2d");
          let count = 0;
          pen.fillRect = () => count++;
          paint(timeline);
          delete pen.fillRect;
          return count;
        }"""
    )
    assert 100 < drawn < 10_000 and page.locator("*").count() < 3000
    page.keys("/", *"#19877", "Enter", "f")
    assert page.text("#details h2") == "other #19877" and "one #19876" in page.text("#details")
    assert page.evaluate("timeline.to - timeline.from") < 10


def test_every_key_works_on_a_page_without_tasks(opened, tmp_path, command):
    (script := tmp_path / "script.py").write_text(ONE_CORE.replace("512", "1").replace("256", "65536"))
    assert command("estimate", script, "-o", tmp_path).status == 1
    page = opened(tmp_path / "model.html")
    assert "It could not be estimated" in page.text("#findings") and "bytes of Vec" in page.text("#findings")
    for tab in "4312":
        page.keys(tab, *"wsadf0[]np", "ArrowDown", "ArrowRight", "Escape")
    assert page.text("#times-are").endswith("No task has run.")
