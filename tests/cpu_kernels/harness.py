"""Builds kernels from primitives, and runs them both as C and by the primitives' NumPy meanings.

PYPTO_TEST_CC names another compiler with its flags, and PYPTO_TEST_RUNNER an emulator for what it builds.
"""

import concurrent.futures
import io
import os
import shlex
import subprocess
import warnings
from pathlib import Path

import attrs
import numpy as np

import pypto_tasks
from pypto.ops import control
from pypto.ops import primitives as p
from pypto_backend_cpu import kernels
from pypto_backend_cpu.kernels.emitter import PRELUDE, emit_kernel
from pypto_backend_cpu.public_rules import installed_rules
from pypto_core import (
    Builder,
    DataType,
    Function,
    FunctionType,
    ParamDirection,
    RunError,
    ScalarType,
    TensorLayout,
    TensorType,
    Value,
)

DTYPES = [dtype for dtype in DataType if dtype.name not in ("HF4", "HF8", "FP4E2M1X2", "INDEX", "TASK_ID")]
FLOATS = [dtype for dtype in DTYPES if dtype.is_float]
INTEGERS = [dtype for dtype in DTYPES if dtype.is_integer]
CLIPPED, OUTSIDE, DIVISION_BY_ZERO, ZERO_STEP, NOT_A_VIEW, REQUIRE_FAILED = range(1, 7)


def dtype_of(array):
    return next(dtype for dtype in DTYPES if dtype.numpy == array.dtype)


def whole(tensor):
    return p.load(tensor, (0,) * len(tensor.shape), tensor.shape, tensor.shape)


def put_whole(tile, tensor):
    p.store(tile, tensor, (0,) * len(tile.shape), tile.shape)


def loop(start, stop, step, carried, body):
    params = [Value(control.INDEX), *(value.fresh() for value in carried)]
    with Builder() as region:
        yielded = body(*params) or ()
    args = {"start": start, "stop": stop, "step": step, "init_values": tuple(carried)}
    return control.for_.emit(args, [value.fresh() for value in carried], [region.block(params, yielded)]).results


def loop_while(carried, body):
    params = [value.fresh() for value in carried]
    with Builder() as region:
        yielded = body(*params)
    results = [value.fresh() for value in carried]
    return control.while_.emit({"init_values": tuple(carried)}, results, [region.block(params, yielded)]).results


def parameter(arg):
    if not isinstance(arg, np.ndarray):
        return Value(ScalarType(DataType.FP32 if isinstance(arg, float) else DataType.INDEX))
    layout = TensorLayout.ND if arg.strides[-1] == arg.itemsize else TensorLayout.DN
    return Value(TensorType(arg.shape, dtype_of(arg), layout))


def build(body, args):
    params = [parameter(arg) for arg in args]
    with Builder(isolated=True) as builder:
        body(*params)
    return Function("kernel", FunctionType.InCore, builder.block(params), (ParamDirection.InOut,) * len(params))


def c_text(function, symbol="kernel"):
    code = emit_kernel(function, symbol, installed_rules())
    return "\n".join([*code.needs.plugin_sources, code.text])


def owner(array):
    return array.base if isinstance(array.base, np.ndarray) else array


def raw(array):
    return owner(array).reshape(-1, order="A").view(np.uint8)


def offset_in_owner(array):
    return array.__array_interface__["data"][0] - owner(array).__array_interface__["data"][0]


def clone(args):
    """Copies that overlap each other as the originals do."""
    copies = {id(owner(arg)): raw(arg).copy() for arg in args if isinstance(arg, np.ndarray)}
    return [
        np.ndarray(arg.shape, arg.dtype, copies[id(owner(arg))], offset_in_owner(arg), arg.strides)
        if isinstance(arg, np.ndarray)
        else arg
        for arg in args
    ]


