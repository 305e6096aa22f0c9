import numpy as np
import pytest


@pytest.fixture(params=[True, False], ids=["faulty", "sound"])
def faulty(request):
    return request.param


@pytest.fixture
def judged(faulty, run_checked, reported):
    """Run one of a pair of twins. The faulty one has exactly one finding, and the sound one has none."""

    def judge(program, args, kind, *words):
        if not faulty:
            return run_checked(program, *args)
        with reported(kind, *words) as caught:
            run_checked(program, *args)
        assert len(caught.value.findings) == 1, caught.value
        return None

    return judge


@pytest.fixture
def tensors():
    """FP32 tensors of 32 columns, one for each count of rows."""
    return lambda *rows: [np.ones((count, 32), np.float32) for count in rows]
