"""What the README, the manual and the examples teach ports back. `tests/test_llm.py` has the language model."""

import re
import runpy
from pathlib import Path

import pytest

from pypto.findings import CHECK
from pypto.host.interception import Interceptor, intercepted
from pypto.runtime import RunConfig
from pypto_portable.inspection import findings_of

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def programs_of(page):
    """Its whole scripts. The other examples are fragments, parts of plugins, or need upstream's later dialect."""
    examples = re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text("utf-8"))
    examples = [code for code in examples if "pl.constexpr" not in code and "pypto.torch" not in code]
    return [code for code in examples if "import pypto.language as pl" in code and "\nassert " in code]


SCRIPTS = {
    "quickstart": (ROOT / "examples" / "quickstart.py").read_text("utf-8"),
    **{f"{page.stem}-{n}": code for page in PAGES for n, code in enumerate(programs_of(page), 1)},
}


class PortableFirst(Interceptor):
    """Before each run, whichever backend the script asks for, runs copies of its arguments with `portable=True`."""

    def __init__(self):
        self.programs, self.findings = [], []

    def compiling(self, program, settings):
        """For a script that only compiles."""
        self.programs.append(program)
        self.findings += findings_of(program, settings.target)

    def run(self, compiled, execute, args):
        if not compiled.settings.target[CHECK]:
            copies = [arg.copy() if hasattr(arg, "copy") else arg for arg in args]
            compiled.run(*copies, config=RunConfig(backend="sim", portable=True))
            return execute()
        report = execute()
        self.findings += report.check_warnings
        return report


@pytest.mark.filterwarnings("ignore:upstream refuses a call of a Graph function")
@pytest.mark.parametrize("name", SCRIPTS)
def test_an_example_has_no_finding(name, tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_BACKEND", "sim")
    monkeypatch.chdir(tmp_path)
    for source in re.findall(r'"(\w+\.cpp)"', SCRIPTS[name]):  # the reader's own file, which a stand-in replaces
        (tmp_path / source).write_text("// An external kernel.\n")
    script = tmp_path / "example.py"
    script.write_text(SCRIPTS[name], "utf-8")
    with intercepted(checker := PortableFirst()):
        runpy.run_path(str(script), run_name="__main__")
    assert checker.programs
    unexpected = [f for f in checker.findings if not (name.startswith("graphs") and "a Graph function" in f.message)]
    assert not unexpected, "\n\n".join(map(str, unexpected))
