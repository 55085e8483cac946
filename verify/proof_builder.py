"""From a solution to the text of a proof file: exactly feasible points, and the claim that they prove.

The points are stated for the checker's `Program`, and the checker evaluates them, so no claim comes from elsewhere.
"""

import json
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from operator import add
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Variables
from ..core.errors import InvalidInput, NotCertifiedWarning, TooLarge, Unsupported
from ..core.kernels import RBF, Linear, Polynomial
from ..core.solution import Solution, Witness
from ..formulations import Formulation
from ..formulations.base.formulation import require_variable
from . import check_proof as checker
from .check_proof import ONE, ZERO, Program, ProofError, Scalars, Vector
from .inputs import get_checked_variables, require_convex
from .problem_file import Json, encode_problem
from .proof_multipliers import find_dual_point, find_farkas_multipliers, solve_linear_system

MAX_KERNEL_ENTRIES = 25_000_000
# Factors on f. A margin of 1 − rounding is expensive at a large C, and without a regulariser scaling is free.
OUTPUT_SCALES = (ONE, 1 + ONE / 2**44, 1 + ONE / 2**30, 2 * ONE)
NEAR_ACTIVE_FACTOR = 1000  # a constraint that holds by less than this times the largest violation is kept active
EXPANSION_REFINEMENTS = 3
MAX_SILENT_GAP = 1e-6  # a larger relative gap is reported if it also exceeds MAX_GAP_GROWTH times the certified one
MAX_GAP_GROWTH = 10
NEGLIGIBLE_GAP = 1e-20  # absolute; around an optimum of 0 the relative gap is always 1


class PrimalPoint(NamedTuple):
    """The coefficients of each output, and the scalars by name."""

    coefficients: list[Vector]
    scalars: Scalars

    def scale_by(self, factor: Fraction) -> PrimalPoint:
        """Return this point times `factor`."""
        coefficients = [[value * factor for value in vector] for vector in self.coefficients]
        return PrimalPoint(coefficients, {name: value * factor for name, value in self.scalars.items()})


def build_proof(problem: Formulation, solution: Solution | Variables) -> str:
    """Return the JSON text of a proof about `problem` from `solution`, after the checker has accepted it."""
    require_convex(problem)
    if type(problem.kernel) not in (Linear, Polynomial, RBF):
        raise Unsupported(f"A proof file needs a Linear, Polynomial or RBF kernel, not {problem.kernel!r}.")
    if type(problem.kernel) is not Linear and len(problem.rows) ** 2 > MAX_KERNEL_ENTRIES:
        row_limit = math.isqrt(MAX_KERNEL_ENTRIES)
        raise TooLarge(f"A proof file with this kernel is limited to {row_limit:,} rows; got {len(problem.rows):,}.")
    encoded = encode_problem(problem)
    encoded["parameters"].pop("allow_indefinite", None)  # the checker tests the kernel's parameters instead
    try:
        program = checker.build_program(json.loads(json.dumps(encoded), parse_int=float))
        if isinstance(solution, Solution) and solution.witness is not None:
            claim, candidate = _prove_witness(problem, program, solution.witness)
        else:
            claim, candidate = _prove_bounds(problem, program, get_checked_variables(problem, solution))
        proof = {"format": checker.FORMAT, "claim": claim, "problem": encoded, "candidate": candidate}
        text = json.dumps(proof, allow_nan=False, default=_encode_fraction)
        checker.check_proof(text)
    except (ProofError, OverflowError) as error:
        raise Unsupported(f"Cannot write a proof for this {problem.name}: {error}.") from error
    if isinstance(solution, Solution) and solution.status == "optimal":
        _warn_if_loose(claim["lower"], claim["upper"], solution)
    return text + "\n"


def _encode_fraction(value: Fraction) -> float | str:
    with suppress(OverflowError):
        if float(value) == value:
            return float(value)
    return f"{Decimal(value.numerator)}/{Decimal(value.denominator)}"  # `str` limits an int's digits


def _warn_if_loose(lower: float, upper: float, solution: Solution) -> None:
    allowed_gap = max(MAX_SILENT_GAP, MAX_GAP_GROWTH * solution.certificate.gap) * max(-lower, upper)
    if upper - lower > max(allowed_gap, NEGLIGIBLE_GAP):
        message = f"The proof file claims only {lower!r} ≤ optimum ≤ {upper!r}, which is wider than the certificate."
        warnings.warn(NotCertifiedWarning(message), stacklevel=4)


def _to_fractions(values: ArrayLike) -> Vector:
    return [Fraction(value) for value in np.ravel(values).tolist()]


