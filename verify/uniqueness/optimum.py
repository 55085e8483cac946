"""One accurate optimum of a formulation's reduction, with the KKT conditions that all its optima share.

Every reduction is  max linearᵀu − ½uᵀHu − Σφ(u)  over a box, subject to Aᵀu = constant. Hu is the same at every
optimum (Mangasarian, 1988), so both optimal sets are polyhedra that one primal-dual pair determines.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.arrays import EPS, Array, Indices, Matrix, Variables, Vector
from ...core.certification.arithmetic import Arithmetic
from ...core.errors import Unsupported
from ...core.kernels import Linear
from ...core.reductions.box_lp import LPIterate
from ...core.reductions.box_qp import BoxQP, QPIterate
from ...core.spaces.base import compute_eigen_factor
from ...formulations import Formulation
from ...formulations.base.linear_program import LinearProgram
from ...formulations.base.protocols import ReducesToBoxQP
from ...solvers.dispatch import generate_native_results
from ...solvers.interface import SolveOptions, SolverResults
from ...solvers.monitor import SolveMonitor
from ...solvers.smo import generate_iterates
from .polytope import compute_max_magnitude, require_dense

SOLVER_TOLERANCE_FACTOR = 1e-4  # the solver's tolerance, as a fraction of `tol`
# An iterate is accepted once its KKT error is this many times smaller than `tol`.
FIRST_ITERATE_SAFETY_FACTOR = 100
LATER_ITERATE_SAFETY_FACTOR = 2
MARGIN_ROUNDING_ERROR = 8 * EPS  # relative to the sum of the magnitudes of a margin's terms
GRADIENT_ROUNDING_ERROR = 64 * EPS  # likewise, for an entry of Hu
MIN_GRADIENT_SCALE = 1e-300  # prevents division by 0


@dataclass(frozen=True, eq=False)
class Optimum:
    """A primal-dual optimum of a reduction, and the tolerance to which it determines the active set."""

    u: Vector
    lower: Vector
    upper: Vector
    # A, with a row per variable and a column per equality constraint.
    equality_matrix: Matrix
    multipliers: Vector
    # The objective's gradient minus A @ multipliers, and the magnitude of the terms of each of its entries.
    reduced_gradient: Vector
    gradient_scale: Vector
    # Maps variable indices to a matrix Z with a row for each, such that Hδ = 0 exactly when Zᵀδ = 0.
    # None if the objective is strictly concave.
    compute_hessian_factor: Callable[[Indices], Matrix] | None
    # Maps (u, multipliers) to the formulation's named variables.
    read_variables: Callable[[Vector, Vector], Variables]
    tol: float

    @cached_property
    def max_magnitude(self) -> float:
        """max |u|, or 1 if u is 0."""
        return float(np.abs(self.u).max()) or 1.0

    @cached_property
    def _bound_distances(self) -> tuple[Vector, Vector]:
        """The distances to the lower and the upper bounds, relative to the smaller of the box's width and max |u|."""
        scale = np.where(
            self.upper > self.lower, np.minimum(self.upper - self.lower, self.max_magnitude), self.max_magnitude
        )
        return (self.u - self.lower) / scale, (self.upper - self.u) / scale

    @cached_property
    def kkt_error(self) -> float:
        """The maximum relative violation of complementary slackness or of the bounds."""
        lower_distance, upper_distance = self._bound_distances
        relative_gradient = self.reduced_gradient / self.gradient_scale
        ascent_distance = np.where(relative_gradient > 0, upper_distance, lower_distance)
        complementarity_violation = np.minimum(ascent_distance, np.abs(relative_gradient)).max()
        bound_violation = np.maximum(self.lower - self.u, self.u - self.upper).max() / self.max_magnitude
        return float(max(complementarity_violation, bound_violation))

    @property
    def tolerance(self) -> float:
        """The relative threshold for 0: `tol`, or twice the KKT error if that is larger."""
        return max(self.tol, 2 * self.kkt_error)

    @cached_property
    def has_zero_reduced_cost(self) -> Array:
        """A mask of the variables with zero reduced cost. All others are at a bound in every optimum."""
        return np.asarray(np.abs(self.reduced_gradient) <= self.tolerance * self.gradient_scale)

    @cached_property
    def bound_masks(self) -> tuple[Array, Array]:
        """Masks of the variables at their lower bound, and at their upper bound."""
        threshold = 0.0 if self.compute_hessian_factor is None else self.tolerance
        lower_distance, upper_distance = self._bound_distances
        at_lower = (lower_distance <= threshold) | (~self.has_zero_reduced_cost & (self.reduced_gradient < 0))
        at_upper = (upper_distance <= threshold) | (~self.has_zero_reduced_cost & (self.reduced_gradient > 0))
        return at_lower, at_upper


