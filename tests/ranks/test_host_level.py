"""What a host function may do: views, dispatches, their order, sub-workers, and the mistakes that it is told of."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto import ir
from pypto.ir.distributed_compiled_program import DistributedCompiledProgram, DistributedConfig

CORE = pl.Level.CORE_GROUP
Rows = pl.Tensor[[4, 16], pl.FP32]


@pl.jit
def double(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        pl.store(pl.load(x, [0] * x.ndim, x.shape) * 2.0, [0] * x.ndim, y)
    return y


def test_the_host_may_have_six_axes(config_of, rand):
    @pl.jit.host
    def host(x: pl.Tensor[[2, 1, 1, 3, 2, 8], pl.FP32], y: pl.Out[pl.Tensor]):
        for r in pl.range(pld.world_size()):
            double(x[r], y[1 - r], device=r)

    x = rand(2, 1, 1, 3, 2, 8)
    y = np.zeros_like(x)
    host(x, y, config=config_of(2))
    assert_array_equal(y, 2 * x[::-1])


def test_a_chip_may_not(on_sim, rand, rejected):
    @pl.jit
    def chip(x: pl.Tensor):  # <- here
        pass

    @pl.jit.host
    def host(x: pl.Tensor):
        chip(x, device=0)

    with rejected("6 axes", "only the host"):
        host(rand(2, 1, 1, 3, 2, 8), config=on_sim(1))


def test_ranks_may_share_out_columns(config_of, rand):
    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for r in pl.range(pld.world_size()):
            double(x[:, 8 * r : 8 * r + 8], y[:, 8 * r : 8 * r + 8], device=r)

    x, y = rand(4, 24), np.zeros((4, 24), np.float32)
    host(x, y, config=config_of(3))
    assert_array_equal(y, 2 * x)


def test_dispatches_follow_the_tensors_between_them(config_of, rand):
    """The last one overwrites what the first has read, which gives no edge on the chip."""

    @pl.jit
    def tripled(x: Rows) -> Rows:
        made = pl.create_tensor([4, 16], pl.FP32)
        with pl.at(level=CORE):
            made[:, :] = x[:, :] * 3.0
        return made

    @pl.jit.inline
    def two_hops(x, y):
        between = pl.create_tensor([4, 16], pl.FP32)
        double(double(x, between, device=2), y, device=1)

    @pl.jit.host
    def host(x: pl.InOut[Rows], y: pl.Out[Rows], z: pl.InOut[pl.Tensor[[2, 4, 16], pl.FP32]]):
        two_hops(x, y)
        pl.assemble(z, tripled(y), [1, 0, 0])
        double(z[0], x, device=0)

    x, y, z = rand(4, 16), np.zeros((4, 16), np.float32), rand(2, 4, 16)
    before = x.copy()
    host(x, y, z, config=config_of(3))
    assert_array_equal(z[1], before * 4 * 3)
    assert_array_equal(x, 2 * z[0])


def test_dispatches_without_a_device_take_turns_and_are_reported(on_sim, rand):
    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor], count: pl.Scalar[pl.INT32]):
        n = 0
        while n < count:
            double(x[n], y[n])
            n += 1

    x, y = rand(5, 4, 16), np.zeros((5, 4, 16), np.float32)
    report = host.compile(x, y, 0, config=on_sim(3)).run(x, y, 4)
    assert [(name, rank, len(own.tasks)) for name, rank, own in report.dispatches] == [
        ("double", rank, 1) for rank in (0, 1, 2, 0)
    ]
    assert len(report.tasks) == 4
    assert_array_equal(y, 2 * x * (np.arange(5) < 4)[:, None, None])


def test_each_caller_keeps_its_own_ranks(on_sim):
    @pl.jit
    def mark(y: pl.Out[pl.Tensor], count: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            y[0] = count

    @pl.jit.host
    def host(y: pl.Out[pl.Tensor[[1], pl.INT32]]):
        mark(y, pld.world_size(), device=0)

    two, five = host.compile(config=on_sim(2)), host.compile(config=on_sim(5))
    plain = pypto.runtime.RunConfig(backend="sim")
    assert [int(call[0]) for call in (two(), five(config=plain), two(config=on_sim(3)), host(config=plain))] == [
        2,
        5,
        3,
        1,
    ]


def test_a_sample_that_contradicts_its_annotation_is_a_warning_and_such_a_call_an_error(on_sim, rand):
    @pl.jit.host
    def host(x: Rows, y: pl.Out[Rows]):
        double(x, y, device=0)

    x = rand(4, 16)
    with pytest.warns(pypto.PyptoWarning, match="compiled as annotated"):
        compiled = host.compile(x[:2], x, config=on_sim(1))
    assert_array_equal(compiled(x), 2 * x)
    for call in (compiled, host):
        with pytest.raises(pypto.Error, match=r"got the shape \[2, 16\]"):
            call(x[:2], x, config=on_sim(1))


@pl.program
class WithPython:
    @pl.function(level=pl.Level.HOST, role=pl.Role.SubWorker)
    def negate(x: Rows, y: pl.Out[Rows]) -> Rows:
        y[...] = np.negative(x)

    @pl.function(level=pl.Level.HOST, role=pl.Role.SubWorker)
    def observe(y: Rows, tag: pl.Scalar[pl.INT32]): ...

    @pl.function(level=pl.Level.HOST, role=pl.Role.Orchestrator)
    def main(self, x: Rows, y: pl.Out[Rows]):
        between = self.negate(x, pl.create_tensor([4, 16], pl.FP32))
        with pl.at(level=pl.Level.CHIP, role=pl.Role.Orchestrator):
            with pl.at(level=CORE):
                y[:, :] = between[:, :] + 1.0
        self.observe(y, 7)


def test_sub_workers_are_python_between_dispatches(backend, rand):
    compiled, seen = ir.compile(WithPython, backend=backend), []
    x, y = rand(4, 16), np.zeros((4, 16), np.float32)
    with compiled.prepare(callbacks={"observe": lambda args: seen.append((args[0].copy(), args[1]))}) as worker:
        worker(x, y)
    assert_array_equal(y, 1 - x)
    assert_array_equal(seen[0][0], 1 - x)
    assert [tag for _, tag in seen] == [7]


def test_a_sub_worker_without_a_body_must_be_bound():
    compiled = ir.compile(WithPython, backend="sim")
    assert [f.name for f in WithPython.functions.values() if f.requires_runtime_binding] == ["observe"]
    with pytest.raises(ValueError, match="`observe` must be bound"):
        compiled.prepare()
    with pytest.raises(ValueError, match="not sub-workers: obsreve"):
        compiled.prepare(callbacks={"obsreve": print})


@pl.jit
def total(x: pl.Tensor, y: pl.Out[pl.Tensor], data: pld.DistributedTensor, signal: pld.DistributedTensor):
    with pl.at(level=CORE):
        data[:, :] = x[:, :]
        pld.tensor.allreduce(data, signal, op=pld.ReduceOp.Max)
        y[:, :] = data[:, :]


@pl.jit.host
def largest(x: pl.Tensor[[pl.dynamic("N"), 4, 16], pl.FP32], y: pl.Out[pl.Tensor[[pl.dynamic("N"), 4, 16], pl.FP32]]):
    data = pld.window(pld.alloc_window_buffer([4, 16], dtype=pl.FP32), [4, 16], dtype=pl.FP32)
    signal = pld.window(pld.alloc_window_buffer(4 * pld.world_size()), [pld.world_size(), 1], dtype=pl.INT32)
    for r in pl.range(pld.world_size()):
        total(x[r], y[r], data, signal, device=r)
    pld.tensor.barrier(signal)


@pytest.mark.parametrize("program", [WithPython, largest.parse()], ids=["class", "jit"])
def test_the_ir_prints_and_parses_back(program):
    ir.assert_structural_equal(pl.parse(program.as_python()), program)
    ir.assert_structural_equal(ir.deserialize(ir.serialize(program)), program)


def test_an_artifact_keeps_its_ranks_and_takes_others(config_of, rand, tmp_path):
    folder = tmp_path / "my artifact é"
    largest.compile(config=config_of(3, save_kernels_dir=folder, dump_passes=True))
    assert (folder / "next_levels/total/passes_dump/00_frontend.py").is_file()
    x = rand(3, 4, 16)
    opened = ir.CompiledProgram.from_dir(folder)
    assert isinstance(opened, DistributedCompiledProgram)
    assert_array_equal(opened(x), [x.max(0)] * 3)
    y = np.zeros_like(x[:2])
    pypto.runtime.execute_distributed_compiled(folder, [x[:2], y], distributed_config=DistributedConfig([0, 1]))
    assert_array_equal(y, [x[:2].max(0)] * 2)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "distributed_config": {"ranks": 2}}'])
def test_a_damaged_artifact(on_sim, tmp_path, text):
    largest.compile(config=on_sim(2, save_kernels_dir=tmp_path))
    (tmp_path / "distributed_meta.json").write_text(text)
    with pytest.raises(pypto.Error, match=r"\[artifact\]"):
        DistributedCompiledProgram.from_dir(tmp_path)


def test_a_stored_sub_worker_needs_its_python_again(rand, tmp_path):
    ir.compile(WithPython, tmp_path, backend="sim")
    opened = DistributedCompiledProgram.from_dir(tmp_path)
    with pytest.raises(ValueError, match="stored IR holds no Python"):
        opened.prepare(callbacks={"observe": print})


@pytest.mark.parametrize("ids", [[], [0, 0], [-1], [0.5], "01", list(range(5000))])
def test_bad_device_ids(ids):
    with pytest.raises(ValueError, match="device_ids"):
        DistributedConfig(device_ids=ids)


@pl.jit
def touch(data: pl.InOut[pld.DistributedTensor]):
    with pl.at(level=CORE):
        data[0] = 1.0


MISTAKES = {
    "double(x[0], x[1], device=2)": "device 2 is out of bounds",
    "double(x[0], x[pld.world_size() + 1], device=0)": "out of bounds",
    "touch(pld.window(buffer, [16], dtype=pl.FP32))": "needs a device",
    "touch(pld.window(buffer, [64], dtype=pl.FP32), device=0)": "takes 256 bytes, and `buffer` has 64",
    "touch(pld.window(x, [4], dtype=pl.FP32), device=0)": "`x` is no window buffer",
    "pld.alloc_window_buffer(2 - pld.world_size())": "cannot have 0 bytes",
    "pld.alloc_window_buffer([4, 4])": "a shape and dtype=",
    "double(x[0], x[1], device=x[0, 0, 0] > 0)": "cannot read or write an element",
    "pl.store(pl.load(x, [0, 0, 0], [1, 4, 16]), [1, 0, 0], x)": "a chip's work",
    "pld.system.notify(pld.window(buffer, [1], dtype=pl.INT32), 0, [0], 1, op=pld.NotifyOp.Set)": "a chip's work",
    "pld.tensor.allreduce(x)": "must be a window",
    "pld.tensor.barrier(pld.window(buffer, [2], dtype=pl.FP32))": "dtype pl.INT32",
    "pld.system.notfy(x)": "did you mean notify",
}


@pytest.mark.parametrize(("line", "words"), MISTAKES.items())
def test_a_mistake_on_the_host_is_told_at_its_line(on_sim, rand, tmp_path, line, words):
    path = tmp_path / "mistake.py"
    path.write_text(f"@pl.jit.host\ndef host(x: pl.Tensor):\n    buffer = pld.alloc_window_buffer(64)\n    {line}\n")
    names = dict(globals())
    exec(compile(path.read_text(), str(path), "exec"), names)
    with pytest.raises(pypto.Error, match=r"mistake\.py:4: ") as caught:
        names["host"](rand(2, 4, 16), config=on_sim(2))
    assert words in str(caught.value)


def test_the_hosts_ops_stand_nowhere_else(on_sim, rand, rejected):
    @pl.jit
    def chip(y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0] = pld.world_size()  # <- here

    with rejected("pld.world_size stands only on the host"):
        chip(rand(4), config=pypto.runtime.RunConfig(backend="sim"))


def test_ranks_that_all_update_one_tensor_cannot_wait_for_each_other(launch_once, rand, rejected):
    @pl.jit
    def chip(x: pl.InOut[pl.Tensor], signal: pld.DistributedTensor):
        with pl.at(level=CORE):
            pld.tensor.barrier(signal)  # <- here
            x[0] = x[0] + 1.0

    @pl.jit.host
    def host(x: pl.InOut[pl.Tensor]):
        signal = pld.window(pld.alloc_window_buffer(8), [2], dtype=pl.INT32)
        for r in pl.range(2):
            chip(x, signal, device=r)  # <- here

    with rejected("deadlock", "rank 1 cannot start `chip`", "its own slice"):
        launch_once(host, rand(16), ranks=2)
