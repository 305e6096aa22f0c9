"""The private names that upstream's tests import. Those that stand for its compiler's insides refuse to work."""

import dataclasses
import enum
import importlib
import sys
import types
from collections import namedtuple

from pypto.ops.chips import CHIPS


class NeedsUpstreamInsides(Exception):
    """The test asks about upstream's own passes or generated code."""


class Inside:
    """Can be imported and named in a decorator or an annotation. A call fails the test."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return Inside(f"{self._name}.{name}")

    def __call__(self, *args, **keywords):
        raise NeedsUpstreamInsides(self._name)


@dataclasses.dataclass
class RunResult:
    passed: bool
    test_name: str = ""
    error: str | None = None
    execution_time: float | None = None


def _chip_910b():
    """Upstream describes a chip as counts of dies, of clusters in each, and of cores in each of those."""

    def node(**fields):
        return type("Node", (), fields)

    cube, vector = CHIPS["a2a3"].cores
    cluster = node(core_counts={node(core_type="cube"): 1, node(core_type="vector"): vector // cube})
    return node(soc=node(die_counts={node(cluster_counts={cluster: cube}): 1}))


def _module(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        parent, _, child = name.rpartition(".")
        sys.modules[name] = module = types.ModuleType(name)
        setattr(_module(parent), child, module)
        return module


_INSIDES = {
    "pypto.backend.pto_backend": "_preprocess_ptoas_output _run_ptoas",
    "pypto.passes": (
        "auto_tile_matmul_l0 convert_tensor_to_tile_ops convert_to_ssa ctrl_flow_transform flatten_call_expr "
        "flatten_tile_nd_to_2d inline_functions lower_composite_ops normalize_stmt_structure optimize_orch_tensors "
        "outline_cluster_scopes outline_hierarchy_scopes outline_incore_scopes simplify unroll_loops"
    ),
    "pypto.pypto_core.passes": "l0_tile_chooser",
    "pypto.runtime": "compile_program",
    "pypto.runtime.device_runner": "build_orch_args_from_inputs compile_and_assemble execute_on_device validate_golden",
    "pypto.runtime.golden_writer": (
        "_data_dir_has_files _extract_compute_golden _materialize_tensors _save_data_files generate_golden_source"
    ),
    "pypto.runtime.runner": "_execute_on_device validate_persisted_outputs",
}


def install():
    levels = enum.Enum("LogLevel", "DEBUG INFO WARN ERROR FATAL EVENT NONE")
    working = {
        "pypto": {"LogLevel": levels},
        "pypto.backend": {"Backend": object, "Backend910B": types.SimpleNamespace(instance=_chip_910b)},
        "pypto.pypto_core": {
            "LogLevel": levels,
            "_set_thread_log_level": lambda level: None,
            "_clear_thread_log_level": lambda: None,
        },
        "pypto.pypto_core.ir": {"CoreType": types.SimpleNamespace(CUBE="cube", VECTOR="vector")},
        "pypto.pypto_core.passes": {"MemoryPlanner": enum.Enum("MemoryPlanner", "PYPTO DSA_RP PTOAS")},
        "pypto.runtime.runner": {
            "RunResult": RunResult,
            "_SWIMLANE_CLI_HELP": "not offered",
            "_SWIMLANE_FULL_LEVEL": 4,
            "_SWIMLANE_MAX_LEVEL": 4,
        },
        "pypto.runtime.tensor_spec": {"ScalarSpec": namedtuple("ScalarSpec", "name value ctype", defaults=["int64"])},
    }
    for module, names in working.items():
        vars(_module(module)).update(names)
    for module, names in _INSIDES.items():
        vars(_module(module)).update({name: Inside(f"{module}.{name}") for name in names.split()})
