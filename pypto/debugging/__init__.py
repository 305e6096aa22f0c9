"""The tools that lead from a wrong number to its line. They watch `sim` through observers."""
