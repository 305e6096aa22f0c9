"""The rules about how a program is written: its syntax, its spellings, and the level of each value.

`body` reads a function as upstream's parser would, `positions` says which of its nodes that parser translates, and
the other modules each register the rules for some kinds of node.
"""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding

from . import calls, expressions, helpers, names, parameters, scopes, statements, windows
from .body import Body
from .positions import visits
from .rules import RULES

# Importing a module registers its rules.
__all__ = ["calls", "expressions", "findings_in", "helpers", "names", "parameters", "scopes", "statements", "windows"]


def findings_in(body: Body) -> Iterator[Finding]:
    """For each node, what the first of its rules finds: the others may only see the same fault again."""
    for visit in visits(body):
        problems = (rule(visit.node, visit) for rule in RULES.get(type(visit.node), ()))
        if problem := next(filter(None, problems), None):
            yield problem.at(body.source.span(visit.node))
