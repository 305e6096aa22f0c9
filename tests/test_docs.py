"""Every Python example in the manual runs as a script of its own, and checks its own result."""

import ast
import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parent.parent / "docs"
PAGES = ("language", "scopes", "spmd", "graphs", "running", "external", "debugging")


def examples_of(page):
    return re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL | re.MULTILINE)


EXAMPLES = {f"{page}-{n}": code for page in PAGES for n, code in enumerate(examples_of(page), 1)}


@pytest.mark.parametrize("page", PAGES)
def test_a_page_has_examples_and_each_asserts(page):
    assert examples_of(page)
    for code in examples_of(page):
        assert any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(code)))


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, backend, runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_BACKEND", backend)
    monkeypatch.setenv("PYPTO_RUNTIME", runtime)
    monkeypatch.chdir(tmp_path)
    for source in re.findall(r'"(\w+\.cpp)"', EXAMPLES[name]):  # the reader's own file, which a stand-in replaces here
        (tmp_path / source).write_text("// An external kernel.\n")
    script = tmp_path / "example.py"
    script.write_text(EXAMPLES[name], "utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere_and_no_section_is_empty(page):
    text = re.sub(r"(?ms)^```.*?^```", "code", page.read_text("utf-8"))
    assert not re.findall(r"(?m)^## .*\s*(?:^## |\Z)", text)
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", re.sub(r"`.*?`", "", text)):
        target = (page.parent / file if file else page).read_text("utf-8")
        titles = re.findall(r"(?m)^#+ (.*)", target)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
