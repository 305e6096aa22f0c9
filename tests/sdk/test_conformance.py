"""The conformance suite passes our backends, and fails wrong backends, runtimes and fabrics."""

import pytest

from pypto.ops import primitives
from pypto.ranks.planning import Planner
from pypto.testing import assert_conforms, conformance
from pypto.testing.__main__ import main
from pypto_backend_sim import SimBackend

BACKEND = """
    class Wrong(Rewriter):
        def rewrite(self, op):
            {}
            return self.keep(op)
    class Mine(Backend):
        name = "mine"
        requires = (properties.OUTLINED, properties.PRIMITIVE, properties.SIMPLIFIED, properties.SELF_CONTAINED)
        def load(self, directory, target, lowered):
            return installed().backends["sim"].load(directory, target, lambda: Wrong().program(lowered()))
    @hookimpl
    def pypto_backends():
        return [Mine()]
"""

RUNTIME = """
    from pypto_tasks.session import BaseSession
    class Late(BaseSession):
        def __init__(self, options):
            super().__init__(options, reclaims=True)
            self.queue = []
        def submit(self, task):
            self.admit(task)
            self.queue += [task] * bool(task.run)
            return task.id
        def access(self, *args, write=False):
            while self.queue:
                task = self.queue.pop(0)
                task.run(task)
        def finish(self):
            Late.access(self)
            return super().finish()
    class Mine(Late):
        {}
    @hookimpl
    def pypto_runtimes():
        return [Runtime("mine", "mine", Mine, (properties.SCOPES_PLACED, properties.DIRECTIONS))]
"""

FABRIC = """
    import attrs
    from pypto_tasks.local_world import LocalWorld
    class World(LocalWorld):
        {}
    class Mine(Fabric):
        name = "mine"
        def open(self, device_ids, target):
            return World(target)
    @hookimpl
    def pypto_fabrics():
        return [Mine()]
"""


def test_sim_conforms_and_the_cases_reach_the_primitives(monkeypatch):
    seen, load, plan = set(), SimBackend.load, Planner.run

    def watched(self, directory, target, lowered):
        seen.update(op.definition for function in lowered().functions.values() for op in function.body.walk())
        return load(self, directory, target, lowered)

    def watched_on_host(self, host, args):
        seen.update(op.definition for op in host.body.walk())
        plan(self, host, args)

    monkeypatch.setattr(SimBackend, "load", watched)
    monkeypatch.setattr(Planner, "run", watched_on_host)
    assert_conforms(backend="sim")
    assert {name for name in primitives.__all__ if getattr(primitives, name) not in seen} == {"move"}  # folded away


ASCEND_LACKS = {
    "a_tile_keeps_its_value_when_its_source_is_written [ascend, tensormap]": "[aliased-arguments]",
    "overlapping_arguments_order_tasks [ascend, tensormap]": "[aliased-arguments]",
    "a_kernel_prints [ascend, tensormap]": "pl.print has no effect on the chip",
}
"""The cases that `ascend` does not pass, with the words that say why."""


def test_the_backend_under_test_passes_every_case_but_those_that_it_is_known_to_lack(backend):
    outcomes = list(conformance.outcomes(backend, "tensormap"))
    if backend == "ascend":  # several ranks need the vendor's simulator, and have tests of their own
        outcomes = [outcome for outcome in outcomes if not outcome.title.startswith("ranks_")]
    lacking = {outcome.title: outcome.detail for outcome in outcomes if outcome.verdict != conformance.PASSED}
    expected = ASCEND_LACKS if backend == "ascend" else {}
    assert lacking.keys() == expected.keys(), lacking
    for title, words in expected.items():
        assert words in lacking[title]
    assert len(outcomes) - len(lacking) >= 23


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("if op.definition is primitives.convert: op = op.with_args(mode='rint')", "casts"),
        ("if op.definition is primitives.store: op = op.with_args(extent=op['tile'].shape)", "valid_box"),
        ("if op.definition is primitives.accumulate: return primitives.store(**op.args) or ()", "each_block"),
        ("if op.definition is primitives.barrier: return ()", "barrier"),
        ("if op.definition is primitives.allocate: op = op.with_args(init=None)", "memory_lives"),
        ("if op.definition is primitives.contract: raise UnsupportedError('no matmuls')", "matmuls"),
        ("if op.definition is primitives.argsort: raise KeyError", "sorts"),
        ("op = Op(op.definition, op.args, op.results, op.regions, None, op.effects)", "division"),
    ],
)
def test_a_wrong_backend_fails_where_its_sound_twin_passes(install, capsys, fault, case):
    for body, status, verdict in (("pass", 0, "passed"), (fault, 1, "FAILED")):
        install("acme-mine", BACKEND.format(body))
        assert main(["--backend", "mine", "--runtime", "tensormap", "-k", case]) == status
        assert capsys.readouterr().out.startswith(verdict)


