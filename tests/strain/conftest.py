import os
import resource
import subprocess
import sys

import pytest


@pytest.fixture
def start(tmp_path):
    """Start a script in a process of its own, under resource limits, with a cache that only this test uses."""

    def started(text, limits=None, **environment):
        script = tmp_path / f"script{abs(hash(text))}.py"
        if not script.exists():
            script.write_text(text, "utf-8")

        def limit():
            for kind, most in (limits or {}).items():
                resource.setrlimit(kind, (most, most))

        environment = {**os.environ, "PYPTO_CACHE_DIR": str(tmp_path / "cache"), **environment}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([sys.executable, script], env=environment, cwd=tmp_path, preexec_fn=limit, **pipes)

    return started


@pytest.fixture
def output_of(start):
    return lambda *args, **more: start(*args, **more).communicate()[0].strip()
