"""The disk cache among many processes, kills, damage and disks that take nothing."""

import os
import resource
import signal

import pytest

import pypto
from pypto import cache

TRIPLE = """
import numpy as np
import pypto
import pypto.language as pl

@pl.jit
def triple(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = x * 3.0

y = np.zeros((4, 8), np.float32)
try:
    triple(np.full((4, 8), 2, np.float32), y)
    print(y.sum())
except pypto.Error as error:
    print(error)
"""
RIGHT = str(4 * 8 * 2 * 3.0)
KILLED_WHILE_BUILDING = """
import os, signal
from pypto import cache

def build(directory):
    (directory / "data").write_text("ha")
    os.kill(os.getpid(), signal.SIGKILL)

cache.entry("key", build)
"""
# Permission bits do not bind root, so an audit hook stands in for the disk.
READ_ONLY_WHEN_ASKED = """
import errno, os, sys

def refuse_writes(event, args):
    is_write = event in ("os.mkdir", "os.utime", "os.rename") or (event == "open" and args[2] & os.O_ACCMODE)
    if is_write and str(args[0]).startswith(os.environ["PYPTO_CACHE_DIR"]):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

if "READ_ONLY" in os.environ:
    sys.addaudithook(refuse_writes)
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def writing(contents):
    return lambda directory: (directory / "data").write_bytes(contents)


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_processes_share_a_cold_cache_and_survive_its_damage(backend, start, output_of, root):
    processes = [start(TRIPLE, PYPTO_BACKEND=backend) for _ in range(2)]
    assert {process.communicate()[0].strip() for process in processes} == {RIGHT}
    entries = [entry for entry in (root / "programs").iterdir() if not entry.name.startswith(".")]
    newest = max(entries, key=lambda entry: entry.stat().st_mtime_ns)
    for file in newest.iterdir():
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    processes = [start(TRIPLE, PYPTO_BACKEND=backend) for _ in range(5)]
    assert {process.communicate()[0].strip() for process in processes} == {RIGHT}

    full = output_of(TRIPLE + "\n", {resource.RLIMIT_FSIZE: 0}, PYPTO_BACKEND=backend)
    assert "PYPTO_CACHE_DIR" in full and "Traceback" not in full


@pytest.mark.parametrize("backend", ["sim", "cpu"])
def test_a_read_only_cache_serves_what_it_has_and_names_what_it_cannot_take(backend, output_of):
    script = READ_ONLY_WHEN_ASKED + TRIPLE
    assert output_of(script, PYPTO_BACKEND=backend) == RIGHT
    assert output_of(script, PYPTO_BACKEND=backend, READ_ONLY="1") == RIGHT
    missed = output_of(script.replace("3.0", "4.0"), PYPTO_BACKEND=backend, READ_ONLY="1")
    assert "Read-only file system" in missed and "PYPTO_CACHE_DIR" in missed and "Traceback" not in missed


def test_a_kill_in_the_middle_leaves_no_entry(start, root):
    assert start(KILLED_WHILE_BUILDING).wait() == -signal.SIGKILL
    assert (cache.entry("key", writing(b"whole")) / "data").read_bytes() == b"whole"


@pytest.mark.parametrize("damage", [lambda file: file.write_bytes(b"wrong"), os.unlink])
def test_a_damaged_entry_is_built_again(root, damage):
    damage(cache.entry("key", writing(b"right")) / "data")
    assert (cache.entry("key", writing(b"again")) / "data").read_bytes() == b"again"
    assert (cache.entry("key", writing(b"never")) / "data").read_bytes() == b"again"


def test_it_is_private_and_refuses_a_directory_that_others_can_write(root, rejected):
    cache.entry("key", writing(b""))
    assert root.stat().st_mode & 0o077 == (root / "programs").stat().st_mode & 0o077 == 0
    (root / "programs").chmod(0o777)
    with rejected("another user", "PYPTO_CACHE_DIR"):
        cache.entry("key", writing(b""))


def test_the_least_recently_used_entries_go(root, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_LIMIT_MB", "1")
    for number in range(12):
        os.utime(cache.entry(f"key{number}", writing(bytes(200_000))), (number, number))
        cache.entry("key0", writing(b"evicted"))
    kept = {file.parent.name: file.stat().st_size for file in root.glob("programs/*/data")}
    assert sum(kept.values()) <= 1 << 20
    assert kept["key0"] == kept["key11"] == 200_000


def test_a_place_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with pytest.raises(pypto.Error, match=r"(?s)file/cache cannot be used.*PYPTO_CACHE_DIR"):
        cache.entry("key", writing(b""))
