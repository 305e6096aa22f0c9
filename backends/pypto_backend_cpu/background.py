"""Runs commands on all cores while Python goes on, and never for longer than this process lives.

A shell steers them, since a thread would wait for the interpreter's lock and be lost in a fork. They share a process
group with a watchdog, which reads a pipe that only this process holds. However that ends, the pipe closes, and the
watchdog ends the group and removes its files.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]

_SHELL = "/bin/sh"
_WATCHDOG = "trap '' TERM; read line; kill 0; command -p rm -rf -- \"$1\""
_STEERING = """\
run() { # The first worker to create a command's log runs that command.
  number=$1; shift
  [ -e "$folder/failed" ] || ! true 2>/dev/null >"$folder/$number.log" ||
    "$@" 2>>"$folder/$number.log" || { echo "$number $?" >>"$folder/failed"; exit; }
}
set -C
"""
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

_lifelines: set[int] = set()


def _close_lifelines() -> None:
    """A forked child must not keep its parent's commands alive."""
    while _lifelines:
        os.close(_lifelines.pop())


os.register_at_fork(after_in_child=_close_lifelines)


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Failure(NamedTuple):
    """How a command has failed."""

    status: int
    messages: str


class Job:
    """Commands with a folder for their files. Call `start` once, and `close` in any case."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="pypto-")).absolute()
        self._owner = os.getpid()
        self._group = self._shell = self._lifeline = 0

    def start(self, *stages: Sequence[Command]) -> None:
        """The commands of one stage run side by side, and start in order. A failure ends the job."""
        if not any(stages):
            (self.folder / "ended").touch()
            return
        script = self.folder / "steer.sh"
        script.write_bytes(os.fsencode(self._script(stages)))
        watched, self._lifeline = os.pipe()
        _lifelines.add(self._lifeline)
        try:
            self._group = _spawn(["-c", _WATCHDOG, "pypto-watchdog", self.folder], group=0, stdin=watched)
        finally:
            os.close(watched)
        self._shell = _spawn([script], self._group)

    def _script(self, stages: Sequence[Sequence[Command]]) -> str:
        lines, count = [f"folder={shlex.quote(str(self.folder))}", _STEERING], 0
        for commands in filter(None, stages):
            lines.append("work() {")
            lines += [f"  run {count + n} {shlex.join(map(str, command))}" for n, command in enumerate(commands)]
            lines += ["}", "work & " * min(cpu_count(), len(commands)) + "wait"]
            count += len(commands)
        return "\n".join([*lines, 'true >"$folder/ended"\n'])

    def wait(self) -> Failure | None:
        """Until all commands have ended."""
        if self._shell:
            _reap(self._shell)
            self._shell = 0
        if (self.folder / "failed").exists():
            number, status = (self.folder / "failed").read_text().split()[:2] or ("", "1")
            log = self.folder / f"{number}.log"
            return Failure(int(status), log.read_text(errors="replace") if number else "")
        return None if (self.folder / "ended").exists() else Failure(1, "it was stopped, or its files were removed")

    def close(self) -> None:
        """End whatever still runs, and remove the folder. In a forked child, those are the parent's, and stay."""
        if os.getpid() != self._owner:
            return
        if self._group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)
        for process in filter(None, (self._shell, self._group)):
            _reap(process)
        if self._lifeline:
            _lifelines.discard(self._lifeline)
            os.close(self._lifeline)
        self._group = self._shell = self._lifeline = 0
        shutil.rmtree(self.folder, ignore_errors=True)


def _spawn(arguments: Command, group: int, stdin: int | None = None) -> int:
    """Start a shell in a process group, or in one of its own for 0. It holds none of our standard streams."""
    streams = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0) if stdin is None else (os.POSIX_SPAWN_DUP2, stdin, 0),
        *((os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)),
    ]
    words = [_SHELL, *map(str, arguments)]
    return os.posix_spawn(
        _SHELL, words, os.environ, file_actions=streams, setpgroup=group, setsigdef=_IGNORED_BY_PYTHON, setsigmask=()
    )


def _reap(process: int) -> None:
    with contextlib.suppress(ChildProcessError):  # the script ignores SIGCHLD, or has waited for any child
        os.waitpid(process, 0)
