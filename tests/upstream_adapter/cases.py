"""Runs one of upstream's `PTOTestCase` objects on this SDK. Their harness leaves the verdict to us."""

import copy

import numpy as np

from pypto import ir
from pypto.host.tensors import as_array
from pypto.runtime import TensorSpec


def mismatch(name, actual, expected, rtol, atol):
    """What is wrong with an output, or None. Upstream's cases mark an undefined element with NaN."""
    actual, expected = (as_array(tensor).astype(np.float64) for tensor in (actual, expected))
    if actual.shape != expected.shape:
        return f"`{name}` has the shape {actual.shape}, not {expected.shape}"
    defined = ~np.isnan(expected)
    if not defined.any():
        return f"no element of `{name}` is defined, so nothing was compared"
    wrong = np.argwhere(defined & ~np.isclose(actual, expected, rtol=rtol, atol=atol))
    if not len(wrong):
        return None
    first = tuple(wrong[0].tolist())
    return f"`{name}` is wrong in {len(wrong)} of {actual.size}: {first} is {actual[first]}, not {expected[first]}"


def mismatches(case, platform, backend=None):
    """Compile and run a case, and compare each output with the case's own reference and tolerances."""
    specs = case.tensor_specs
    tensors = {s.name: TensorSpec(s.name, s.shape, s.dtype.torch_dtype, s.init_value).create_tensor() for s in specs}
    expected = copy.deepcopy(tensors)
    case.compute_expected(expected)
    # A device's name would only add a warning, and a second compilation of the same program.
    simulated = platform.removesuffix("sim") + "sim"
    compiled = ir.compile(case.get_program(), platform=simulated, backend_type=case.get_backend_type(), backend=backend)
    compiled(*tensors.values(), *(scalar.value for scalar in case.scalar_specs))
    outputs = [spec.name for spec in specs if spec.is_output]
    found = [mismatch(name, tensors[name], expected[name], case.config.rtol, case.config.atol) for name in outputs]
    return [text for text in found if text] if outputs else ["the case has no output"]
