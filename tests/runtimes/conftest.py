"""`drive` plays one script against either form of a runtime, so that every test here holds both to one rule."""

import contextlib
import ctypes

import numpy as np
import pytest

from pypto_backend_cpu import abi, support
from pypto_backend_cpu.executable import NativeProgram, open_runtime
from pypto_backend_cpu.manifest import Manifest
from pypto_backend_cpu.workshop import Workshop
from pypto_core import RunOptions, Task
from pypto_core.plugins import installed
from pypto_tasks.regions import address_of, region_of, view_at

Tensors, Scalars = ctypes.POINTER(abi.Tensor), ctypes.POINTER(abi.Scalar)
Orchestration = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, Tensors, Scalars)
KernelBody = ctypes.CFUNCTYPE(None, Tensors, Scalars, ctypes.c_void_p)


class Kernel(ctypes.Structure):
    _fields_ = (
        ("run", KernelBody),
        ("footprint", ctypes.c_void_p),
        ("scratch_bytes", ctypes.c_int64),
        ("members", ctypes.c_int),
        ("waits", ctypes.c_int),
    )


class Program(ctypes.Structure):
    _fields_ = (
        ("entry", Orchestration),
        *((name, ctypes.c_int) for name in ("tensors", "scalars", "sites", "prints", "streak")),
        ("writes", ctypes.c_char_p),
    )


class StoppedError(Exception):
    pass


def pointer_to(kind, items):
    return (kind * len(items))(*items)


def chars(values):
    return ctypes.create_string_buffer(bytes(values))


class NativeSession:
    """A `Session` over a runtime's C form. Its kernels call back into Python, and take integer scalars."""

    def __init__(self):
        self.sites, self.problems, self.kept, self.graphs, self.buffers = [], [], [], {}, []

    def callback(self, kind, function):
        def guarded(*arguments):
            try:
                function(*arguments)
            except StoppedError:
                pass
            except BaseException as problem:
                self.problems.append(problem)

        self.kept.append(kind(guarded))
        return self.kept[-1]

    def ask(self, method, *arguments):
        self.kept.append(arguments)
        if getattr(self.vtable, method)(self.run, *arguments):
            raise StoppedError

    def site(self, span, name=""):
        self.sites.append([span, name, (), ()])
        return len(self.sites) - 1

    def tensor(self, view):
        start = region_of(view).start
        homes = (buffer for low, size, buffer in reversed(self.buffers) if low <= start < low + size)
        return abi.Tensor(address_of(view), view.shape, view.strides, view.ndim, view.itemsize, next(homes, None))

    def arguments(self, tensors, scalars):
        return pointer_to(abi.Tensor, [self.tensor(view) for view in tensors]), pointer_to(
            abi.Scalar, [(n,) for n in scalars]
        )

    def allocate(self, size, name, span, *, manual_dep):
        tensor = abi.Tensor(shape=(size,), rank=1, itemsize=1)
        self.ask("allocate", tensor, self.site(span, name), manual_dep * abi.MANUAL_DEP)
        self.buffers.append((tensor.data, size, tensor.buffer))
        return view_at(tensor.data, (size,), (1,), np.dtype(np.uint8), owner=None)

    def open_scope(self, span, *, manual):
        self.ask("open_scope", self.site(span), manual)

    def close_scope(self):
        self.ask("close_scope")

    def submit(self, task):
        def run(tensors, scalars, strand):
            views = [
                view_at(tensors[n].data, like.shape, like.strides, like.dtype, owner=None)
                for n, like in enumerate(task.tensors)
            ]
            task.run(Task(task.launch, None, views, [scalars[n].i for n in range(len(task.scalars))]))

        kernel = Kernel(self.callback(KernelBody, run), members=1)
        sources = [-1 if source is None else source for source in task.launch.scalar_sources]
        launch = abi.Launch(
            kernel=ctypes.addressof(kernel) if task.run else None,
            site=self.site(task.launch.span, task.launch.name),
            tensor_count=len(task.tensors),
            scalar_count=len(task.scalars),
            directions=chars(direction.value for direction in task.launch.directions),
            writes=chars(task.launch.writes),
            scalar_sources=pointer_to(ctypes.c_int, sources) if sources else None,
        )
        deps = pointer_to(ctypes.c_int64, task.deps)
        native = abi.Task(ctypes.pointer(launch), *self.arguments(task.tensors, task.scalars), deps, len(deps), 1)
        self.kept.append(kernel)
        self.ask("submit", native)
        return native.id

    def access(self, element, name, span, *, write):
        self.ask("access", self.site(span, name), self.tensor(element), address_of(element), write)

    def call_graph(self, key, tensors, writes, scalars, body, span):
        self.body = body
        if key not in self.graphs:
            self.graphs[key] = ctypes.cast(self.callback(Orchestration, lambda *_: self.body()), ctypes.c_void_p)
        graph = abi.Graph(self.graphs[key], self.site(span, key), len(tensors), len(scalars), chars(writes))
        self.ask("call_graph", graph, *self.arguments(tensors, scalars))


@pytest.fixture(scope="session")
def libraries():
    """Each runtime's C form, by name."""
    libraries = {}
    for name in ("tensormap", "host-build-graph"):
        with contextlib.closing(Workshop()) as workshop:
            file = support.runtime_library(installed().runtimes[name], workshop)
            workshop.start()
            workshop.finish()
            libraries[name] = open_runtime(ctypes.CDLL(str(file)))
    return libraries


def drive_native(library, runtime, script, arrays, options):
    session = NativeSession()

    def entry(vtable, run, strand, tensors, scalars):
        session.vtable, session.run = abi.Runtime.from_address(vtable), run
        for n, array in enumerate(arrays):
            region = region_of(array)
            session.buffers.append((region.start, region.reach, tensors[n].buffer))
        script(session)

    program = Program(session.callback(Orchestration, entry), len(arrays))
    manifest = Manifest("", "", "", "", [("INT32", True)] * len(arrays), session.sites)
    native = NativeProgram(manifest, runtime, ctypes.addressof(program), library)
    native.always_share = True
    report = native(arrays, options)
    assert not session.problems
    return report


@pytest.fixture(params=["python", "c"], scope="session")
def drive(request):
    """`drive(runtime, script, *arrays, **options)` calls `script(session)`. The arrays are the INT32 arguments."""

    def play(name, script, *arrays, **settings):
        runtime, options = installed().runtimes[name], RunOptions(report=True, threads=3, **settings)
        if request.param == "c":
            return drive_native(libraries[name], runtime, script, arrays, options)
        session = runtime.start(options)
        script(session)
        return session.finish()

    libraries = request.getfixturevalue("libraries") if request.param == "c" else {}
    return play
