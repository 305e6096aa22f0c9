import pytest

from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig


def on_ranks(count):
    """Device ids are only names, so these do not start at 0."""
    return DistributedConfig(device_ids=list(range(5, 5 + count)))


@pytest.fixture
def launch(run):
    """Compile a host function, run it once on so many ranks, and return its report."""
    return lambda program, *args, ranks, **more: run(program, *args, distributed_config=on_ranks(ranks), **more)


@pytest.fixture
def launch_once(compute):
    """As `launch`, under one runtime only."""
    return lambda program, *args, ranks, **more: compute(program, *args, distributed_config=on_ranks(ranks), **more)


@pytest.fixture
def config_of(backend):
    return lambda ranks, **more: RunConfig(backend=backend, distributed_config=on_ranks(ranks), **more)


@pytest.fixture
def on_sim():
    """A config for what the host alone decides."""
    return lambda ranks, **more: RunConfig(backend="sim", distributed_config=on_ranks(ranks), **more)
