"""Finding the C compiler."""

import os
import shlex

import pytest

from pypto_backend_cpu import CpuBackend, toolchain


@pytest.mark.parametrize(
    ("setting", "words"),
    [("no-such-compiler", "not installed"), ("false", "status 1"), ("true", "no output"), ("cc 'open", "no command")],
)
def test_a_compiler_that_does_not_work_is_explained(monkeypatch, setting, words):
    monkeypatch.setenv("CC", setting)
    assert words in CpuBackend().unavailable()


def test_no_compiler_at_all(monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert CpuBackend().unavailable() == "no C compiler is installed"


def test_a_compiler_is_tried_once_and_flags_are_part_of_its_identity(monkeypatch):
    plain = toolchain.compiler()
    monkeypatch.setenv("CC", shlex.join([*plain.command, "-DPYPTO_TEST"]))
    assert toolchain.compiler().identity != plain.identity
    assert CpuBackend().unavailable() == ""
    toolchain._why_broken.cache_clear()
    monkeypatch.delattr(os, "posix_spawn")
    assert CpuBackend().unavailable() == ""
