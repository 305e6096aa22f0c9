"""The checker across ranks: what signals order, and the faults that only several chips can have."""
