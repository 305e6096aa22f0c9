"""External C++ kernels, and their stand-ins."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir
from pypto.runtime import RunConfig, pto_isa_include_dir

f32 = np.float32
CORE = pl.Level.CORE_GROUP
Rows = pl.Tensor[[4, 32], pl.FP32]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / 'my "kernel".cpp'
    path.write_text("// only a chip reads this\n")
    return path


def declared(source):
    @pl.jit.extern(
        core_type="mixed",
        aic_source=source,
        aiv_source=source,
        include_dirs=[pto_isa_include_dir()],
        dual_aiv_dispatch=True,
    )
    def scale(
        x: pl.Tensor, by: pl.Scalar[pl.FP32], room: pl.InOut[pl.Tensor], out: pl.Out[pl.Tensor]
    ) -> pl.Tuple[pl.Tensor, pl.Tensor]: ...

    @pl.jit
    def model(x: Rows, by: pl.Scalar[pl.FP32], out: pl.Out[Rows]):
        wide = pl.create_tensor([4, 64], pl.FP32)
        room = pl.create_tensor([8], pl.INT32)
        middle = pl.create_tensor([4, 32], pl.FP32)
        with pl.at(level=CORE, name_hint="before"):
            wide[:, 32:64] = x + 1.0
        with pl.spmd(4):
            _, scaled = scale(wide[:, 32:64], by, room, middle)
        with pl.at(level=CORE, name_hint="after"):
            out[:] = scaled - 1.0

    return scale, model


def in_python(x, by, room, out):
    out[...] = x * f32(by)


@pl.jit.incore
def in_pypto(x: pl.Tensor, by: pl.Scalar[pl.FP32], room: pl.Tensor, out: pl.Tensor):
    row = pl.get_block_idx()
    out[row : row + 1, :] = pl.div(pl.mul(x[row : row + 1, :], by), 1.0, high_precision=True)


@pytest.mark.parametrize("stand_in", [in_python, in_pypto], ids=["python", "pypto"])
def test_a_stand_in_runs_in_its_place_among_the_tasks(run, source, rand, stand_in):
    scale, model = declared(source)
    pypto.stand_in(scale)(stand_in)
    x, out = rand(4, 32), np.zeros((4, 32), f32)
    report = run(model, x, 3.0, out)
    np.testing.assert_array_equal(out, (x + 1) * 3 - 1)
    assert [(task.name, task.blocks) for task in report.tasks] == [("before", 1), ("scale", 4), ("after", 1)]
    assert 0 in report.tasks[1].deps and 1 in report.tasks[2].deps


@pytest.mark.parametrize("stand_in", [in_python, in_pypto], ids=["python", "pypto"])
def test_the_checker_runs_it_and_an_artifact_opens(run_checked, source, rand, stand_in, tmp_path):
    scale, model = declared(source)
    pypto.stand_in(scale)(stand_in)
    x, out = rand(4, 32), np.zeros((4, 32), f32)
    run_checked(model, x, 3.0, out, save_kernels_dir=tmp_path / "saved")
    np.testing.assert_array_equal(ir.CompiledProgram.from_dir(tmp_path / "saved")(x, 3.0), out)
    program = model.parse(x, 3.0, out)
    ir.assert_structural_equal(pl.parse(program.as_python()), program)


def test_without_one_it_compiles_and_the_run_says_how(backend, source, rand, rejected):
    scale, model = declared(source)
    x, config = rand(4, 32), RunConfig(backend=backend)
    model.compile(config=config)
    with rejected("test_externals.py:", "`scale` is an external C++ kernel", "@pypto.stand_in(scale)"):
        model(x, 3.0, config=config)
    for stand_in, by in ((in_pypto, 3), (lambda x, by, room, out: in_python(x, -by, room, out), -3)):
        pypto.stand_in(scale)(stand_in)
        np.testing.assert_array_equal(model(x, 3.0, config=config), (x + 1) * by - 1)


def test_a_python_stand_in_is_held_to_the_declaration(backend, source, rand, rejected):
    scale, model = declared(source)
    x, config = rand(4, 32), RunConfig(backend=backend)
    pypto.stand_in(scale)(lambda x, by, room, out: x * by)
    with rejected("returns a new ndarray", "in place"):
        model(x, 3.0, config=config)
    pypto.stand_in(scale)(lambda x, by, room, out: x.fill(0))
    with pytest.raises(ValueError, match="read-only"):
        model(x, 3.0, config=config)


def test_a_pypto_stand_in_is_too(source, rejected):
    scale, model = declared(source)

    @pypto.stand_in(scale)
    @pl.jit.incore
    def scribbles(x: pl.Tensor, by: pl.Scalar[pl.FP32], room: pl.Tensor, out: pl.Tensor):  # <- here
        x[:] = out[:]

    with rejected("writes `x`", "an input"):
        model.compile()


@pytest.mark.parametrize("stand_in", [in_python, in_pypto], ids=["python", "pypto"])
def test_a_group_of_two_external_kernels_has_one_stand_in(run, source, rand, stand_in):
    By, Room = pl.Scalar[pl.FP32], pl.Tensor[[8], pl.INT32]

    @pl.program
    class Mixed:
        @pl.function(type=pl.FunctionType.AIC, external_source=source)
        def cube(self, x: Rows, by: By, room: Room, out: pl.Out[Rows]) -> Rows: ...

        @pl.function(type=pl.FunctionType.AIV, external_source=source, attrs={"dual_aiv_dispatch": True})
        def vector(self, x: Rows, by: By, room: Room, out: pl.Out[Rows]) -> Rows: ...

        @pl.function(type=pl.FunctionType.Group)
        def both(self, x: Rows, by: By, room: Room, out: pl.Out[Rows]) -> Rows:
            result = self.cube(x, by, room, out)
            self.vector(x, by, room, out)
            return result

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, x: Rows, room: Room, out: pl.Out[Rows]):
            with pl.spmd(4):
                out = self.both(x, 2.0, room, out)
            return out

    pypto.stand_in(Mixed.get_function("both"))(stand_in)
    x, out = rand(4, 32), np.zeros((4, 32), f32)
    run(Mixed, x, np.zeros(8, np.int32), out)
    np.testing.assert_array_equal(out, x * 2)


@pytest.mark.ascend_refuses("predicate")
def test_a_predicate_holds_it_back(compute, source):
    @pl.jit.extern(core_type="aiv", source=source)
    def count(total: pl.InOut[pl.Tensor]): ...

    @pl.jit
    def model(gates: pl.Tensor, total: pl.InOut[pl.Tensor]):
        for n in pl.range(3):
            with pl.spmd(2, predicate=(gates[n] > 0)):
                count(total)

    pypto.stand_in(count)(lambda total: np.add(total, 1, out=total))
    total = np.zeros(8, np.int32)
    compute(model, np.int32([1, 0, 1]), total)
    assert (total == 2).all()


@pytest.mark.parametrize("in_cluster", [False, True])
def test_it_is_a_task_of_its_own(source, rejected, in_cluster):
    @pl.jit.extern(core_type="aiv", source=source)
    def clear(x: pl.Out[pl.Tensor]): ...

    @pl.jit
    def model(x: pl.Out[Rows]):
        if in_cluster:
            with pl.cluster():
                clear(x)
        else:
            with pl.at(level=CORE):
                clear(x)

    with rejected("test_externals.py:", "a task of its own"):
        model.compile()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"core_type": "mixed", "source": "k.cpp"}, "aic_source="),
        ({"core_type": "gpu", "source": "k.cpp"}, '"aiv"'),
        ({"core_type": "aiv", "source": "k.cpp", "dual_aiv_dispatch": True}, "mixed"),
        ({"core_type": "aiv", "source": "k.cpp", "include_dirs": "headers"}, "list"),
        ({"core_type": "aiv", "source": 3}, "no path"),
    ],
)
def test_a_wrong_declaration(rejected, options, words):
    with rejected(words):

        @pl.jit.extern(**options)  # <- here
        def kernel(x: pl.Tensor): ...


def test_only_an_external_kernel_takes_a_stand_in(rejected):
    with rejected("takes an external kernel"):
        pypto.stand_in(in_pypto)  # <- here
