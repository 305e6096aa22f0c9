"""One checked run finds whatever trying all schedules does. `sweep.py` runs more programs, and shows any one."""

import collections

from .comparison import CLEAN, FALSE_ALARM, FOUND, MISSED, verdict
from .explorer import faults_of
from .steps import ADD, GET, PUT, WAIT_EQ, WAIT_GE, Step


def test_no_fault_is_missed_and_few_sound_programs_are_blamed():
    seeds = collections.defaultdict(list)
    for seed in range(200):
        seeds[verdict(seed)].append(seed)
    assert seeds[MISSED] == []
    assert min(len(seeds[FOUND]), len(seeds[CLEAN])) > 60
    assert len(seeds[FALSE_ALARM]) < 0.05 * len(seeds[CLEAN])


def test_the_explorer_knows_a_race_and_a_deadlock():
    put, get, add = Step(PUT, 1, 0), Step(GET, 1, 0), Step(ADD, 1, 0, 1)
    assert faults_of({(0, 0): [put, add], (1, 0): [Step(WAIT_GE, 1, 0, 1), get]}) == set()
    assert faults_of({(0, 0): [add, put], (1, 0): [Step(WAIT_GE, 1, 0, 1), get]}) == {"race"}
    assert faults_of({(0, 0): [add, add], (1, 0): [Step(WAIT_EQ, 1, 0, 1)]}) == {"deadlock"}
