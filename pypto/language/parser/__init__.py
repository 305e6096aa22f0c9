"""The parser: from the syntax trees of decorated functions to IR, in SSA form."""