@attrs.define
class Case:
    """One run. `got` and `expected` become the arguments as C and as NumPy leave them."""

    label: str
    function: Function
    args: list
    blocks: int = 1
    got: list = attrs.field(factory=list)
    expected: list = attrs.field(factory=list)
    fault: int = 0
    fault_numbers: list = attrs.field(factory=list)
    footprints: list = attrs.field(factory=list)
    expected_failure: bool = False
    expected_warning: bool = False

    def again(self, *args):
        scalars = [arg for arg in args if not isinstance(arg, np.ndarray)]
        return Case(f"{self.label} {scalars}", self.function, list(args), self.blocks)

    def assert_same(self):
        assert (self.fault > CLIPPED) == self.expected_failure, self.label
        if not self.expected_failure:
            assert (self.fault == CLIPPED) == self.expected_warning, self.label
        for got, expected in zip(self.got, self.expected, strict=True):
            if isinstance(got, np.ndarray):
                assert_same_bits(got, expected, self.label)


def case(label, body, *args, blocks=1):
    return Case(str(label), build(body, args), list(args), blocks)


def with_scalars(label, body, tensors, rows):
    """One kernel, run with each row of scalars."""
    first = case(label, body, *tensors, *rows[0])
    return [first.again(*tensors, *row) for row in rows]


def assert_same_bits(got, expected, label=""):
    """All NaNs count as equal."""
    bits = f"u{got.itemsize}"
    differs = got.view(bits) != expected.view(bits)
    if dtype_of(got).is_float:
        with np.errstate(invalid="ignore"):
            differs &= ~(np.isnan(got.astype(np.float32)) & np.isnan(expected.astype(np.float32)))
    places = np.argwhere(differs)[:4].tolist()
    assert not places, f"{label}: at {places}, got {got[differs][:4]}, expected {expected[differs][:4]}"


class LeaveLoop(Exception):
    pass


def interpret(block, args, values):
    def value(arg):
        return tuple(map(value, arg)) if isinstance(arg, tuple) else values[arg] if isinstance(arg, Value) else arg

    values.update(zip(block.params, args, strict=True))
    for op in block.ops:
        given = [value(arg) for arg in op.args.values()]
        if op.name == "op.for":
            if given[2] == 0:
                raise RunError("zero step")
            results = given[3]
            for index in range(*given[:3]):
                results = interpret(op.regions[0], (index, *results), values)
        elif op.name == "op.while":
            results = given[0]
            try:
                while True:
                    results = interpret(op.regions[0], results, values)
            except LeaveLoop:
                pass
        elif op.name == "op.cond":
            if not given[0]:
                raise LeaveLoop
            results = ()
        elif op.name == "op.if":
            results = interpret(op.regions[not given[0]], (), values)
        else:
            results = [values["block"] if op.name == "op.block_idx" else op.definition.meaning(op, *given)]
        values.update(zip(op.results, results, strict=False))
    return value(block.results)


def run_in_numpy(run):
    run.expected = clone(run.args)
    with np.errstate(all="ignore"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            for block in range(run.blocks):
                interpret(run.function.body, run.expected, {"block": block})
        except RunError:
            run.expected_failure = True
    run.expected_warning = any("clipped" in str(warning.message) for warning in caught)


class Native:
    """The support library, built once; calling it builds and runs a list of cases."""

    def __init__(self, folder, compiler=None):
        self.folder = folder
        self.command = shlex.split(compiler or os.environ.get("PYPTO_TEST_CC", "cc -march=native -O2"))
        self.command += [
            "-ffp-contract=off",
            f"-I{kernels.INCLUDE_DIR}",
            f"-I{Path(pypto_tasks.__file__).parent / 'c'}",
        ]
        self.runner = shlex.split(os.environ.get("PYPTO_TEST_RUNNER", ""))
        self.objects = self.compile([*kernels.SUPPORT_SOURCES, Path(__file__).with_name("driver.c")])

    def compile(self, sources):
        def one(source):
            target = self.folder / f"{source.stem}.o"
            subprocess.run([*self.command, "-c", source, "-o", target], check=True)
            return target

        with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(one, sources))

    def link(self, functions):
        texts = [c_text(function, f"k{n}") for n, function in enumerate(functions)]
        table = "".join(f"extern const pt_kernel k{n};\n" for n in range(len(texts)))
        table += f"const pt_kernel *const kernels[] = {{{', '.join(f'&k{n}' for n in range(len(texts)))}}};\n"
        sources = [self.folder / "even.c", self.folder / "odd.c"]
        sources[0].write_text(PRELUDE + "".join(texts[::2]))
        sources[1].write_text(PRELUDE + "".join(texts[1::2]) + table)
        program = self.folder / "program"
        subprocess.run([*self.command, *self.compile(sources), *self.objects, "-lm", "-o", program], check=True)
        return program

    def __call__(self, cases):
        cases = list(cases)
        numbers = {function: n for n, function in enumerate(dict.fromkeys(run.function for run in cases))}
        request = b"".join(_request(run, numbers[run.function]) for run in cases)
        finished = subprocess.run(
            [*self.runner, self.link(numbers)], input=request, stdout=subprocess.PIPE, timeout=300
        )
        reply = io.BytesIO(finished.stdout)
        for run in cases:
            assert reply.tell() < len(finished.stdout), f"{run.label} ended with status {finished.returncode}"
            _read_reply(run, reply)
            run_in_numpy(run)
        return cases

    def agrees(self, cases):
        for run in self(cases):
            run.assert_same()


