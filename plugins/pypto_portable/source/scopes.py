"""`with` blocks, and the loops that open a scope."""

from __future__ import annotations

import ast

from ..problems import LATER, Problem, refused
from .body import dotted, keywords_of, word_of
from .positions import Visit
from .rules import rule

_ENUM_KEYWORDS = {"level": "Level", "role": "Role", "mode": "SplitMode"}
_UNNAMED_LAUNCH = refused("deps= on a pl.spmd that has no TaskId", "write `with pl.spmd(n, deps=[...]) as tid:`")


@rule(ast.For)
def _loop(node: ast.For, visit: Visit) -> Problem | None:
    if word_of(node.iter) == "spmd" and "deps" in keywords_of(node.iter):
        return _UNNAMED_LAUNCH
    return _scope_options(node.iter)


@rule(ast.With)
def _block(node: ast.With, visit: Visit) -> Problem | None:
    call = node.items[0].context_expr
    if len(node.items) > 1:
        return refused("a `with` of several items", "nest one `with` in the other")
    if word_of(call) == "graph":
        return refused(f"`with pl.graph`{LATER}", "leave the `with` out, and keep its block")
    if word_of(call) == "at" and "predicate" in keywords_of(call):
        return refused(f"predicate= on pl.at{LATER}", "launch it with pl.spmd(1, predicate=...)")
    if word_of(call) == "spmd" and "deps" in keywords_of(call) and node.items[0].optional_vars is None:
        return _UNNAMED_LAUNCH
    return _scope_options(call)


def _scope_options(call: ast.expr) -> Problem | None:
    """The parser reads these from the text, and evaluates nothing."""
    word, keywords = word_of(call), keywords_of(call)
    if word not in ("at", "spmd", "cluster", "split_aiv") or not isinstance(call, ast.Call):
        return None
    if word == "at" and call.args:
        keywords["level"] = call.args[0]
    for name, enumeration in _ENUM_KEYWORDS.items():
        if name in keywords and not dotted(keywords[name]).removeprefix("pl.").startswith(f"{enumeration}."):
            return refused(f"`{ast.unparse(keywords[name])}` as {name}=", f"write pl.{enumeration}.NAME out here")
    hint = keywords.get("name_hint")
    if hint and not (isinstance(hint, ast.Constant) and (not hint.value or str(hint.value).isidentifier())):
        return refused("this name_hint=", "write a string literal that is an identifier")
    if "optimizations" in keywords and not isinstance(keywords["optimizations"], ast.List):
        return refused("optimizations= that are not written out as a list", "write optimizations=[pl.split(...)]")
    return None
