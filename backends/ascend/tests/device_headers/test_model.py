"""The model of the intrinsics on its own, built with g++: it needs neither clang nor any file of the vendor's.

A case is a few calls of intrinsics. Before those of a vector core, the tensor `x` is loaded to the start of Vec, and
after them `y` is stored from `OUT`. A cube's case moves its own data.
"""

import ctypes
import subprocess
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
from pypto_backend_ascend.device_headers import launch, toolchain
from pypto_core import DataType, Span
from pypto_machine import code as m
from pypto_machine.scalars import Var

pytestmark = pytest.mark.skipif("this is not x86-64 Linux" in toolchain.missing_tools(), reason="needs x86-64 Linux")

BYTES = 2048
HEAD = f"""
#include "intrinsics.h"
using pypto_model::mark;
constexpr uint64_t OUT = 0x1000, BYTES = {BYTES};
float *f32(uint64_t at) {{ return (float *)at; }}
half *f16(uint64_t at) {{ return (half *)at; }}
int32_t *i32(uint64_t at) {{ return (int32_t *)at; }}
int8_t *i8(uint64_t at) {{ return (int8_t *)at; }}
void order(pipe_t from, pipe_t to) {{ set_flag(from, to, EVENT_ID0), wait_flag(from, to, EVENT_ID0); }}
void count(uint64_t n) {{ set_mask_count(), set_vector_mask(0, n); }}
void reset() {{ set_atomic_none(), set_mask_norm(), set_vector_mask(-1, -1); }}
void load(uint64_t x) {{ mark(0), copy_gm_to_ubuf_align_b8(i8(0), i8(x), 0, 1, BYTES, 0, 0, 0, 0), mark(1); }}
void store(uint64_t y) {{ mark(0), copy_ubuf_to_gm_align_b32(f32(y), f32(OUT), 0, 1, BYTES, 0, 0, 0, 0); }}
"""
CASE = (
    'extern "C" void case_{n}(int64_t *args) {{ uint64_t x = *(uint64_t *)args[0], y = *(uint64_t *)args[1]; {code} }}'
)
ON_VECTOR = "reset(); load(x); order(PIPE_MTE2, PIPE_V); {} order(PIPE_V, PIPE_MTE3); store(y);"

generator = np.random.default_rng(7)
x = generator.integers(-40, 40, (8, 64)).astype(np.float32) / 4
halves = generator.integers(-4, 5, (32, 32)).astype(np.float16)
wide = (generator.standard_normal(512) * 10.0 ** generator.integers(-8, 6, 512)).astype(np.float32)
distinct = generator.permutation(512).astype(np.float32)
whole = generator.integers(-(2**31), 2**31, 512).astype(np.int32)
with np.errstate(over="ignore"):
    wide_halves = wide.astype(np.float16)


class Value(NamedTuple):
    code: str
    given: Any
    expected: Any
    lane: int = 0


def on_vector(code, given, expected):
    return Value(ON_VECTOR.format(code), given, expected)


def records(values, indices):
    order = np.argsort(-values)
    return np.stack([values[order], indices[order]], axis=1)


