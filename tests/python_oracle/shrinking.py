"""Make a faulty body small."""

import ast
import dataclasses

from .stand_in.scalars import Undecided


def _blocks(tree):
    fields = (getattr(node, name, None) for node in ast.walk(tree) for name in ("body", "orelse"))
    return [field for field in fields if isinstance(field, list)]


def _replacements(statement):
    """What may stand in a statement's place: nothing, or one of its own blocks."""
    if isinstance(statement, ast.FunctionDef) and statement.name == "main":
        return []
    if isinstance(statement, ast.If | ast.For | ast.While):
        return [[], statement.body, *([statement.orelse] if statement.orelse else [])]
    return [[]]


def _smaller_texts(text):
    tree = ast.parse(text)
    for block in _blocks(tree):
        original = list(block)
        for place, statement in enumerate(original):
            for replacement in [] if isinstance(statement, ast.Pass) else _replacements(statement):
                block[:] = [*original[:place], *replacement, *original[place + 1 :]] or [ast.Pass()]
                yield ast.unparse(tree) + "\n"
        block[:] = original


def shrunk(case, still_fails):
    """Delete statements from `case` until `still_fails` holds for no smaller one."""
    while True:
        for text in _smaller_texts(case.text):
            smaller = dataclasses.replace(case, text=text)
            # A body that CPython ran must still run, and one on which it raised must raise the same.
            is_alike = type(smaller.expected) is type(case.expected) and not isinstance(smaller.expected, Undecided)
            if is_alike and still_fails(smaller):
                case = smaller
                break
        else:
            return case
