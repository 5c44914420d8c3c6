"""Prints the polynomial coefficients in kernels/math/transcendental.h, lowest power first.

EXP2's constant term is exactly 1, and is not printed.
"""

import math
from collections.abc import Callable

import numpy as np

Function = Callable[[float], float]


def fit(target: Function, weight: Function, low: float, high: float, terms: int) -> list[float]:
    """Minimises the largest weighted error by Lawson's iteration.

    Each coefficient is rounded to float32 in turn, and the later ones make up for its rounding.
    """
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(2000) + 0.5) / 2000)
    weights = np.array([weight(point) for point in x])
    rest = np.array([target(point) for point in x]) * weights
    basis = np.vander(x, terms, increasing=True) * weights[:, None]
    coefficients = []
    for first in range(terms):
        emphasis = np.ones_like(x)
        for _ in range(200):
            root = np.sqrt(emphasis)
            solution = np.linalg.lstsq(basis[:, first:] * root[:, None], rest * root, rcond=None)[0]
            emphasis *= np.abs(basis[:, first:] @ solution - rest)
            emphasis /= emphasis.sum()
        coefficients.append(float(np.float32(solution[0])))
        rest -= basis[:, first] * coefficients[-1]
    return coefficients


def normal_tail(x: float) -> float:
    return math.erfc(x / math.sqrt(2)) / 2


FITS: dict[str, tuple[Function, Function, float, float, int]] = {
    "EXP": (lambda r: (math.expm1(r) - r) / r**2, abs, -0.3467, 0.3467, 5),
    "LOG": (lambda f: (math.log1p(f) - f) / f**2, abs, -1 / 3, 1 / 3, 8),
    "ERF_NEAR_ZERO": (lambda s: math.erf(s**0.5) / s**0.5 - 1, lambda _: 1, 0, 1, 6),
    "EXP2": (lambda f: (2**f - 1) / f, lambda f: abs(f) / 2**f, -0.5, 0.5, 5),
    "LOG2_ERFC": (lambda x: math.log2(math.erfc(x)), math.erfc, 1, 4, 6),
    "LOG2_NORMAL_TAIL": (lambda x: math.log2(normal_tail(x)), normal_tail, 0, 6, 9),
}

if __name__ == "__main__":
    for name, arguments in FITS.items():
        print(name, "= {" + ", ".join(f"{value:.9g}F" for value in fit(*arguments)) + "}")
