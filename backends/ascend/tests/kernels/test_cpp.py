"""The C++ of every row of the instruction table, and of every scalar function, compiles against the stand-in.

The fixture `on_chip` does the same for each kernel that the other tests run.
"""

import pytest

from pypto.ops.chips import CHIPS
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS
from pypto_backend_ascend.kernels import cpp
from pypto_machine import code as m
from pypto_machine.isa.table import OPCODES
from pypto_machine.scalars import Calc, Var

BLOCK, REAL = Var("block"), Var("real", is_float=True)
SPACES = {"Column": ("Vec", "DN"), "Vec": ("Vec", "ND"), "scratch": ("Vec", "ND"), "MatT": ("Mat", "ZN")}
SPACES |= {"Mat": ("Mat", "NZ"), "Left": ("Left", "NZ"), "Right": ("Right", "ZN"), "Acc": ("Acc", "NZ")}
LOADED = next(opcode.dtypes["a5"] for opcode in OPCODES if opcode.name == "TLOAD")


def operand(kind, dtype):
    if kind in SPACES:
        space, layout = SPACES[kind]
        return m.TileRef(m.Buffer(kind, space, 1024, None, 0), dtype, 32, 32, (32, 32), layout)
    return {"n": Var("n"), "Global": m.GlobalRef(0, dtype, BLOCK), "none": None}[kind]


def uses(opcode, chip):
    """Each form in each mode, and one of them in each dtype."""
    dtypes = sorted(opcode.dtypes[chip] & LOADED, key=str)
    if not dtypes:
        return
    modes = opcode.modes or ('"quoted" \\',)
    cases = [(form, mode, dtype) for form in opcode.operands for mode in modes for dtype in dtypes[:1]]
    for form, mode, dtype in cases + [(opcode.operands[0], modes[0], dtype) for dtype in dtypes[1:]]:
        target, _, *kinds = form.split()
        sources = tuple(operand(kind, dtype) for kind in kinds if kind != "scratch")
        scratch = operand("scratch", dtype) if "scratch" in kinds else None
        yield m.Instruction(opcode, operand(target, dtype), sources, None, mode, scratch)


def text_of(code, chip):
    kernel = m.Kernel("k", (m.TensorParam("x", 0, 4, (), ()),), (), BLOCK, Var("blocks"), vector=tuple(code))
    (source,) = cpp.sources(kernel, CHIPS[chip])
    return source.text


def test_every_instruction_compiles(cpp_errors, chip):
    errors = cpp_errors(text_of((use for opcode in OPCODES for use in uses(opcode, chip)), chip), "aiv")
    assert not errors, errors


def test_every_scalar_function_compiles(cpp_errors, chip):
    functions = SCALAR_FUNCTIONS.values()
    calls = [Calc(f.name, (BLOCK, 3)[: f.arity]) for f in functions]
    calls += [Calc(f.name, (REAL, 0.5)[: f.arity]) for f in functions if f.on_floats and f.name != "mod"]
    calls += [Calc(dtype, (x,)) for dtype in ("BOOL", "INT8", "UINT64", "FP16", "BF16") for x in (BLOCK, REAL)]
    errors = cpp_errors(text_of((m.Assign(REAL, call) for call in calls), chip), "aiv")
    assert not errors, errors


@pytest.mark.parametrize(
    "wrong",
    [
        "TADD(vec_0, vec_0);",
        "TADD(vec_0, vec_0, vec_0, vec_0);",
        "TADD(vec_0, vec_0, 1.0f);",
        "TSUM(vec_0, vec_0, vec_0);",
        "TMATMUL(vec_0, vec_0, vec_0);",
        "TEXP<DivAlgorithm::HIGH_PRECISION>(vec_0, vec_0);",
        "pipe_barrier(PIPE_M);",
    ],
)
@pytest.mark.parametrize("chip", ["a2a3"])
def test_the_stand_in_rejects_wrong_code(cpp_errors, chip, wrong):
    add = next(opcode for opcode in OPCODES if opcode.name == "TADD")
    text = text_of([next(uses(add, chip))], chip)
    assert "error" in cpp_errors(text.replace("TADD(vec_0, vec_0, vec_0);", wrong), "aiv")