def _prove_witness(problem: Formulation, program: Program, witness: Witness) -> tuple[Json, Json]:
    """Return the claim and the candidate of an infeasible or unbounded problem."""
    if witness.status == "unbounded":
        origin = PrimalPoint([[ZERO] * program.coefficient_count], dict.fromkeys(program.scalar_costs, ZERO))
        return {"kind": "unbounded"}, origin._asdict() | {"ray": _read_scalars(program, witness.variables)}
    weights = require_variable(witness.variables, "weights")
    if len(weights) != problem.X.shape[0]:
        raise InvalidInput(f"The solution has {len(weights)} rows, but the problem has {problem.X.shape[0]}.")
    approximation = _read_multipliers(problem, program, witness.variables | {"alpha": weights[problem.rows]})
    multipliers = find_farkas_multipliers(program, approximation)
    if multipliers is None:
        raise ProofError("no exact Farkas multipliers were found near the solution's witness")
    return {"kind": "infeasible"}, {"multipliers": multipliers}


def _prove_bounds(problem: Formulation, program: Program, variables: Variables) -> tuple[Json, Json]:
    """Return the claim and the candidate of a problem that has an optimum."""
    approximation = _read_multipliers(problem, program, variables)
    multipliers = find_dual_point(program, approximation) or find_dual_point(program, [ZERO] * len(approximation))
    if multipliers is None:
        raise ProofError(
            "no exactly feasible dual point was found. A parameter at the end of its range, such as nu = nu_max, "
            "can be outside it by a rounding error"
        )
    lower = checker.compute_lower_bound(program, multipliers)
    feasible_points = []
    for point in _generate_primal_points(problem, program, variables, multipliers):
        for repaired in _generate_repairs(program, point):
            for projected in _generate_projections(program, repaired):
                with suppress(ProofError):
                    feasible_points.append((checker.compute_upper_bound(program, *projected), projected))
    if not feasible_points:
        raise ProofError(
            "the solution violates a hard constraint, and no exactly feasible point was found near it. Under a "
            "Gaussian kernel, no rational point meets a constraint with lb = ub"
        )
    upper, best_point = min(feasible_points, key=lambda entry: entry[0])
    claim = {"kind": "bounds", "lower": -_round_up_to_float(-lower) + 0.0, "upper": _round_up_to_float(upper)}
    return claim, best_point._asdict() | {"multipliers": multipliers}


def _round_up_to_float(value: Fraction) -> float:
    nearest = float(value)
    return nearest if nearest >= value else math.nextafter(nearest, math.inf)


def _read_multipliers(problem: Formulation, program: Program, variables: Variables) -> Vector:
    """Return a multiplier per term from the solution's α, which has an entry per term or a signed one per row."""
    row_terms = program.terms[: program.row_term_count]
    constraint_count = len(program.terms) - len(row_terms)
    alpha = np.asarray(variables.get("alpha", np.zeros(len(row_terms))))
    if program.output_count > 1 and alpha.ndim == 2:  # the entry of a row's own class has no term
        multipliers = [Fraction(alpha[point, other]) for _, (other, point, _) in (term.entries for term in row_terms)]
    elif alpha.size == len(row_terms):
        multipliers = _to_fractions(alpha)
    else:
        multipliers = _split_signed_multipliers(program, _to_fractions(alpha))
    if constraint_count and "mu" in variables:
        ends = np.cumsum([len(constraint.lb) for constraint in problem.constraints])
        for mu in np.split(variables["mu"], ends[:-1]):  # the terms of every lb, then those of every ub
            multipliers += _to_fractions(np.maximum([mu, -mu], 0))
        return multipliers
    return multipliers + [ZERO] * constraint_count


def _split_signed_multipliers(program: Program, alpha: Vector) -> Vector:
    """Give each row's signed α to the one of its two terms that has that sign."""
    u = [value * sign for value, sign in zip(alpha, program.signs, strict=True)] if program.signs else alpha
    entries = (term.entries[0] for term in program.terms[: program.row_term_count])
    return [max(-u[point] / factor, ZERO) if factor else ZERO for _, point, factor in entries]


def _read_scalars(program: Program, variables: Variables) -> Scalars:
    """Return the program's scalars from the solution's variables of the same names."""
    if program.output_count > 1:
        return dict(zip(program.scalar_costs, _to_fractions(require_variable(variables, "b")), strict=True))
    scalars = {name: Fraction(require_variable(variables, name)) for name in program.scalar_costs}
    return scalars | {name: max(scalars[name], ZERO) for name in program.nonnegative_scalars}


def _generate_primal_points(
    problem: Formulation, program: Program, variables: Variables, multipliers: Vector
) -> Iterator[PrimalPoint]:
    """Yield the solution's primal point in each representation that it has."""
    for coefficients in _generate_coefficients(problem, program, variables, multipliers):
        if "shift" in program.scalar_costs:  # R² = ‖centre‖² + shift
            regularization, _ = checker.evaluate_point(program, coefficients, {"shift": ZERO})
            squared_norm = 2 * regularization / program.quadratic_weight
            yield PrimalPoint(coefficients, {"shift": Fraction(require_variable(variables, "R2")) - squared_norm})
        else:
            yield PrimalPoint(coefficients, _read_scalars(program, variables))


