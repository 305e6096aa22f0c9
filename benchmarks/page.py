"""What a run page adds to a checked run, in CPU time. Name a directory to keep the pages."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from checker import stages

from pypto.runtime import RunConfig

with tempfile.TemporaryDirectory() as scratch:
    for tasks in (3_000, 30_000):
        args, folder = np.ones((3, tasks // 2, 32), np.float32), Path(*sys.argv[1:] or [scratch], str(tasks))
        seconds = []
        for config in (RunConfig(check=True), RunConfig(trace_dir=folder)):
            started = time.process_time()
            stages(*args, config=config)
            seconds.append(time.process_time() - started)
        megabytes = (folder / "stages.html").stat().st_size / 1e6
        print(f"{tasks:,} tasks: checked {seconds[0]:.1f} s, with a page {seconds[1]:.1f} s, of {megabytes:.1f} MB")
