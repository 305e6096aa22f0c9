"""Whole kernels, their launches, and orchestration."""

import pytest

import pypto

AT = "with pl.at(level=pl.Level.CORE_GROUP):\n    "


def test_tiles_and_numbers_go_to_one_tensor(twins):
    around = "y[0:8, :] = pl.exp(x[0:8, :])\n$"
    faulty, sound = "pl.write(y, [9, 0], 1.0)", "pl.write(m, [9, 0], pl.read(n, [0, 0]))"
    twins.in_kernel("both tiles and single numbers to `y`", faulty, sound, around)


def test_upstream_makes_a_tile_of_a_loop_that_writes_one_constant(twins):
    around = "y[0:8, :] = pl.exp(x[0:8, :])\nfor i in pl.range(32):\n    pl.write(y, [9, i], $)"
    twins.in_kernel("both tiles", "pl.read(x, [0, i])", "1.0", around)


@pytest.mark.parametrize("loop", ["32):\n    pl.write(y, [i, i], 1.0)", "30):\n    pl.write(y, [9, i], 1.0)"])
def test_that_loop_must_fill_whole_blocks_of_a_row(twins, loop):
    around = "y[0:8, :] = pl.exp(x[0:8, :])\n$"
    sound = "for i in pl.range(24):\n    pl.write(y, [9, i + 8], 1.0)"
    twins.in_kernel("both tiles", f"for i in pl.range({loop}", sound, around)


def test_upstream_stages_numbers_in_a_full_of_the_whole_tensor(twins):
    marked = "\npl.write(y, [9, 0], 1.0)"
    faulty, sound = "y[0:16, :] = pl.full([16, 32], pl.FP32, 0.0)", "y[:] = pl.full([32, 32], pl.FP32, 0.0)"
    twins.in_kernel("both tiles", faulty + marked, sound + marked)


def test_a_helper_writes_the_number(twins):
    helpers = "@pl.jit.inline\ndef mark(a: pl.Tensor):\n    pl.write(a, [9, 0], 1.0)\n    return a\n"
    stored = "y[0:8, :] = pl.exp(x[0:8, :])"
    twins.in_orchestration("both tiles", f"{AT}{stored}\n    mark(y)", f"{AT}{stored}\n{AT}mark(y)", helpers=helpers)


@pytest.mark.parametrize(
    ("words", "faulty", "sound"),
    [
        ("48 vector cores", "4, sync_start=True", "48, sync_start=True"),
        ("in waves", "48", "pl.system.available_aiv_count(), sync_start=True"),
        ("48 vector cores", "pl.system.available_cluster_count(), sync_start=True", "48, sync_start=True"),
    ],
)
def test_a_hard_barrier_needs_every_core(twins, words, faulty, sound):
    twins.in_orchestration(
        words, faulty, sound, "for block in pl.spmd($):\n    pl.system.syncall(core_type='aiv_only')"
    )


def test_a_hard_barrier_in_a_kernel_of_one_block(twins):
    faulty, sound = "with pl.at(level=pl.Level.CORE_GROUP)", "for block in pl.spmd(48, sync_start=True)"
    twins.in_orchestration("hangs", faulty, sound, "$:\n    pl.system.syncall(core_type='aiv_only')")


def test_a_mixed_kernel_fills_the_cube_cores(twins):
    around = "for block in pl.spmd($, sync_start=True):\n    a = pl.exp(pl.matmul(x, x))\n    pl.system.syncall()"
    twins.in_orchestration("24 cube cores", "4", "24", around)


def test_a_vector_kernel_waits_for_cube_cores(twins):
    around = "for block in pl.spmd(48, sync_start=True):\n    pl.system.syncall($)"
    twins.in_orchestration("aiv_only", "core_type='mix'", "core_type='aiv_only'", around)


@pytest.mark.parametrize(
    ("mode", "words", "faulty", "sound"),
    [
        ("UP_DOWN", "transpose", "pl.transpose(a, 0, 1)", "pl.neg(a)"),
        ("UP_DOWN", "pl.col_sum", "pl.col_sum(a)", "pl.row_sum(a)"),
        ("LEFT_RIGHT", "pl.row_max", "pl.row_max(a)", "pl.col_max(a)"),
        ("LEFT_RIGHT", "pl.arange", "pl.arange(0, [1, 32])", "pl.neg(a)"),
        ("UP_DOWN", "pl.split_aiv", "for lane in pl.split_aiv(2, mode=pl.SplitMode.NONE):\n    pl.neg(x)", "pl.neg(x)"),
    ],
)
def test_a_split_kernel(twins, mode, words, faulty, sound):
    around = f"""
    with pl.at(level=pl.Level.CORE_GROUP, optimizations=[pl.split(pl.SplitMode.{mode})]):
        a = pl.exp(pl.matmul(x, x))
        $
    """
    twins.in_orchestration(words, faulty, sound, around)


