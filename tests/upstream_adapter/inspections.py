"""Some tests of several ranks also look at upstream's generated files, or into its worker. This runs them without."""

import ast
import inspect
import textwrap

_MARKS = ("next_levels", "._owned_tensors", "._w.")


class _Remover(ast.NodeTransformer):
    """Drops each assertion or assignment that has a mark, or that uses what such an assignment gave."""

    def __init__(self):
        self.removed = 0
        self._missing = set()

    def _without_inspection(self, statement):
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        is_marked = any(mark in ast.unparse(statement) for mark in _MARKS)
        if not is_marked and self._missing.isdisjoint(name.id for name in names):
            return statement
        self.removed += 1
        self._missing.update(name.id for name in names if isinstance(name.ctx, ast.Store))
        return ast.copy_location(ast.Pass(), statement)

    visit_Assert = visit_Assign = _without_inspection


def without_inspections(test):
    """The test's function without them, or None if it has none, or asserts nothing else."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(test))).body
    definition.decorator_list, remover = [], _Remover()
    remover.visit(definition)
    if not remover.removed or "assert" not in ast.unparse(definition):
        return None
    variables = dict(test.__globals__)
    exec(compile(ast.Module([definition], []), definition.name, "exec"), variables)
    return variables[definition.name]