def refine_optimum(problem: Formulation, start: Variables, tol: float) -> Optimum:
    """Refine `start`, the variables over the rows of positive weight, until the KKT error is well below `tol`.

    If the solver ends before that, return its most accurate iterate.
    """
    if isinstance(problem, ReducesToBoxQP):
        iterates = _generate_qp_optima(problem, start, tol)
    elif isinstance(problem, LinearProgram):
        iterates = _generate_lp_optima(problem, start, tol)
    else:
        raise Unsupported(f"{problem.name} defines neither box_qp nor box_lp, so its optimal set is not known.")
    optima: list[Optimum] = []
    for optimum in iterates:
        safety_factor = LATER_ITERATE_SAFETY_FACTOR if optima else FIRST_ITERATE_SAFETY_FACTOR
        optima.append(optimum)
        if optimum.kkt_error <= tol / safety_factor:
            break
    return min(optima, key=lambda optimum: (optimum.tolerance, optimum.kkt_error))


def _generate_lp_optima(problem: LinearProgram, start: Variables, tol: float) -> Iterator[Optimum]:
    """Yield `start` and then the LP solver's iterates.

    The variables are u = (y∘α, −Fᵀ(y∘α)) and the multipliers are (w, b), where F is the design matrix with each
    column scaled to a maximum magnitude of 1.
    """
    lp = problem.box_lp()
    row_count = problem.space.size
    column_count = lp.design.column_count
    require_dense(0 if lp.design.stored else row_count * column_count)
    design_matrix = lp.design.get_columns(np.arange(column_count))
    column_scales = 1 / compute_max_magnitude(design_matrix, 0)
    F = sparse.csr_array(design_matrix * column_scales)
    l1_weights = lp.l1_weights * column_scales
    equality_matrix = sparse.block_array(
        [[F, np.ones((row_count, 1))], [sparse.eye_array(column_count), None]], format="csr"
    )
    lower = np.concatenate([np.where(lp.signs > 0, 0.0, -lp.costs), -l1_weights])
    upper = np.concatenate([np.where(lp.signs > 0, lp.costs, 0.0), l1_weights + (np.inf if lp.nonnegative else 0)])

    def build_variables(u: Vector, multipliers: Vector) -> Variables:
        iterate = LPIterate(multipliers[:-1] * column_scales, multipliers[-1], np.abs(u[:row_count]))
        return dict(next(problem.from_box_lp(iterate)))

    def build_zero_factor(indices: Indices) -> Matrix:
        return sparse.csr_array((len(indices), 1))

    def generate_results() -> SolverResults:
        yield start
        yield from generate_native_results(
            problem, SolveOptions(SOLVER_TOLERANCE_FACTOR * tol, SolveMonitor(), True, start)
        )

    for result in generate_results():
        if not isinstance(result, dict):
            continue
        w = result[problem.coefficient_name]
        signed_alpha = lp.signs * result["alpha"]
        outputs = problem.enclose_outputs(Arithmetic(problem.space), w, result["b"]).mid
        intercept = np.median(outputs - design_matrix @ w)
        multipliers = np.append(w / column_scales, intercept)
        rounding_error = MARGIN_ROUNDING_ERROR * float((abs(equality_matrix) @ np.abs(multipliers)).max())
        yield Optimum(
            u=np.concatenate([signed_alpha, -F.T @ signed_alpha]),
            lower=lower,
            upper=upper,
            equality_matrix=equality_matrix,
            multipliers=multipliers,
            reduced_gradient=np.concatenate([lp.signs - outputs, -w / column_scales]),
            gradient_scale=np.ones(row_count + column_count),
            compute_hessian_factor=build_zero_factor,
            read_variables=build_variables,
            tol=max(tol, rounding_error),
        )


def _generate_qp_optima(problem: Formulation, start: Variables, tol: float) -> Iterator[Optimum]:
    """Yield the finite iterates of the QP solver, warm-started from `start`."""
    assert isinstance(problem, ReducesToBoxQP)
    qp = replace(problem.box_qp(), allows_relaxation=False)
    iterates = generate_iterates(
        qp, SOLVER_TOLERANCE_FACTOR * tol, SolveMonitor(), problem.to_box_qp(start), newton_first=True
    )
    for iterate in iterates:
        if isinstance(iterate, QPIterate) and np.isfinite(iterate.u).all():
            yield _build_qp_optimum(problem, qp, iterate, tol)


