"""Prints the two tables in erf.c: least-squares fits to `math.erf`, reweighted until the error is even (Lawson)."""

import math

import numpy as np


def fit(points, values, importance, degree):
    """The coefficients, highest power first, that minimise the greatest error times its importance."""
    powers = np.vander(points, degree + 1)
    weights, coefficients = np.ones_like(points), np.zeros(degree + 1)
    for _ in range(200):
        scale = np.sqrt(weights) * importance
        coefficients = np.linalg.lstsq(powers * scale[:, None], values * scale, rcond=None)[0]
        weights *= np.abs(powers @ coefficients - values) * importance
        weights /= weights.sum()
    return coefficients


def show(name, coefficients):
    print(f"{name}: {', '.join(f'{np.float32(number):.9g}f' for number in coefficients)}")


if __name__ == "__main__":
    x = np.linspace(1e-3, 1, 2000)
    show("near", fit(x * x, np.vectorize(math.erf)(x) / x - 1, np.ones_like(x), degree=6))
    x = np.linspace(1, 4, 2000)
    erfc = np.vectorize(math.erfc)(x)
    show("far", fit(x - 1, np.log(erfc), erfc, degree=6))