PRODUCT = """
    set_atomic_none(); mark(0);
    copy_gm_to_cbuf_multi_nd2nz_b16(f16(0), f16(x), 0, 1, 32, 32, 0, 32, 32, 1, 0);
    order(PIPE_MTE2, PIPE_MTE1); mark(0); set_fmatrix(32); set_fmatrix_b(32);
    img2colv2_cbuf_to_ca(f16(0), f16(0), 32, 16, 0, 16, 1, 1, 1, 1, 1, 1, false, false, false, false, 32);
    img2colv2_cbuf_to_cb(f16(0), f16(0), 32, 32, 0, 0, 1, 1, 1, 1, 1, 1, false, false, false, true, 32);
    order(PIPE_MTE1, PIPE_M); mark(0);
    mad(f32(0), f16(0), f16(0), 16, 32, 32, 0, false, false, true);
    mad(f32(0), f16(0), f16(0), 16, 32, 32, 0, false, false, false);
    order(PIPE_M, PIPE_FIX); mark(0);
    copy_matrix_cc_to_gm(f32(y), f32(0), 32 << 4 | 16 << 16 | uint64_t(32) << 32, 16);
"""
TRANSPOSE = """
    uint64_t from[16], to[16];
    for (int n = 0; n < 16; n++) from[n] = n * 64, to[n] = OUT + n * 32;
    set_va_reg_sb(VA0, to), set_va_reg_sb(VA1, to + 8), set_va_reg_sb(VA2, from), set_va_reg_sb(VA3, from + 8);
    scatter_vnchwconv_b16(VA0, VA2, 1, 0, 0);
"""
SELECT = """
    vcmpv_lt(i8(0x800), f32(0), f32(256), 1, 1, 1, 1, 8, 8, 8);
    vector_dup(i32(0x900), 0x800, 1, 1, 1, 8, 0); set_cmpmask(i32(0x900));
    vsel(f32(OUT), f32(0), f32(256), 1, 1, 1, 1, 8, 8, 8, 2);
"""
VALUES = {
    "a repeat stride of 0 broadcasts": on_vector("vsub(f32(OUT), f32(0), f32(0), 8, 1, 1, 1, 8, 8, 0);", x, x - x[0]),
    "the mask picks lanes": on_vector(
        "vector_dup(f32(OUT), 9, 8, 1, 1, 8, 8); set_vector_mask(0, 0b101); vabs(f32(OUT), f32(0), 8, 1, 1, 8, 8);",
        x,
        np.where(np.isin(np.arange(64), (0, 2)), abs(x), np.float32(9)),
    ),
    "count mode ignores the repeats": on_vector(
        "count(500); vmuls(f32(OUT), f32(0), 3.0f, 0, 1, 1, 8, 8);", x, x.ravel()[:500] * 3
    ),
    "integers wrap": on_vector("vmul(i32(OUT), i32(0), i32(0), 8, 1, 1, 1, 8, 8, 8);", whole, whole * whole),
    "to FP16": on_vector("vconv_f322f16r(f16(OUT), f32(0), 8, 1, 1, 4, 8);", wide, wide_halves),
    "from FP16": on_vector("vconv_f162f32(f32(OUT), f16(0), 8, 1, 1, 8, 4);", wide_halves, np.float32(wide_halves)),
    "to BF16": on_vector(
        "vconv_f322bf16r((bfloat16_t *)OUT, f32(0), 8, 1, 1, 4, 8);", wide, wide.astype(ml_dtypes.bfloat16)
    ),
    "floor": on_vector("vconv_f322s32f(i32(OUT), f32(0), 8, 1, 1, 8, 8);", x, np.int32(np.floor(x))),
    "ties away": on_vector("vconv_f322s32a(i32(OUT), f32(0), 8, 1, 1, 8, 8);", x, np.int32(x + np.copysign(0.5, x))),
    "saturation": on_vector(
        "vconv_s322s16((int16_t *)OUT, i32(0), 8, 1, 1, 4, 8);", whole, np.int16(np.clip(whole, -32768, 32767))
    ),
    "sums of repeats": on_vector("vcadd(f32(OUT), f32(0), 8, 1, 1, 8, false);", x, x.sum(1)),
    "first maxima": on_vector("vcmax(f32(OUT), f32(0), 8, 1, 1, 8, ONLY_INDEX);", x, np.int32(x.argmax(1))),
    "minima of blocks": on_vector("vcgmin(f32(OUT), f32(0), 8, 1, 1, 8);", x, x.reshape(-1, 8).min(1)),
    "compare and select": on_vector(SELECT, x, np.minimum(x[0], x[1])),
    "spread over blocks": on_vector("vbrcb(f32(OUT), f32(0), 1, 8, 2);", x, x[0, :16].repeat(8)),
    "every fourth": on_vector("count(64); vreducev2(i32(OUT), i32(0), i32(0), 8, 1, 4, 8, 0);", x, x[:, 1::4]),
    "transpose": on_vector(TRANSPOSE, halves, halves[:16, :16].T),
    "sort": on_vector("vbitsort(f32(OUT), f32(0), i32(128), 1);", distinct, records(distinct[:32], distinct[32:64])),
    "a product accumulates": Value(PRODUCT, halves, 2 * np.float32(halves[16:]) @ np.float32(halves), launch.CUBE),
}