def _build_qp_optimum(problem: Formulation, qp: BoxQP, iterate: QPIterate, tol: float) -> Optimum:
    """Evaluate the KKT conditions of `qp` at `iterate`."""
    assert isinstance(problem, ReducesToBoxQP)
    u = iterate.u
    equality_matrix = qp.incidence[qp.group]
    multipliers = iterate.multipliers[1:]
    factor = None if iterate.w is None else qp.hessian.factor
    hessian_product = qp.hessian.multiply_vector(u, precise=True) if factor is None else factor @ iterate.w
    reduced_gradient = qp.linear - hessian_product - qp.compute_penalty_slope(u) - equality_matrix @ multipliers

    gradient_scale = np.abs(qp.linear) + np.abs(hessian_product) + np.abs(equality_matrix) @ np.abs(multipliers)
    weighted_mean_scale = np.abs(u) @ gradient_scale / np.abs(u).sum() if u.any() else gradient_scale.max() or 1.0
    gradient_scale = np.maximum(gradient_scale, weighted_mean_scale)
    noise_level = _estimate_gradient_noise(qp, iterate, float(gradient_scale.max()), tol)
    gradient_scale = np.maximum(gradient_scale, noise_level / tol + MIN_GRADIENT_SCALE)

    # An equality of the reduction that is an inequality in the dual gets a slack variable with zero cost.
    node_vectors = np.eye(qp.node_count)[:, 1:]
    slack_rows = np.array([node_vectors[head] - node_vectors[tail] for head, tail in problem.slack_edges])
    slack_count = len(slack_rows)
    slack_rows = slack_rows.reshape(slack_count, qp.node_count - 1)

    def append_slacks(values: Vector, slack_values: Vector | float) -> Vector:
        return np.concatenate([values, np.broadcast_to(slack_values, slack_count)])

    is_penalized = np.isfinite(qp.penalty_scale) if qp.penalty_power else np.zeros(qp.size, dtype=bool)

    def build_hessian_factor(indices: Indices) -> Matrix:
        variables = indices[indices < qp.size]
        # A strictly convex penalty fixes its variable, as a feature of its own would.
        penalty_columns = sparse.eye_array(len(variables), format="csc")[:, np.flatnonzero(is_penalized[variables])]
        rows = sparse.hstack([sparse.csr_array(_factor_hessian_rows(problem, qp, variables)), penalty_columns])
        zero_rows = sparse.csr_array((len(indices) - rows.shape[0], rows.shape[1]))
        return sparse.vstack([rows, zero_rows])

    def build_variables(new_u: Vector, new_multipliers: Vector) -> Variables:
        return dict(problem.from_box_qp(QPIterate(new_u[: qp.size], np.append(0.0, new_multipliers), 0.0, iterate.w)))

    return Optimum(
        u=append_slacks(u, 0.0),
        lower=append_slacks(qp.lower, 0.0),
        upper=append_slacks(qp.upper, np.inf),
        equality_matrix=np.vstack([equality_matrix, slack_rows]),
        multipliers=multipliers,
        reduced_gradient=append_slacks(reduced_gradient, -slack_rows @ multipliers),
        gradient_scale=append_slacks(gradient_scale, float(np.median(gradient_scale))),
        compute_hessian_factor=None if is_penalized.all() else build_hessian_factor,
        read_variables=build_variables,
        tol=tol,
    )


def _estimate_gradient_noise(qp: BoxQP, iterate: QPIterate, max_term: float, tol: float) -> float:
    """Return the gradient's rounding error if that dominates it, as at w = 0 with no linear term; otherwise 0."""
    if qp.linear.any():
        return 0.0
    term_errors = GRADIENT_ROUNDING_ERROR * np.abs(iterate.u)
    factor = qp.hessian.factor
    if iterate.w is not None and factor is not None:
        w_errors = abs(factor).T @ term_errors
        # An entry of w on a small-scale feature can be significant, whatever the error on the large-scale ones.
        if (np.abs(iterate.w) > w_errors / np.sqrt(tol)).any():
            return 0.0
    norms = np.sqrt(np.abs(qp.hessian.diagonal))
    rounding_error = float(norms.max() * (norms @ term_errors))
    return rounding_error if max_term <= rounding_error / np.sqrt(tol) else 0.0


def _factor_hessian_rows(problem: Formulation, qp: BoxQP, indices: Indices) -> Matrix:
    """Return a matrix whose rows have the same linear dependencies as the Hessian's rows `indices`."""
    hessian = qp.hessian
    space = problem.space
    if space.is_strictly_positive_definite:
        # Under a strictly positive definite kernel, distinct points are linearly independent at any condition
        # number. One-hot features under the linear kernel have the same dependencies and are well-conditioned.
        shape = (problem.X.shape[0], space.size)
        one_hot = sparse.csr_array((np.ones(space.size), (problem.rows, space.first_duplicate_index)), shape)
        one_hot_problem = problem.replace(X=one_hot, kernel=Linear())
        assert isinstance(one_hot_problem, ReducesToBoxQP)
        hessian = one_hot_problem.box_qp().hessian
    if hessian.factor is not None:
        return hessian.factor[indices]
    distinct_indices, inverse = np.unique(hessian.first_duplicate_index[indices], return_inverse=True)
    if not len(distinct_indices):
        return np.zeros((0, 1))
    require_dense(len(distinct_indices) ** 2)
    diagonal = hessian.diagonal[distinct_indices]
    norms = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    normalized_block = hessian.compute_block(distinct_indices) / np.outer(norms, norms)
    return (norms[:, None] * compute_eigen_factor(normalized_block))[inverse]
