import numpy as np
import pytest

import pypto


@pytest.fixture(params=[True, False], ids=["faulty", "sound"])
def faulty(request):
    return request.param


@pytest.fixture
def judged(faulty, run_checked, reported):
    """Run one of a pair of twins. The faulty one has exactly one finding, and the sound one has none."""

    def judge(program, args, kind, *words, **options):
        if not faulty:
            return run_checked(program, *args, **options)
        with reported(kind, *words) as caught:
            run_checked(program, *args, **options)
        assert len(caught.value.findings) == 1, caught.value
        return None

    return judge


@pytest.fixture
def tensors():
    """FP32 tensors of 32 columns, one for each count of rows."""
    return lambda *rows: [np.ones((count, 32), np.float32) for count in rows]


@pytest.fixture
def warned(faulty, run_checked, rejected):
    """As `judged`, where the one finding is a warning. In the sound twin, any warning is an error."""

    def judge(program, args, kind, *words, **options):
        if not faulty:
            assert run_checked(program, *args, **options).check_warnings == ()
            return
        with pytest.warns(pypto.PyptoWarning) as caught:
            (finding,) = run_checked(program, *args, **options).check_warnings
        assert (finding.kind, finding.severity) == (kind, "warning")
        assert [str(warning.message) for warning in caught] == [str(finding)]
        with rejected(*words):  # which looks for the marked lines and the words
            raise pypto.Error(str(finding))

    return judge
