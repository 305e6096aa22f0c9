"""What the README, the manual and the first example teach ports back."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
PAGES = ("README", *(f"docs/{page}" for page in ("language", "scopes", "spmd", "graphs", "running", "portability")))


def examples_of(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / f"{page}.md").read_text("utf-8"))


SCRIPTS = {
    "quickstart": (ROOT / "examples" / "quickstart.py").read_text("utf-8"),
    **{f"{page}-{n}": code for page in PAGES for n, code in enumerate(examples_of(page), 1)},
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_example_has_no_finding(name, tmp_path, monkeypatch):
    """Each run is inspected, whichever backend the script asks for."""
    from pypto.host.interception import Interceptor, intercepted
    from pypto_portable.inspection import findings_of

    findings, compiled = [], []

    class Inspector(Interceptor):
        def compiling(self, program, settings):
            compiled.append(program)
            findings.extend(findings_of(program, settings.target))

    monkeypatch.setenv("PYPTO_BACKEND", "sim")
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text(SCRIPTS[name], "utf-8")
    with intercepted(Inspector()):
        runpy.run_path(str(script), run_name="__main__")
    assert compiled
    assert not findings, "\n\n".join(map(str, findings))
