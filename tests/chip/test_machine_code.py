"""Machine code as an IR: its text, its verifier, and each of its passes, on code written by hand."""

import textwrap

import attrs
import pytest

import pypto
from pypto.ops.chips import CHIPS, PLATFORMS
from pypto_chip import addresses, cores, flags
from pypto_machine import hazards, verifier
from pypto_machine.code import Flag, MachineCodeError, PipeBarrier, instructions, walk
from pypto_machine.isa.table import OPCODES
from pypto_machine.parser import parse

CHIP = CHIPS["a2a3"]
DECLARATIONS = """\
# pypto-machine-code 2
x = tensor('x', 0, 4, [], [])
y = tensor('y', 1, 4, [], [])
i = integer('i')
n = integer('n')
a = buffer('a', 'Vec', 2048, address=0x0)
b = buffer('b', 'Vec', 2048, address=0x800)
far = buffer('far', 'Vec', 2048, address=0x40000)
odd = buffer('odd', 'Vec', 2048, address=0x10)
mat = buffer('mat', 'Mat', 1024, address=0x0)
left = buffer('left', 'Left', 1024, address=0x0)
right = buffer('right', 'Right', 1024, address=0x0)
acc = buffer('acc', 'Acc', 1024, address=0x0)
kernel('k', tensors=[x, y], scalars=[], block=integer('block'), blocks=integer('blocks'))
"""
A, B = "a.FP32(8, 64)", "b.FP32(8, 64)"
MAT, ACC = "mat.FP32(16, 16, layout='NZ')", "acc.FP32(16, 16, layout='NZ')"
LEFT, RIGHT = "left.FP32(16, 16, layout='NZ')", "right.FP32(16, 16, layout='ZN')"
STREAM = f"""
for i in range(0, 4096, 512, stages=2):
    begin(a)
    isa.TLOAD({A}, x.FP32(i, pitch=64))
    begin(b)
    isa.TDIVS({B}, 1.0, {A})
    isa.TSTORE(y.FP32(i, pitch=64), {B})
"""


def written(code, part="body"):
    return parse(f"{DECLARATIONS}with {part}:\n{textwrap.indent(code, '    ')}\n")


def verified(kernel):
    for check in (verifier.verify, verifier.verify_addresses, verifier.verify_cores):
        check(kernel, CHIP)


def test_each_row_of_the_table_says_what_every_chip_takes():
    assert {platform.chip.name for platform in PLATFORMS.values()} == set(CHIPS)
    forms = [(opcode.name, operands) for opcode in OPCODES for operands in opcode.operands]
    assert len(set(forms)) == len(forms)
    instruction_sets = {chip.instruction_set for chip in CHIPS.values()}
    assert all(set(opcode.dtypes) == instruction_sets and any(opcode.dtypes.values()) for opcode in OPCODES)


def test_text_is_read_and_written_alike():
    text = textwrap.dedent("""\
        # pypto-machine-code 2
        x_extent_0 = integer('x extent', low=0, high=99, divisor=3)
        x_0 = tensor('x', None, 4, [x_extent_0], [])
        t_0 = real('累加\\n')
        block_0 = integer('block')
        block_1 = integer('block')
        file_0 = 'my "model".py'
        tile_0 = buffer('tile', 'Vec', 64, address=0x20, span=[file_0, 3, 0, 9])
        kernel('k', tensors=[x_0], scalars=[[t_0, 'BF16']], block=block_0, blocks=block_1, span=[file_0, 1, 0, 0])
        with vector:
            while True:
                t_0 = max(to_FP32(and_(block_0, -3)), -inf)
                if not lt(t_0, -0.0): break
                at([file_0, 4, 2, 7])
                isa.TSTORE(x_0.FP32(block_0, pitch=2), tile_0.FP32(1, 8, valid=[1, block_1], offset=32), mode='add')
            if block_0:
                pass
            else:
                at(None)
                begin(tile_0, source=tile_0)
                signal('aiv', 'aic', 'free', pipe='MTE2')
            block_barrier(x_0, block_1)
        """)
    kernel = parse(text)
    assert kernel.as_text() == text
    (store,) = instructions(kernel.vector)
    assert (store.pipe, store.span, store.sources[0].buffer.address) == ("MTE3", ('my "model".py', 4, 2, 7), 32)
    assert kernel.block is not kernel.blocks
    assert kernel.scalars[0].variable.name == "累加\n"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("isa.TEXP(", "line 16"),
        ("isa.TEXP(nowhere.FP32(8, 64))", "line 16.*nowhere"),
        ("print('hello')", "`print` is no function"),
        ("import os", "no statement"),
        (f"isa.TERF({A}, {B})", "no instruction TERF"),
        (f"isa.TADD({A}, {B})", r"no instruction TADD for the operands \(Vec = Vec\)"),
        (f"isa.TMATMUL({ACC}, {RIGHT}, {LEFT})", "Acc = Right Left"),
    ],
)
def test_faulty_text_is_refused(code, words):
    with pytest.raises(pypto.Error, match=words):
        written(code)


def test_the_json_of_format_1_is_refused_by_name():
    with pytest.raises(pypto.Error, match=r"(?s)another format.*compile the program"):
        parse('{"Kernel":[]}')


