"""The task graph."""

import itertools
import runpy

import pytest

import pypto.language as pl

from .programs import CORE, chain, chain_arguments, tensors


def edges_of(page, selector=""):
    return sorted(page.locator(f"#sheet .edge{selector} title").all_text_contents())


def test_only_the_edges_behind_a_join_are_declared(traced, runtime):
    @pl.jit
    def entry(x, a, b, y):
        with pl.at(level=CORE, name_hint="makes"):
            a[:] = x[:]
        with pl.at(level=CORE, name_hint="other") as other:
            b[:] = x[:]
        join = pl.system.task_dummy(deps=[other])
        with pl.at(level=CORE, name_hint="uses", deps=[join]):
            y[:] = a[:]

    page = traced(entry, *tensors(8, 8, 8, 8), runtime=runtime)
    assert edges_of(page) == ["makes → uses: inferred", "other → uses: declared by deps="]


def test_choosing_a_box_marks_its_own_edges_and_the_arrows_follow_them(traced):
    page = traced(chain, *chain_arguments())
    page.keys("4")
    page.click(".box >> text=first")
    assert edges_of(page, ".chosen") == ["first → second: inferred"]
    page.keys("ArrowDown")
    assert edges_of(page, ".chosen") == ["first → second: inferred", "second → third: inferred"]
    assert page.text("#details h2") == "second" and 'name_hint="second"' in page.marked_source()[0]


def test_names_are_whole_and_inside_their_boxes(traced):
    names = ["注意力_归一化_和_旋转位置编码", "归一化" * 15, "a_long_name_" * 9 + "end", "W" * 40]

    @pl.jit
    def entry(x, y):
        for n in pl.unroll(4):
            with pl.at(level=CORE, name_hint=names[n]):
                y[:] = x[:]

    page = traced(entry, *tensors(8, 8))
    page.keys("4")
    assert page.texts(".box .name") == names
    for box in page.locator(".box").all():
        outer = box.bounding_box()
        for inner in (box.locator(part).bounding_box() for part in (".name", "small")):
            for start, size in (("x", "width"), ("y", "height")):
                assert outer[start] <= inner[start] and inner[start] + inner[size] <= outer[start] + outer[size]


@pytest.fixture
def layer(traced, tmp_path):
    """Forty kernels, each of which reads what two earlier ones have written, near and far."""
    lines = ["import pypto.language as pl", "@pl.jit", "def layer(t0):"]
    for n in range(1, 41):
        lines.append(f"    t{n} = pl.create_tensor([8, 32], dtype=pl.FP32)")
        lines.append(f"    with pl.at(level=pl.Level.CORE_GROUP, name_hint='k{n}'):")
        lines.append(f"        t{n}[:] = pl.add(t{max(0, n - 1 - n % 3)}[:], t{n * 7 % 11 * n // 11}[:])")
    (path := tmp_path / "layer.py").write_text("\n".join(lines))
    page = traced(runpy.run_path(str(path))["layer"], *tensors(8))
    page.keys("4")
    return page


def test_no_box_covers_another_or_an_edge_and_all_can_be_brought_into_view(layer):
    layer.keys("0")
    frame = layer.locator("#graph-frame").bounding_box()
    boxes = layer.evaluate("[...document.querySelectorAll('.box')].map((box) => box.getBoundingClientRect().toJSON())")
    points = layer.evaluate(
        """[...document.querySelectorAll("#sheet path")].flatMap((path) => Array.from({ length: 60 }, (_, n) =>
             DOMPoint.fromPoint(path.getPointAtLength((path.getTotalLength() * n) / 59))
               .matrixTransform(path.getScreenCTM()).toJSON()))"""
    )
    assert len(boxes) == 40 and len(points) > 60 * 50
    for box in boxes:
        assert frame["x"] <= box["left"] and box["right"] <= frame["x"] + frame["width"]
        assert frame["y"] <= box["top"] and box["bottom"] <= frame["y"] + frame["height"]
        assert not any(
            box["left"] + 2 < p["x"] < box["right"] - 2 and box["top"] + 2 < p["y"] < box["bottom"] - 2 for p in points
        )
    for a, b in itertools.combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def test_it_zooms_and_pans_and_search_brings_a_box_into_view(layer):
    last = layer.locator(".box", has_text="k40")
    before = last.bounding_box()
    layer.mouse.move(30, 400)
    layer.mouse.wheel(0, -400)
    layer.wait_for_function("graph.scale > 1.5")
    zoomed = last.bounding_box()
    assert zoomed["width"] > 2 * before["width"]
    layer.mouse.down()
    layer.mouse.move(90, 450, steps=3)
    layer.mouse.up()
    moved = last.bounding_box()
    assert (moved["x"] - zoomed["x"], moved["y"] - zoomed["y"]) == pytest.approx((60, 50), abs=0.5) and moved["y"] > 900
    layer.keys("/", *"k40", "Enter")
    assert 0 < last.bounding_box()["y"] < 900 and layer.text(".box.chosen .name") == "k40"