def _owners(args):
    return {id(owner(arg)): raw(arg) for arg in args if isinstance(arg, np.ndarray)}


def _request(run, kernel):
    owners = _owners(run.args)
    tensors = [arg for arg in run.args if isinstance(arg, np.ndarray)]
    scalars = [arg for arg in run.args if not isinstance(arg, np.ndarray)]
    parts = [np.int64([kernel, run.blocks, len(owners), len(tensors), len(scalars)])]
    for memory in owners.values():
        parts += [np.int64(memory.size), memory]
    for tensor in tensors:
        parts.append(np.int64([list(owners).index(id(owner(tensor))), offset_in_owner(tensor)]))
        parts += [np.int64([tensor.ndim, tensor.itemsize]), np.int64([tensor.shape, tensor.strides]).T]
    parts += [np.float32([scalar, 0]) if isinstance(scalar, float) else np.int64(scalar) for scalar in scalars]
    return b"".join(part.tobytes() for part in parts)


def _read_reply(run, reply):
    fault = np.frombuffer(reply.read(16 * 8), np.int64).tolist()
    run.fault, run.fault_numbers = fault[0], fault[3 : 3 + fault[2]]
    run.got = clone(run.args)
    for arg in run.args:
        if isinstance(arg, np.ndarray):
            low, high = np.frombuffer(reply.read(10 * 8), np.int64).reshape(2, 5)[:, : arg.ndim].tolist()
            run.footprints.append(list(zip(low, high, strict=True)))
    for memory in _owners(run.got).values():
        memory[:] = np.frombuffer(reply.read(memory.size), np.uint8)


def samples(dtype, shape, rng):
    """The dtype's edge cases, numbers near them, and random bits, in random order."""
    count = int(np.prod(shape))
    if dtype is DataType.BOOL:
        return rng.integers(0, 2, shape).astype(bool)
    noise = rng.integers(0, 256 if dtype.bits > 4 else 16, count * dtype.get_byte(), np.uint8).view(dtype.numpy)
    with np.errstate(all="ignore"):
        if dtype.is_float:
            edges = [0, 0.5, 1, 1.5, 2.5, 127.5, 65504, 65520, 2**-24, 2**-25, 2**-149, 2**31, 2**32, 2**63, 2**64]
            edges = np.float32([*edges, 3.4e38, np.inf, np.nan, 0.49999997, 8388607.5])
            edges, ordinary = np.concatenate([edges, -edges]), np.float32(rng.integers(-600, 600, count) / 4)
        else:
            low, high = dtype.limits
            edges = [0, 1, -1, 2, low, low + 1, high, high - 1, dtype.bits, dtype.bits - 1, 2**24 + 1, 2**53 + 1]
            edges, ordinary = np.uint64([n % 2**64 for n in edges]), rng.integers(-9, 40, count)
        edges, ordinary = rng.choice(edges, count).astype(dtype.numpy), ordinary.astype(dtype.numpy)
    pick = rng.integers(0, 3, count)
    return np.where(pick == 0, edges, np.where(pick == 1, ordinary, noise)).reshape(shape)


def small(dtype, shape, rng):
    """Whole numbers whose sums and products are exact in any order."""
    return rng.integers(0 if dtype.kind == "uint" else -3, 4, shape).astype(np.float32).astype(dtype.numpy)


def zeros(dtype, shape):
    return np.zeros(shape, dtype.numpy)
