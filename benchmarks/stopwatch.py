"""Runs a script, and writes down how much of its time was the SDK's: `stopwatch.py OUT.json SCRIPT ARGS...`.

It samples the stack and patches nothing, so it measures any release in the same way.
"""

import atexit
import importlib.util
import json
import os
import resource
import runpy
import signal
import sys
import time

import numpy  # noqa: F401  # the scripts need it themselves, whoever imports it first

PACKAGE = os.path.dirname(importlib.util.find_spec("pypto").origin) + os.sep
STAGES = ("script", "importing", "compiling", "running")


def stage_of(frame):
    functions = []
    while frame:
        if frame.f_code.co_filename.startswith(PACKAGE):
            functions.append(frame.f_code.co_name)
        frame = frame.f_back
    if not functions:
        return "script"
    if functions[-1] == "<module>":
        return "importing"
    return "running" if "_execute" in functions and "_executable" not in functions else "compiling"


class Stopwatch:
    """Gives the time since the last sample to the stage of this one. Native code delays a sample, but not past it."""

    def __init__(self):
        self.wall, self.cpu = dict.fromkeys(STAGES, 0.0), dict.fromkeys(STAGES, 0.0)
        self._last = time.perf_counter(), time.process_time()

    def sample(self, _signal, frame):
        stage, now = stage_of(frame), (time.perf_counter(), time.process_time())
        self.wall[stage] += now[0] - self._last[0]
        self.cpu[stage] += now[1] - self._last[1]
        self._last = now

    def write(self, file):
        signal.setitimer(signal.ITIMER_REAL, 0)
        compilers = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.cpu["compiling"] += compilers.ru_utime + compilers.ru_stime
        with open(file, "w") as out:
            json.dump({"wall": self.wall, "cpu": self.cpu}, out)


def main():
    stopwatch, (_, out, *command) = Stopwatch(), sys.argv
    atexit.register(stopwatch.write, out)  # it runs last, so a wait for the compiler at the exit counts
    signal.signal(signal.SIGALRM, stopwatch.sample)
    signal.setitimer(signal.ITIMER_REAL, 0.004, 0.004)
    if command[0] == "-m":
        sys.argv, sys.path[0] = command[1:], os.getcwd()
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = command, os.path.dirname(os.path.abspath(command[0]))
        runpy.run_path(os.path.abspath(command[0]), run_name="__main__")


if __name__ == "__main__":
    main()