ADD = "vadds(f32(OUT), f32(0), 1.0f, 1, 1, 1, 8, 8);"
FAULTS = {
    "overflows: the repeat count is 256": ON_VECTOR.format("vabs(f32(OUT), f32(0), 256, 1, 1, 0, 0);"),
    "overflows: a repeat stride is 256": ON_VECTOR.format("vadd(f32(OUT), f32(0), f32(0), 1, 1, 1, 1, 256, 8, 8);"),
    "writes outside its operands": ON_VECTOR.format("vabs(f32(0x1F00), f32(0), 2, 1, 1, 8, 8);"),
    "reads outside its operands": ON_VECTOR.format("vabs(f32(OUT), f32(0x1F00), 2, 1, 1, 8, 8);"),
    "writes outside Vec": ON_VECTOR.format("vabs(f32(192 * 1024), f32(0), 1, 1, 1, 8, 8);"),
    "out of bounds for its tensor": "mark(1); copy_gm_to_ubuf_align_b8(i8(0), i8(x), 0, 1, BYTES + 1, 0, 0, 0, 0);",
    "is misaligned": ON_VECTOR.format("vabs(f32(OUT), f32(16), 1, 1, 1, 8, 8);"),
    "V reads what MTE2 may still be writing": f"reset(); load(x); {ADD}",
    "V reads what V may still be writing": ON_VECTOR.format(f"{ADD} mark(1); vabs(f32(0), f32(OUT), 1, 1, 1, 8, 8);"),
    "MTE2 writes what V may still be reading": ON_VECTOR.format(
        f"{ADD} mark(1); pipe_barrier(PIPE_MTE2); copy_gm_to_ubuf_align_b8(i8(0), i8(x), 0, 1, 32, 0, 0, 0, 0);"
    ),
    "S reads what MTE2 may still be writing": "load(x); pypto_model::scalar_access(false, 0, 4, 1, 1, 5, 0, 0);",
    "which is not set": "mark(1); wait_flag(PIPE_V, PIPE_S, EVENT_ID1);",
    "while it is still set": "mark(1); for (int n : {1, 2}) set_flag(PIPE_V, PIPE_S, EVENT_ID1);",
    "set at the kernel's end": "mark(1); set_flag(PIPE_V, PIPE_S, EVENT_ID1);",
    "which this core lacks": "mark(1); order(PIPE_M, PIPE_S);",
    "before the kernel has set the vector mask": f"mark(1); {ADD}",
}
OTHERS = {
    "flag only where bytes meet": "reset(); load(x); vector_dup(f32(OUT), 1, 8, 1, 1, 8, 8);"
    "order(PIPE_V, PIPE_MTE3); store(y);",
    "signal": "ffts_cross_core_sync(PIPE_MTE3, 3 << 8);",
    "await": "wait_flag_dev(3); *i32(y) = 5;",
}
CODE = {**{name: case.code for name, case in VALUES.items()}, **FAULTS, **OTHERS}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    library = tmp_path_factory.mktemp("model") / "cases.so"
    cases = [CASE.format(n=n, code=code) for n, code in enumerate(CODE.values())]
    source = "\n".join([toolchain.model_source(), HEAD, *cases])
    flags = ["-std=c++17", "-Wall", "-Werror", "-Wno-unused-variable", "-fPIC", "-shared", "-Wl,-Bsymbolic"]
    command = ["g++", *flags, f"-I{toolchain.MODEL}", "-xc++", "-", "-o", library]
    subprocess.run(command, input=source, encoding="utf-8", check=True)
    model = ctypes.CDLL(str(library))
    buffers = [m.Buffer("t", space, 0x2000, None, 0) for space in ("Vec", "Mat", "Left", "Right", "Acc")]
    tiles = [m.TileRef(buffer, DataType.FP32, 1, 8, (1, 8)) for buffer in buffers]
    instructions = [SimpleNamespace(name=f"T{n}", span=Span("user.py", 10 + n), tiles=tiles) for n in (0, 1)]
    kernel = m.Kernel("k", (), (), Var("block"), Var("blocks"), span=Span("user.py", 1))

    def run(cores, given=x):
        """`cores` has the case that each lane runs. Returns the bytes of `y`."""
        functions = {lane: model[f"case_{list(CODE).index(name)}"] for lane, name in cores.items()}
        entries = [launch.Entry(ctypes.cast(entry, ctypes.c_void_p).value, lane) for lane, entry in functions.items()]
        tensors = [np.resize(given.ravel().view(np.uint8), BYTES), np.zeros(BYTES, np.uint8)]
        launcher = launch.Launcher(model, kernel, entries, instructions, launch.operand_table(instructions))
        launcher.run(SimpleNamespace(tensors=tensors, scalars=(), blocks=1))
        return tensors[1]

    return run


@pytest.mark.parametrize("name", VALUES)
def test_an_intrinsic_computes_what_numpy_does(run, name):
    _, given, expected, lane = VALUES[name]
    assert_array_equal(run({lane: name}, given).view(expected.dtype)[: expected.size], expected.ravel())


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_reported_at_the_line_of_its_instruction(run, words):
    with pytest.raises(pypto.Error, match=words) as caught:
        run({0: words})
    assert caught.value.span.line == 11


def test_pipes_that_touch_different_bytes_need_no_flag(run):
    assert_array_equal(run({0: "flag only where bytes meet"}).view(np.float32), 1)


def test_the_cube_waits_for_both_lanes(run):
    assert run({launch.CUBE: "await", 0: "signal", 1: "signal"}).view(np.int32)[0] == 5
    with pytest.raises(pypto.Error, match="deadlock"):
        run({launch.CUBE: "await", 0: "signal"})
    with pytest.raises(pypto.Error, match="a signal that nobody took"):
        run({0: "signal"})