@pytest.mark.parametrize(
    ("words", "faulty", "sound"),
    [
        ("a matmul in", "    c = pl.matmul(x, x)", "c = pl.matmul(x, x)"),
        ("its region is split on", "    c = pl.col_sum(half)", "    c = pl.row_sum(half)"),
        ("outside the pl.split_aiv", "c = pl.exp(x)", "    c = pl.exp(half)"),
        ("a transpose in a region", "    c = pl.transpose(half, 0, 1)", "    c = pl.neg(half)"),
        ("pl.aiv_shard(product)", "    c = pl.exp(a)", "    c = pl.exp(half)"),
    ],
)
def test_a_kernel_with_a_region(twins, words, faulty, sound):
    around = (
        "a = pl.matmul(x, x)\nfor lane in pl.split_aiv(2, mode=pl.SplitMode.UP_DOWN):\n    half = pl.aiv_shard(a)\n$"
    )
    twins.in_kernel(words, faulty, sound, around)


def test_a_tile_goes_from_a_region_to_the_cube(twins):
    around = "for lane in pl.split_aiv(2, mode=pl.SplitMode.NONE):\n    t = pl.exp(x)\n    sent = pl.aic_gather(t)\n$"
    twins.in_kernel("pl.aic_gather(tile)", "y[:] = pl.matmul(t, x)", "y[:] = pl.matmul(sent, x)", around)


def test_the_half_of_a_row_must_be_aligned_too(twins):
    around = "for lane in pl.split_aiv(2, mode=pl.SplitMode.LEFT_RIGHT):\n    $"
    twins.in_kernel("[32, 4]", "y[:, 0:8] = pl.exp(x[:, 0:8])", "y[:, 0:16] = pl.exp(x[:, 0:16])", around)


def test_a_return_that_upstream_goes_past(twins):
    around = f"if pl.read(n, [0, 0]) > 1:\n    $\n{AT}y[:] = pl.exp(x)"
    twins.in_orchestration("past this `return`", "return y", "pass", around)


def test_a_graph_function_needs_the_later_dialect(twins):
    text = f"@pl.jit.$\ndef layer(y: pl.InOut[pl.Tensor]):\n    {AT}    y[:] = pl.exp(y)\n    return y\n"
    text += (
        "@pl.jit\ndef entry(x: pl.Tensor, n: pl.Tensor, y: pl.InOut[pl.Tensor], m: pl.Tensor):\n    return layer(y)\n"
    )
    with pytest.warns(pypto.PyptoWarning, match="a call of a Graph function; its later dialect accepts it"):
        assert twins.findings(text.replace("$", "graph")) == []
    assert twins.findings(text.replace("$", "inline")) == []


@pytest.mark.filterwarnings("ignore:this is copied by a task")
def test_orchestration_copies_a_view(twins):
    copy = "y[0:8, :] = x[0:8, :]"
    twins.in_orchestration("copies nothing", copy, AT + copy)


def test_orchestration_assembles_a_new_tensor_twice(twins):
    around = f"part = pl.create_tensor([8, 32], dtype=pl.FP32)\n{AT}part[:] = pl.exp(x[0:8, :])\ny[0:8, :] = part\n$"
    twins.in_orchestration("two places", "y[8:16, :] = part", "pass", around)


def test_orchestration_reinterprets(twins):
    view = "bits = pl.reinterpret_view(x, pl.INT32)"
    twins.in_orchestration("in orchestration", view, AT + view)


def test_a_transposed_view_of_a_dynamic_shape(twins):
    around = "x.bind_dynamic(0, ROWS)\nturned = pl.transpose($, 0, 1)"
    twins.in_orchestration("old order", "x", "n", around, helpers="ROWS = pl.dynamic('ROWS')\n")


def test_a_task_waits_for_more_than_a_prebuilt_graph_allows(twins):
    def with_writers(count):
        return (
            f"rows = pl.create_tensor([{count}, 32], dtype=pl.FP32)\n"
            f"for i in pl.parallel({count}):\n    {AT}    rows[i : i + 1, :] = pl.exp(x[0:1, :])\n"
            f"{AT}y[0:1, :] = pl.col_sum(rows)"
        )

    twins.in_orchestration("waits for 129", with_writers(129), with_writers(128), runtime="host-build-graph")
