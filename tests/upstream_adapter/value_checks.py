"""Some tests first assert how upstream's passes tile a program, and only then check its values. This runs the rest."""

import ast
import inspect
import textwrap

from private_names import NeedsUpstreamInsides


def run_without_insides(test, arguments):
    """Run a test statement by statement, leaving out those that need upstream's insides or what they gave."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(test))).body
    variables, missing = {**test.__globals__, **arguments}, set()
    for statement in definition.body:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        try:
            if missing.intersection(name.id for name in names):
                raise NeedsUpstreamInsides(definition.name)
            exec(compile(ast.Module([statement], []), definition.name, "exec"), variables)
        except NeedsUpstreamInsides:
            if any(name.id in ("test_runner", "result") for name in names):
                raise
            missing.update(name.id for name in names if isinstance(name.ctx, ast.Store))
