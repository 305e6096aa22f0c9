"""`pypto new-plugin`: a small plugin that works, with its tests."""

from __future__ import annotations

import importlib.util
import keyword
import re
import string
from pathlib import Path

from pypto_core import API_VERSION, ConfigError

_TEMPLATES = Path(__file__).with_name("templates")
_PREFIX = re.compile(r"^pypto-((pass|op|backend|runtime|fabric)-(?=[a-z]))?")


def create(name: str, kind: str, directory: Path) -> Path:
    """Write the project `directory/name`. `pypto-op-soft-sign` holds `pl.op.soft_sign`, and so on for each kind."""
    short = _PREFIX.sub("", name)
    if not re.fullmatch(r"pypto(-[a-z][a-z0-9]*)(-[a-z0-9]+)*", name) or keyword.iskeyword(short):
        raise ConfigError(
            f"{name!r} cannot name a plugin",
            fix=f"start with pypto-, and go on in lower-case words with hyphens: pypto-{kind}-my-idea",
        )
    module = name.replace("-", "_")
    if importlib.util.find_spec(module):
        raise ConfigError(f"a module named {module} is already installed", fix="choose another name")
    words = {
        "distribution": name,
        "module": module,
        "name": short,
        "function": short.replace("-", "_"),
        "Title": short.title().replace("-", ""),
        "api_version": API_VERSION,
    }
    files = {
        "pyproject.toml": "pyproject.toml.in",
        f"{module}/__init__.py": f"{kind}.py.in",
        f"tests/test_{module}.py": f"{kind}_test.py.in",
    }
    project = directory / name
    try:
        project.mkdir(parents=True)
        for path, template in files.items():
            (project / path).parent.mkdir(exist_ok=True)
            text = string.Template((_TEMPLATES / template).read_text("utf-8")).substitute(words)
            (project / path).write_text(text, "utf-8")
    except OSError as failure:
        raise ConfigError(f"cannot create {project}: {failure}", fix="choose another name or --directory") from None
    return project