def test_a_backend_may_refuse_barriers(install, capsys):
    install("acme-mine", BACKEND.format("if op.definition is primitives.barrier: raise UnsupportedError('none here')"))
    assert main(["--backend", "mine", "-k", "barrier"]) == 0
    assert capsys.readouterr().out.endswith("none here\n1 refused\n")


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("def finish(self): self.queue.sort(key=lambda t: len(t.waits_for)); return super().finish()", "program_order"),
        ("def access(self, *args, write): pass", "orchestration_reads"),
        ("def access(self, *args, write): write or super().access()", "orchestration_writes"),
        ("def admit(self, task): super().admit(task, infer=False)", "edges"),
        ("def allocate(self, *args, **more): return super().allocate(*args, **more) + 64", "memory_lives"),
        (
            "def finish(self):\n            try: return super().finish()\n            except Error: return Report()",
            "fail",
        ),
    ],
)
def test_a_wrong_runtime_fails_where_its_sound_twin_passes(install, fault, case):
    for body, verdict in (("pass", conformance.PASSED), (fault, conformance.FAILED)):
        install("acme-mine", RUNTIME.format(body))
        assert [outcome.verdict for outcome in conformance.outcomes("sim", "mine", case)] == [verdict]


@pytest.mark.parametrize(
    ("fault", "case"),
    [
        ("def clear(self, memory): pass", "starts_from_zeros"),
        ("def read(self, memory, offset, into): pass", "resident"),
        ("def allocate(self, m): super().allocate(m); self.copies[m] = self.copies[m][:1] * len(m.devices)", "store"),
        ("def run(self, all, o): return super().run([attrs.evolve(d, waits_for=()) for d in all[::-1]], o)", "hand_on"),
        ("def run(self, *args): raise UnsupportedError('not here')", "domain"),
        ("def run(self, *args): raise RunError('timed out', code='deadlock')", "deadlock"),
    ],
)
def test_a_wrong_fabric_fails_where_its_sound_twin_passes(install, capsys, fault, case):
    for body, status, verdict in (("pass", 0, "passed"), (fault, 1, "FAILED")):
        install("acme-mine", FABRIC.format(body))
        assert main(["--fabric", "mine", "--backend", "sim", "-k", case]) == status
        assert capsys.readouterr().out.startswith(verdict)


def test_a_backend_without_an_engine_may_refuse_ranks(install):
    install("acme-mine", BACKEND.format("raise KeyError(op.name)"))
    assert {outcome.verdict for outcome in conformance.outcomes("mine", None, "ranks_")} == {conformance.REFUSED}


def test_assert_conforms_names_the_failing_case(install):
    install("acme-mine", RUNTIME.format("def access(self, *args, write): pass"))
    with pytest.raises(AssertionError, match=r"orchestration_reads_what_a_task_wrote \[sim, mine\]"):
        assert_conforms(backend="sim", runtime="mine")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "nothing to check"),
        (["--runtime", "nope"], "unknown runtime"),
        (["--fabric", "nope"], "unknown fabric"),
        (["--backend", "sim", "-k", "?"], "no case"),
    ],
)
def test_checking_nothing_is_no_success(capsys, words, cause):
    with pytest.raises(SystemExit) as stop:
        main(words)
    assert stop.value.code == 2
    assert cause in capsys.readouterr().err
