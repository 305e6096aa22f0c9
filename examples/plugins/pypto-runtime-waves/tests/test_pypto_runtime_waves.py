import threading

import numpy as np
from pypto_runtime_waves import WaveSession

from pypto.testing import assert_conforms
from pypto_core import ArgDirection, Launch, RunOptions, Task


def test_it_conforms():
    assert_conforms(runtime="waves")


def test_tasks_that_share_nothing_run_at_once():
    meeting, memory = threading.Barrier(2, timeout=30), np.zeros((2, 8))
    launch = Launch("meet", None, (ArgDirection.OutputExisting,), (True,))

    def meet(task):
        meeting.wait()
        task.tensors[0][:] = task.id + 1

    session = WaveSession(RunOptions())
    for row in memory:
        session.submit(Task(launch, meet, [row]))
    session.finish()
    assert memory[:, 0].tolist() == [1, 2]
