"""The dual optimal set, as a polyhedron around one known optimum.

The optima of a convex quadratic program are the feasible points with the same Hu and the same linear term
(Mangasarian, 1988; for SVMs, Burges and Crisp, 2000). So u + δ is optimal exactly when it is in the box, δ is 0 on
the variables of non-zero reduced cost, and δ is in the null space of both the equality constraints and H.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.arrays import Array, Indices, Matrix, Vector
from ...core.numerics.rows import find_first_duplicates
from .optimum import Optimum
from .polytope import Polytope, compute_null_space

BOUND_ATTAINED_TOLERANCE = 1e-13  # a step this close to a variable's bound makes that variable's LP unnecessary


class DualFace:
    """The dual optimal set, parametrised by a step of the variables that can vary, in units of max |u|.

    Variables with identical constraint columns form an equivalence class. Only each class's sum enters the rank
    computation. A class is *coupled* if its sum can vary; otherwise its members vary with a constant sum.
    """

    def __init__(self, optimum: Optimum) -> None:
        self._optimum = optimum
        at_lower, at_upper = optimum.bound_masks
        self._u = np.where(at_lower, optimum.lower, np.where(at_upper, optimum.upper, optimum.u))
        self._free_indices: Indices = np.zeros(0, np.intp)
        candidates = np.flatnonzero(optimum.has_zero_reduced_cost)
        if optimum.compute_hessian_factor is None or not len(candidates):
            return

        columns = _stack_constraint_columns(
            optimum.equality_matrix[candidates], optimum.compute_hessian_factor(candidates)
        )
        representatives, classes, class_sizes = np.unique(
            find_first_duplicates(columns), return_inverse=True, return_counts=True
        )
        is_coupled_class, row_basis, _ = compute_null_space(columns[representatives].T)
        has_duplicates = class_sizes > 1
        is_free = (is_coupled_class | has_duplicates)[classes]
        self._free_indices = candidates[is_free]
        self._classes = classes[is_free]
        self._is_coupled = is_coupled_class[self._classes]
        self._min_step = (optimum.lower - self._u)[self._free_indices] / optimum.max_magnitude
        self._max_step = (optimum.upper - self._u)[self._free_indices] / optimum.max_magnitude

        free_count = len(self._free_indices)
        membership = (self._classes, np.arange(free_count))
        class_sums = sparse.csr_array((np.ones(free_count), membership), (len(representatives), free_count))
        coupling_equations = sparse.csr_array(row_basis) @ class_sums[np.flatnonzero(is_coupled_class)]
        constant_sum_equations = class_sums[np.flatnonzero(~is_coupled_class & has_duplicates)]
        self._equations = sparse.vstack([coupling_equations, constant_sum_equations])

    @cached_property
    def _polytope(self) -> Polytope:
        """The steps that lead to an optimum."""
        rhs = np.zeros(self._equations.shape[0])
        return Polytope(self._equations, rhs, rhs, self._min_step, self._max_step)

    def _apply_step(self, step: Vector) -> Vector:
        """Return u after `step`. Entries within the tolerance of their start or of a bound are set exactly."""
        optimum = self._optimum
        u = self._u.copy()
        u[self._free_indices] += optimum.max_magnitude * np.where(np.abs(step) > optimum.tolerance, step, 0.0)
        bound_tolerance = optimum.tolerance * np.minimum(self._max_step - self._min_step, 1)
        for bounds, step_to_bound in ((optimum.lower, self._min_step), (optimum.upper, self._max_step)):
            at_bound = self._free_indices[np.abs(step - step_to_bound) <= bound_tolerance]
            u[at_bound] = bounds[at_bound]
        return u

    @cached_property
    def step_to_other_optimum(self) -> Vector | None:
        """The change of u that leads to an alternative optimum, or None if the optimum is unique.

        With probability 1, a set of zero width in a random direction is a single point.
        """
        if not len(self._free_indices):
            return None
        direction = np.random.default_rng(0).standard_normal(len(self._free_indices))
        steps = [self._polytope.find_vertex(direction), self._polytope.find_vertex(-direction)]
        longest_step = max(steps, key=lambda step: np.abs(step).max())
        if np.abs(longest_step).max() <= self._optimum.tolerance:
            return None
        change = np.zeros(len(self._u))
        change[self._free_indices] += self._optimum.max_magnitude * longest_step
        return change

    @cached_property
    def variable_ranges(self) -> tuple[Vector, Vector]:
        """The minimum and the maximum of each variable over the set."""
        if self.step_to_other_optimum is None:
            return self._u, self._u
        # In a class of constant sum, a variable decreases by at most what the other members can increase.
        minima = np.maximum(self._min_step, -self._sum_other_members(self._max_step))
        maxima = np.minimum(self._max_step, -self._sum_other_members(self._min_step))

        # A coupled variable needs an LP in each direction, unless an earlier LP's vertex attained its bound.
        minima[self._is_coupled] = 0
        maxima[self._is_coupled] = 0
        for sign, step_to_bound, attained in ((-1, self._min_step, minima), (1, self._max_step, maxima)):
            for index in np.flatnonzero(self._is_coupled):
                if sign * (step_to_bound[index] - attained[index]) > BOUND_ATTAINED_TOLERANCE:
                    unit_vector = (np.arange(len(attained)) == index).astype(float)
                    step = self._polytope.find_vertex(sign * unit_vector)
                    np.minimum(minima, step, out=minima)
                    np.maximum(maxima, step, out=maxima)
        return self._apply_step(minima), self._apply_step(maxima)

    def _sum_other_members(self, values: Vector) -> Vector:
        """For each variable, sum `values` over the other members of its class. Infinite values share one sign."""
        is_infinite = np.isinf(values)
        finite_values = np.where(is_infinite, 0.0, values)
        finite_sums = np.bincount(self._classes, finite_values)[self._classes] - finite_values
        infinite_counts = np.bincount(self._classes, is_infinite)[self._classes] - is_infinite
        signed_infinity = values[is_infinite][:1].sum()
        return np.where(infinite_counts > 0, signed_infinity, finite_sums)

    def minimize_linear(self, weights: Vector) -> float:
        """Return the minimum of weights·u over the set."""
        if self.step_to_other_optimum is None:
            return float(weights @ self._u)
        step = self._polytope.find_vertex(-weights[self._free_indices])
        return float(weights @ self._apply_step(step))

    def minimize_maximum(self, matrix: Matrix) -> float:
        """Return the minimum of max(matrix @ u) over the set, by the epigraph LP: min t with matrix @ u ≤ t."""
        values: Array = matrix @ self._u
        if self.step_to_other_optimum is None or not values.any():
            return float(values.max())
        scale = values.max()
        equation_count = self._equations.shape[0]
        slopes = matrix[:, self._free_indices] * (self._optimum.max_magnitude / scale)
        constraints = sparse.block_array(
            [[self._equations, sparse.csr_array((equation_count, 1))], [slopes, -np.ones((len(values), 1))]]
        )
        epigraph = Polytope(
            constraints,
            row_lower=np.concatenate([np.zeros(equation_count), np.full(len(values), -np.inf)]),
            row_upper=np.concatenate([np.zeros(equation_count), -values / scale]),
            lower=np.append(self._min_step, 0.0),
            upper=np.append(self._max_step, np.inf),
        )
        decreasing_t = np.append(np.zeros(len(self._free_indices)), -1.0)
        return float(scale * epigraph.find_vertex(decreasing_t)[-1])


def _stack_constraint_columns(equality_coefficients: Matrix, hessian_factor: Matrix) -> Matrix:
    """Return a row per variable with its coefficients in both systems, in canonical CSR form for comparison."""
    padding = np.zeros((hessian_factor.shape[0], 1))  # both blocks may have no columns
    columns = sparse.csr_array(sparse.hstack([sparse.csr_array(equality_coefficients), hessian_factor, padding]))
    columns.eliminate_zeros()
    columns.sort_indices()
    return columns