def _generate_coefficients(
    problem: Formulation, program: Program, variables: Variables, multipliers: Vector
) -> Iterator[list[Vector]]:
    if program.regularizer == "signed_l1":
        yield [_to_fractions(np.maximum(require_variable(variables, "coef"), 0) * np.array(program.signs, float))]
        return
    if program.regularizer != "quadratic":
        yield [_to_fractions(require_variable(variables, "w" if program.has_explicit_w else "coef"))]
        return
    u, _, _ = checker.combine_terms(program, multipliers)
    expansions = [[[value / program.quadratic_weight for value in vector] for vector in u]]
    if "expansion" in variables:
        padding = [ZERO] * (len(u[0]) - len(problem.rows))
        expansions.append([_to_fractions(column) + padding for column in np.atleast_2d(variables["expansion"].T)])
    w = variables.get("w", variables.get("center"))
    if program.has_explicit_w:
        yield from ([program.kernel.combine_points(vector) for vector in expansion] for expansion in expansions)
        if w is not None:
            yield [_to_fractions(row) for row in np.atleast_2d(w)]
        return
    yield from expansions
    if w is not None and len(u[0]) == len(problem.rows):
        features = problem.build_features()
        pairs = zip(expansions[0], np.atleast_2d(w), strict=True)
        yield [_refine_expansion(program, features, vector, row) for vector, row in pairs]


def _refine_expansion(program: Program, features: Array, expansion: Vector, w: Array) -> Vector:
    """Return an expansion with the outputs `features` @ `w`. A polynomial's explicit features are irrational, so a
    proof cannot state `w`, and the rounded α determines it too inaccurately on ill-conditioned data."""
    if not w.any():
        return [ZERO] * len(expansion)
    targets = _to_fractions(features @ w)
    inverse = np.linalg.pinv(features)
    for _ in range(EXPANSION_REFINEMENTS):
        outputs, _ = program.kernel.multiply_vector(expansion)
        residuals = [float(target - output) for target, output in zip(targets, outputs, strict=True)]
        steps = _to_fractions(inverse.T @ (inverse @ residuals))
        expansion = [value + step for value, step in zip(expansion, steps, strict=True)]
    return expansion


def _generate_repairs(program: Program, point: PrimalPoint) -> Iterator[PrimalPoint]:
    """Yield `point` and nearby points that may be feasible or cheaper."""
    _, arguments = checker.evaluate_point(program, *point)
    constraints = [(term.offset, t) for term, t in zip(program.terms, arguments, strict=True) if term.cost is None]
    if "shift" in point.scalars:
        violation = max((t for _, t in constraints), default=ZERO)
        yield point._replace(scalars={"shift": point.scalars["shift"] + violation})
        return
    yield from map(point.scale_by, OUTPUT_SCALES)
    # t − offset is proportional to the point, so these factors bring each margin to its bound.
    if factors := [offset / (offset - t) for offset, t in constraints if offset > max(t, ZERO)]:
        yield point.scale_by(Fraction(checker.round_up(max(factors))))


def _generate_projections(program: Program, point: PrimalPoint) -> Iterator[PrimalPoint]:
    """Yield `point` or, if it violates the problem's `constraints`, its projections onto the nearly active ones."""
    indices = range(program.row_term_count, len(program.terms))
    arguments = checker.evaluate_point(program, *point)[1] if indices else []
    violation = max((arguments[index] for index in indices), default=ZERO)
    if violation <= 0:
        yield point
        return
    if violation > MAX_SILENT_GAP * max(map(abs, arguments)):
        return
    active = [index for index in indices if arguments[index] > -NEAR_ACTIVE_FACTOR * violation]
    responses = []
    for index in active:
        moved_arguments = checker.evaluate_point(program, *_move_along_normals(program, point, {index: ONE}))[1]
        responses.append([moved_arguments[other] - arguments[other] for other in active])
    matrix = [list(row) for row in zip(*responses, strict=True)]
    for slack in (ZERO, violation):  # Gaussian values are only enclosed, so they need the slack
        steps = solve_linear_system(matrix, [-slack - arguments[index] for index in active])
        if steps is not None:
            yield _move_along_normals(program, point, dict(zip(active, steps, strict=True)))


def _move_along_normals(program: Program, point: PrimalPoint, steps: dict[int, Fraction]) -> PrimalPoint:
    """Return `point` plus, for each term index in `steps`, that step times the gradient of the term's argument."""
    expansion = [ZERO] * len(program.kernel.points)
    scalars = dict(point.scalars)
    for index, step in steps.items():
        term = program.terms[index]
        for _, row, factor in term.entries:
            expansion[row] += step * factor
        for name in term.scalars.keys() & scalars.keys():
            scalars[name] += step * term.scalars[name]
    change = program.kernel.combine_points(expansion) if program.has_explicit_w else expansion
    return PrimalPoint([list(map(add, point.coefficients[0], change, strict=True))], scalars)
