"""The parser: from the syntax trees of decorated functions to IR, in SSA form.

It interprets a body. What is known while compiling is evaluated by Python, and what is not is a `RunTime`, on which
each operator emits ops or is refused. A `Parser` holds the state of one body, and each module here reads one part of
the language with it.
"""

# These register their kinds of node with `Parser`.
from . import branches, calls, expressions, operators, scopes, statements, subscripts

__all__ = ["branches", "calls", "expressions", "operators", "scopes", "statements", "subscripts"]
