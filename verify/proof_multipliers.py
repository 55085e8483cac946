"""Exactly feasible multipliers for a proof file, from a solver's approximate ones."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations_with_replacement
from operator import mul

import flint
import numpy as np
from scipy.optimize import linprog

from ..core.errors import TooLarge
from .check_proof import ONE, ZERO, Kernel, Program, Vector, bound_dual_norm, combine_terms, round_up

BOUND_SNAP = 1 - Fraction(1, 10**12)  # a multiplier above this fraction of its limit is at the limit
MAX_REFINEMENTS = 8
MAX_LP_BOUND = 10**15  # in units of the residual; a larger bound is left out of the LP
MAX_ELIMINATION_WORK = 1e14  # rows × columns × rank × (bits per entry)², which is about a minute
LP_SECONDS = 30.0

type Limits = list[Fraction | None]  # None is infinite


def find_dual_point(program: Program, approximation: Vector) -> Vector | None:
    """Return dual feasible multipliers near `approximation`, or None if none is found."""
    limits = [term.max_multiplier for term in program.terms]
    rows = list(_generate_feature_rows(program)) if program.regularizer == "none" and any(approximation) else []
    multipliers = _project_multipliers(program, approximation, limits, rows, [ZERO] * len(rows), is_ray=False)
    if multipliers is None or program.regularizer in ("quadratic", "none"):
        return multipliers
    (u,), _, _ = combine_terms(program, multipliers)
    divisor = max(ONE, Fraction(round_up(bound_dual_norm(program, u))))
    return [multiplier / divisor for multiplier in multipliers]


def find_farkas_multipliers(program: Program, approximation: Vector) -> Vector | None:
    """Return multipliers near `approximation` that combine the constraints to 1 ≤ 0, or None if none is found."""
    offsets = [term.offset for term in program.terms]
    total = sum(map(mul, offsets, approximation, strict=True), ZERO)
    if total <= 0:
        return None
    start = [value / total for value in approximation]
    limits: Limits = [None if term.cost is None else ZERO for term in program.terms]
    rows = list(_generate_feature_rows(program))
    return _project_multipliers(program, start, limits, [*rows, offsets], [ZERO] * len(rows) + [ONE], is_ray=True)


def _generate_features(kernel: Kernel) -> Iterator[Sequence[int]]:
    """Yield functions on the points such that K u = 0 if u is orthogonal to all of them."""
    points = kernel.scaled_points
    if kernel.name == "rbf":  # K is positive definite on distinct points
        for distinct in dict.fromkeys(points):
            yield [int(point == distinct) for point in points]
        return
    factors = [(*point, 1) for point in points] if kernel.coef0 else points
    if math.comb(len(factors[0]) + kernel.degree - 1, kernel.degree) > len(points):
        for j in range(len(points)):
            yield [kernel.compute_entry(i, j) for i in range(len(points))]
        return
    for monomial in combinations_with_replacement(range(len(factors[0])), kernel.degree):
        yield [math.prod(point[index] for index in monomial) for point in factors]


def _generate_feature_rows(program: Program) -> Iterator[Vector]:
    """Yield the equalities on the multipliers under which their combination of the terms does not depend on w."""
    for feature in _generate_features(program.kernel):
        for output in range(program.output_count):
            row = [ZERO] * len(program.terms)
            for index, term in enumerate(program.terms):
                for term_output, point, factor in term.entries:
                    if term_output == output and feature[point]:
                        row[index] += factor * feature[point]
            yield row


def _project_multipliers(
    program: Program, start: Vector, limits: Limits, rows: list[Vector], rhs: Vector, is_ray: bool
) -> Vector | None:
    """Move `start` into its box, onto `rows` @ x = `rhs` and onto the dual constraints of the scalars."""
    slack_names = program.nonnegative_scalars
    rows = [row + [ZERO] * len(slack_names) for row in rows]
    rhs = list(rhs)
    slacks = dict.fromkeys(slack_names, ZERO)
    for name, cost in program.scalar_costs.items():
        factors = [term.scalars.get(name, ZERO) for term in program.terms]
        rows.append(factors + [-ONE if name == slack_name else ZERO for slack_name in slack_names])
        rhs.append(ZERO if is_ray else -cost)
        if name in slacks:
            slacks[name] = sum(map(mul, factors, start, strict=True), ZERO) - rhs[-1]
    solution = solve_in_box(rows, rhs, [*start, *slacks.values()], [*limits, *(None for _ in slacks)])
    return None if solution is None else solution[: len(start)]


def _clip_to_box(x: Vector, limits: Limits, snap: Fraction = ONE) -> Vector:
    pairs = zip(x, limits, strict=True)
    return [limit if limit is not None and value >= limit * snap else max(value, ZERO) for value, limit in pairs]


def _to_flint(rows: Sequence[Vector]) -> flint.fmpq_mat:
    return flint.fmpq_mat([[flint.fmpq(value.numerator, value.denominator) for value in row] for row in rows])


def _to_fraction(value: flint.fmpq) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def _check_elimination_work(rows: list[Vector]) -> None:
    entry_bits = max(value.numerator.bit_length() for row in rows for value in row)
    if len(rows) * len(rows[0]) * min(len(rows), len(rows[0])) * entry_bits**2 > MAX_ELIMINATION_WORK:
        raise TooLarge(
            f"This proof needs an exact solution of {len(rows):,} equalities in {len(rows[0]):,} multipliers, with "
            f"{entry_bits}-bit coefficients. A solution's certificate has no such limit."
        )


def _sort_by_influence(rows: list[Vector], x: Vector, limits: Limits) -> list[int]:
    """Return the indices of the variables that can move, by bound distance times largest coefficient in `rows`."""
    distances = {j: x[j] if limit is None else min(x[j], limit - x[j]) for j, limit in enumerate(limits) if limit != 0}
    return sorted(distances, key=lambda j: distances[j] * max(abs(row[j]) for row in rows), reverse=True)


def solve_in_box(rows: list[Vector], rhs: Vector, start: Vector, limits: Limits) -> Vector | None:
    """Return an exact solution of `rows` @ x = `rhs` with 0 ≤ x ≤ `limits` near `start`, or None if none is found.

    Exact elimination corrects the variables that are farthest from their bounds. If that leaves the box, a float64 LP
    reduces the residual within the box, and the elimination is repeated.
    """
    x = _clip_to_box(start, limits, BOUND_SNAP)
    if not rows:
        return x
    matrix = _to_flint(rows)
    for _ in range(MAX_REFINEMENTS):
        residuals = (_to_flint([rhs]).transpose() - matrix * _to_flint([x]).transpose()).entries()
        if not any(residuals):
            return x
        _check_elimination_work(rows)
        movable = _sort_by_influence(rows, x, limits)
        interior = [j for j in movable if 0 < x[j] != limits[j]]
        equalities = list(zip(matrix.tolist(), residuals, strict=True))
        for order in (interior, movable):  # the first is often sufficient, and far smaller
            echelon, rank = flint.fmpq_mat([[*(row[j] for j in order), value] for row, value in equalities]).rref()
            tableau = echelon.tolist()[:rank]
            corrected = _apply_basic_solution(tableau, order, x)
            if corrected is not None and corrected == _clip_to_box(corrected, limits):
                return corrected
        if corrected is None:
            return None
        steps = _find_shortest_step(tableau, [x[j] for j in order], [limits[j] for j in order])
        if steps is None:
            return None
        for j, step in zip(order, steps, strict=True):
            x[j] += step
        x = _clip_to_box(x, limits)
    return None


def solve_linear_system(rows: list[Vector], rhs: Vector) -> Vector | None:
    """Return an exact basic solution of `rows` @ x = `rhs`, or None if there is none."""
    _check_elimination_work(rows)
    echelon, rank = _to_flint([[*row, value] for row, value in zip(rows, rhs, strict=True)]).rref()
    variable_count = len(rows[0])
    return _apply_basic_solution(echelon.tolist()[:rank], list(range(variable_count)), [ZERO] * variable_count)


def _apply_basic_solution(tableau: list[list[flint.fmpq]], order: list[int], x: Vector) -> Vector | None:
    """Return `x` plus the basic solution of the augmented `tableau` over the variables `order`, if it has one."""
    corrected = list(x)
    for row in tableau:
        pivot = next(column for column, value in enumerate(row) if value)
        if pivot == len(order):
            return None
        corrected[order[pivot]] += _to_fraction(row[-1])
    return corrected


def _find_shortest_step(tableau: list[list[flint.fmpq]], x: Vector, limits: Limits) -> Vector | None:
    """Return the step of least 1-norm that keeps `x` in its box and solves the augmented `tableau`, up to rounding."""
    row_scales = [max(map(abs, row[:-1])) for row in tableau]
    scaled = [[value / scale for value in row] for row, scale in zip(tableau, row_scales, strict=True)]
    unit = Fraction(round_up(_to_fraction(max(abs(row[-1]) for row in scaled))))
    matrix = np.array([[int(value.p) / int(value.q) for value in row[:-1]] for row in scaled])
    rhs = [float(_to_fraction(row[-1]) / unit) for row in scaled]
    # The variables are the increases, then the decreases.
    max_steps = [None if limit is None else limit - value for value, limit in zip(x, limits, strict=True)] + list(x)
    bounds = [(0, None if step is None or step > MAX_LP_BOUND * unit else float(step / unit)) for step in max_steps]
    options = {"time_limit": LP_SECONDS}
    result = linprog(np.ones(len(bounds)), A_eq=np.hstack([matrix, -matrix]), b_eq=rhs, bounds=bounds, options=options)
    if not result.success:
        return None
    moves = [
        step if step is not None and value == bound else Fraction(value) * unit
        for value, (_, bound), step in zip(result.x.tolist(), bounds, max_steps, strict=True)
    ]
    return [increase - decrease for increase, decrease in zip(moves[: len(x)], moves[len(x) :], strict=True)]
