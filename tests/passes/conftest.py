import numpy as np
import pytest


@pytest.fixture
def numbers():
    """Whole numbers that all differ, so that any sum is exact and any misplaced row shows."""
    return lambda rows: np.arange(rows * 8, dtype=np.float32).reshape(rows, 8)


@pytest.fixture
def zeros():
    return lambda rows=4: np.zeros((rows, 8), np.float32)
