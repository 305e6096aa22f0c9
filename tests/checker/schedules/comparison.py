"""The checker's one run of a random program, against all its schedules."""

from .explorer import faults_of
from .interpreter import findings_of
from .steps import random_program

VERDICTS = FOUND, MISSED, CLEAN, WARNED, FALSE_ALARM = (
    "found",
    "missed",
    "clean",
    "sound, with a warning",
    "false alarm",
)


def verdict(seed):
    """Of a race and a deadlock, one is enough: the deadlock may end the run first, or come of the race."""
    program = random_program(seed)
    findings = findings_of(program)
    errors = {finding.kind for finding in findings if finding.severity == "error"}
    if faults := faults_of(program):
        return FOUND if errors & faults else MISSED
    if errors:
        return FALSE_ALARM
    return WARNED if findings else CLEAN
