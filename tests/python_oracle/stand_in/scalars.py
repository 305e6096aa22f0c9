"""Arithmetic on run-time scalars, which are plain Python numbers here."""

import operator

import numpy as np

EXACT_INTS = 2**24
"""FP32 holds every int below this, so it cannot matter where an int became a float."""


class Undecided(Exception):
    """The manual allows more than one result, such as a float folded in FP64 or computed in FP32."""


def exact(number, dtype=np.float32):
    if not abs(number) <= float(np.finfo(dtype).max) or float(dtype(number)) != number:
        raise Undecided(f"{number} is no {dtype.__name__}")
    return number


def truncated_quotient(left, right):
    magnitude = abs(left) // abs(right)
    return magnitude if (left < 0) == (right < 0) else -magnitude


def truncated_remainder(left, right):
    return left - right * truncated_quotient(left, right)


DEPARTURES = {operator.floordiv: truncated_quotient, operator.mod: truncated_remainder}


def combine(operation, left, right):
    result = DEPARTURES.get(operation, operation)(left, right)
    if isinstance(result, float):
        return exact(result)
    if abs(result) >= EXACT_INTS and max(abs(left), abs(right)) < EXACT_INTS:
        raise Undecided(f"{result} may have been computed as a float")
    return result if isinstance(result, bool) else (result + 2**63) % 2**64 - 2**63