@pytest.mark.parametrize(
    ("part", "sound", "old", "new", "words"),
    [
        ("vector", f"isa.TEXP({A}, {B})", "FP32", "INT32", "TEXP does not take INT32"),
        ("vector", f"isa.TEXP({A}, {B}, mode='high_precision')", "TEXP", "TNEG", "has no mode"),
        ("vector", f"isa.TEXP({A}, {B})", "b.", "far.", "does not lie within Vec"),
        ("vector", f"isa.TEXP({A}, {B})", "b.", "odd.", "no multiple of 32"),
        ("vector", "isa.TEXPANDS(a.FP32(1, 8, offset=32), 0.0)", "=32", "=16", "no multiple of 32"),
        ("vector", f"isa.TEXP({A}, {B})", "(8, 64)", "(9, 64)", "reaches outside"),
        ("vector", f"isa.TEXP({A}, {B})", "(8, 64)", "(8, 60)", "no whole number of blocks"),
        ("vector", f"isa.TMOV({A}, {B})", B, "b.FP32(16, 32)", "two shapes"),
        ("vector", f"isa.TCVT(a.FP16(8, 64), {B}, mode='rint')", "FP16", "INT8", "cannot make INT8 of FP32"),
        ("vector", f"n = 1\nisa.TLOAD({A}, x.FP32(n))", "n = 1", "i = 1", "`n` is read before it has a value"),
        ("vector", f"isa.TEXP({A}, {B})", f"TEXP({A}, {B})", f"TEXPANDS({MAT}, 0.0)", "cannot run in the vector"),
        ("cube", f"isa.TEXTRACT({LEFT}, {MAT}, 0, 0)", "0, 0", "8, 0", "starts off a fractal"),
        ("cube", f"isa.TMATMUL({ACC}, {LEFT}, {RIGHT})", "left.FP32", "left.FP16", "do not match"),
        ("cube", f"isa.TSTORE(y.FP16(0), {ACC})", "y.FP16", "y.INT32", "cannot make INT32 of an accumulator"),
    ],
)
def test_the_verifier_rejects_a_faulty_twin(part, sound, old, new, words):
    verified(written(sound, part))
    with pytest.raises(MachineCodeError, match=words):
        verified(written(sound.replace(old, new), part))


def test_the_verifier_rejects_what_no_text_can_say():
    kernel = written(f"isa.TLOAD({A}, x.FP32(0))", "vector")
    (load,) = kernel.vector
    faults = {
        "cannot take the operands": attrs.evolve(kernel, vector=(attrs.evolve(load, sources=()),)),
        "a tensor that the kernel lacks": attrs.evolve(kernel, tensors=()),
        "on no core": attrs.evolve(kernel, body=kernel.vector),
    }
    for words, faulty in faults.items():
        with pytest.raises(MachineCodeError, match=words):
            verified(faulty)


def test_planning_memory_gives_each_stage_buffers_of_its_own():
    tiles = [tile for i in instructions(addresses.run(written(STREAM), CHIP).body) for tile in i.tiles]
    assert {tile.buffer.address for tile in tiles} == {0, 2048, 4096, 6144}


def test_splitting_cores_gives_each_its_instructions_and_orders_them():
    kernel = cores.run(written(f"n = 64\nisa.TSTORE(y.FP32(0), {ACC})\nisa.TLOAD({A}, y.FP32(n))"), CHIP)
    verified(kernel)
    cube, vector = (kernel.as_text().split("with vector:")[n] for n in (0, 1))
    assert cube.index("TSTORE") < cube.index("signal('aic', 'aic', 'ready', pipe='FIX')")
    assert vector.index("signal('aiv', 'aic', 'ready')") < vector.index("TLOAD")
    assert ("n_0 = 64" in cube, "n_0 = 64" in vector) == (False, True)


def test_placing_flags_orders_the_pipes():
    kernel = written(STREAM, "vector")
    with pytest.raises(MachineCodeError, match="may start before"):
        hazards.check(kernel, CHIP)
    flagged = flags.run(kernel, CHIP)
    hazards.check(flagged, CHIP)
    routes = {(s.source, s.target) for s in walk(flagged.vector) if isinstance(s, Flag)}
    assert routes == {("MTE2", "V"), ("V", "MTE3"), ("V", "MTE2"), ("MTE3", "V")}


def test_a_barrier_on_one_pipe_goes_to_the_core_that_has_it():
    barriers = "pipe_barrier('V')\npipe_barrier('M')\npipe_barrier('ALL')"
    kernel = cores.run(written(f"isa.TEXPANDS({MAT}, 0.0)\nisa.TEXP({A}, {B})\n{barriers}"), CHIP)
    pipes = [[s.pipe for s in part if isinstance(s, PipeBarrier)] for part in (kernel.cube, kernel.vector)]
    assert pipes == [["M", "ALL"], ["V", "ALL"]]


@pytest.mark.parametrize(("step", "part"), [(addresses, "body"), (cores, "body"), (flags, "vector")])
def test_no_pass_changes_its_input(step, part):
    kernel = written(STREAM, part)
    before = kernel.as_text()
    assert step.run(kernel, CHIP).as_text() != before
    assert kernel.as_text() == before
