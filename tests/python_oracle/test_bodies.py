"""Generated bodies give what CPython gives, or are refused at their line. `sweep.py` runs more, and shrinks them."""

import pytest

from pypto.runtime import RunConfig

from . import isolation
from .cases import case_of
from .comparison import ACCEPTED, FAULT, FLOOR, compare

SEEDS = {"sim": range(100), "cpu": range(100, 110)}


def test_bodies_mean_what_cpython_makes_of_them(backend, runtime):
    if backend not in SEEDS:
        pytest.skip("the chip lacks instructions for several of the dtypes")
    config, seeds = RunConfig(backend=backend, runtime=runtime), SEEDS[backend]
    outcomes = dict(zip(seeds, isolation.outcomes(lambda seed: compare(case_of(seed), config), seeds), strict=True))
    faults = {seed: outcome.cause for seed, outcome in outcomes.items() if outcome.verdict == FAULT}
    assert not faults, f"see `python tests/python_oracle/sweep.py --backend {backend} --runtime {runtime} --show SEED`"
    assert sum(outcome.verdict == ACCEPTED for outcome in outcomes.values()) >= FLOOR * len(seeds)
