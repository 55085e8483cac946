"""Lower bounds on the error: for every learner, some distribution attains them. Erästö (2001)."""

import math
from math import log, sqrt

from ...core.validation import validate_number
from .bound import ERROR, Bound, require_condition, validate_counts, validate_eta


def lower_realizable(n: int, V: int, epsilon: float) -> Bound:
    """Bound P(true error ≥ epsilon) from below, for a class that has a perfect classifier. (3.28).

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    V : int
        The VC dimension of the class.
    epsilon : float
        The threshold on the error.
    """
    validate_counts(n=n)
    validate_counts(minimum=2, V=V)
    require_condition(
        validate_number(epsilon, "epsilon") < 0.25 and n >= V - 1, "epsilon < 1/4 and n ≥ V − 1", epsilon=epsilon, n=n
    )
    exponent = (V - 1) / 2 * log(2 * n * epsilon / (V - 1)) - 4 * n * epsilon / (1 - 4 * epsilon) - 1
    return Bound("(3.28)", f"P(true error ≥ {epsilon:g})", math.exp(exponent) / sqrt(math.pi * V), None, is_lower=True)


def lower_agnostic(n: int, best_error: float, epsilon: float) -> Bound:
    """Bound P(excess error ≥ epsilon) from below, for a class with V ≥ 2. Theorem 14.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    best_error : float
        The true error of the best classifier in the class.
    epsilon : float
        The threshold on the error.
    """
    validate_counts(n=n)
    holds = validate_number(epsilon, "epsilon") <= validate_number(best_error, "best_error") <= 0.25
    require_condition(holds, "epsilon ≤ best_error ≤ 1/4", epsilon=epsilon, best_error=best_error)
    value = math.exp(-4 * n * epsilon**2 / best_error) / 4
    return Bound("Theorem 14", f"P(excess error ≥ {epsilon:g})", value, None, is_lower=True)


def lower_error(n: int, V: int, eta: float = 0.01) -> Bound:
    """Return a true error that is reached with probability at least `eta`. Theorem 15.

    Parameters
    ----------
    n : int
        The number of i.i.d. training rows.
    V : int
        The VC dimension of the class.
    eta : float
        That probability, at most 0.01.
    """
    validate_eta(eta)
    validate_counts(n=n)
    validate_counts(minimum=2, V=V)
    value = max((V - 1) / (32 * n), -math.expm1(log(eta) / n))
    require_condition(eta <= 0.01 and value <= 1 / 8, "eta ≤ 0.01 and a value of at most 1/8", eta=eta, value=value)
    return Bound("Theorem 15", ERROR, value, eta, is_lower=True)
