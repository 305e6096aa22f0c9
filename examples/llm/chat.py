"""Applies a model's chat template, with what `transformers` offers to such templates."""

from __future__ import annotations

import datetime
import json
import re
from typing import NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment


def rendered(template: str, messages: list[dict], special_tokens: dict[str, str]) -> str:
    """The text of a chat, up to where the model is to answer."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    # A `generation` block only marks the model's own words, for training.
    template = re.sub(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})", r"\1with\2", template)
    try:
        return environment.from_string(template).render(
            messages=messages,
            tools=None,
            documents=None,
            add_generation_prompt=True,
            raise_exception=_raise,
            strftime_now=datetime.datetime.now().strftime,
            **special_tokens,
        )
    except jinja2.TemplateError as failure:
        raise ValueError(f"its chat template fails: {failure}") from None


def _to_json(value: object, ensure_ascii: bool = False, **options) -> str:
    """Jinja's own escapes for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
