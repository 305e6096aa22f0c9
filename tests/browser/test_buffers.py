"""What fills the buffers."""

import pytest

import pypto.language as pl

from .programs import CORE, tensors

VEC_BYTES = 184 * 1024


@pl.jit
def two_sizes(large, small):
    with pl.at(level=CORE, name_hint="full"):
        nearly_all = large[:]
        large[:] = pl.neg(nearly_all)
    with pl.at(level=CORE, name_hint="empty"):
        hardly_any = small[:]
        small[:] = pl.neg(hardly_any)


def filled_share(page):
    chart, tile = (page.locator(selector).first.bounding_box() for selector in (".map", ".map button"))
    return tile["width"] / chart["width"]


def test_charts_are_scaled_to_the_capacity_and_name_their_tiles(traced):
    page = traced(two_sizes, *tensors(1440, 3))
    page.keys("3")
    assert page.text("#buffer-maps h2") == "full is the fullest"
    assert filled_share(page) == pytest.approx(1440 * 128 / VEC_BYTES, abs=0.005)
    assert "184,320 of 188,416 B (97.8%)" in page.text("#buffer-maps") and "nearly_all" in page.text("#buffer-maps")
    page.click("#buffer-table >> text=empty")
    assert filled_share(page) < 0.005 and "384 of 188,416 B (0.2%)" in page.text("#buffer-maps")
    assert page.text("#buffer-maps .list code") == "hardly_any"
    page.click("#buffer-maps .list button")
    assert page.marked_source() == ["hardly_any = small[:]"]


def test_an_overflow_shows_how_much_is_too_much(traced):
    page = traced(two_sizes, *tensors(2000, 3))
    page.click("#details >> text=Its buffers")
    assert f"{2000 * 128 - VEC_BYTES:,} B too many" in page.text("#buffer-maps")
    assert page.text("#buffer-table .chosen .error").strip() == "135.9%"


def test_search_finds_a_tile(traced):
    page = traced(two_sizes, *tensors(16, 3))
    page.keys("/", *"hardly", "Enter")
    assert page.is_visible("#buffers") and page.text("#buffer-maps h2") == "empty"
