"""An exact solution near an approximate one, by elimination in integers."""

from fractions import Fraction

import numpy as np

from ..arrays import Array, Indices, Vector
from ..numerics.integers import as_integers
from .system import NullSystem

MAX_INTEGER_ENTRIES = 50_000_000
MAX_ELIMINATION_WORK = 3e12  # rows × columns × rank × (bits per entry)², which is about two seconds


def solve_exactly(system: NullSystem, x: Vector, basis: Indices) -> Array | None:
    """Return a solution, as fractions, that differs from `x` only in the variables `basis`.

    Earlier variables of `basis` are changed in preference to later ones, and Σx leaves `system.total` only if it
    must. The result is None if that solution violates a bound, if there is none, or if the system is too large.
    """
    import flint

    equality_count = (system.count_features() + 1) * system.directions.shape[1] + 1
    elimination_size = equality_count * len(basis) * min(equality_count, len(basis))
    if equality_count * len(x) > MAX_INTEGER_ENTRIES or elimination_size > MAX_ELIMINATION_WORK / 1000:
        return None
    numerators, denominator = as_integers(x)
    shortfall = system.total * denominator - numerators.sum()
    # The unknowns are the changes of the basis and of Σx, times `scale`. The last column is the right-hand side.
    scale = denominator * shortfall.denominator
    tableau = [[1] * len(basis) + [-1, shortfall.numerator]]
    entry_bits = 0
    for equality in system.generate_integer_equalities():
        coefficients = equality[basis].tolist()
        entry_bits = max(entry_bits, max(map(int.bit_length, coefficients), default=0))
        tableau.append([*coefficients, 0, -(equality @ numerators) * shortfall.denominator])
    if elimination_size * entry_bits**2 > MAX_ELIMINATION_WORK:
        return None

    echelon, pivot_value, rank = flint.fmpz_mat(tableau).rref()
    solution = np.array([Fraction(value) for value in x.tolist()], dtype=object)
    column = 0
    for row in range(rank):
        while echelon[row, column] == 0:
            column += 1
        if column > len(basis):
            return None
        if column < len(basis):
            solution[basis[column]] += Fraction(int(echelon[row, len(basis) + 1]), int(pivot_value) * scale)
    changed = solution[basis]
    if (changed < 0).any() or (changed > system.limits[basis].astype(object)).any():
        return None
    return solution if solution.sum() >= system.min_total else None
