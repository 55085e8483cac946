"""From a solver's approximate null combination to a proof that an exact one exists.

A small residual proves nothing: the points 0 and 1e-300 are separable, and their difference is small beside any
other row. Every test here therefore uses the combination's own rows, and either verifies a solution or gives up.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy.linalg

from ..arrays import EPS, Array, Indices, Vector
from ..numerics.ball import Ball
from ..runtime.threads import run_interruptibly
from ..spaces import StoredSpace
from .exact import solve_exactly
from .system import NullSystem
from .verified import verify_solution

MAX_RELATIVE_RESIDUAL = 1e-9  # of an equality's terms; a combination with a larger one is not examined
BOUND_SNAP = 1e-12  # a variable this close to its limit, relatively, is at the limit
SPARE_BASIS_COLUMNS = 8
NOISE_SINGULAR_VALUE = 1e-12
MIN_SIGNAL_EIGENVALUE = 1e-6
RESOLVE_SECONDS = 10.0


class NullCombination(NamedTuple):
    """A solution of a `NullSystem`.

    `weights` encloses it, and `total` is its exact sum. `is_exact` is False only for a stored Gram matrix that has
    a low rank up to the rounding of its entries: the combination is then null at that rank.
    """

    weights: Ball
    total: Fraction
    is_exact: bool = True


def prove_null_combination(system: NullSystem, x: Vector, allow_rounded_kernel: bool = True) -> NullCombination | None:
    """Prove that `system` has a solution, starting from the approximate one `x`.

    Parameters
    ----------
    system : NullSystem
        The equalities and bounds.
    x : ndarray of shape (variable_count,)
        A solution up to rounding error.
    allow_rounded_kernel : bool, default=True
        Whether a stored Gram matrix may be read as the rounded image of a semidefinite one of low rank.

    Returns
    -------
    NullCombination or None
        None if `x` is not a solution, or if that cannot be decided.
    """
    if not np.isfinite(x).all():
        return None
    x = _snap_to_bounds(x, system.limits)
    if not (x.any() and _has_small_residual(system, x)):
        return None
    if combination := _prove_on_support(system, x):
        return combination
    if isinstance(system.space, StoredSpace):
        is_null = allow_rounded_kernel and _is_null_at_numerical_rank(system, system.space, x)
        return NullCombination(Ball(x), system.total, is_exact=False) if is_null else None
    resolved = _solve_with_noise_features(system, x)
    return None if resolved is None else _prove_on_support(system, resolved)


def _snap_to_bounds(x: Vector, limits: Vector) -> Vector:
    return np.where(x >= limits * (1 - BOUND_SNAP), limits, np.maximum(x, 0.0))


def _sum_by_row(system: NullSystem, x: Vector) -> Array:
    """Return the coefficient of each row of the space, with a column per output."""
    coefficients = np.zeros((system.space.size, system.directions.shape[1]))
    np.add.at(coefficients, system.rows, system.directions * x[:, None])
    return coefficients


def _has_small_residual(system: NullSystem, x: Vector) -> bool:
    """Test cheaply whether `x` is worth a proof, on the scale of its own rows."""
    space = system.space
    if system.kernel_rows is not None:
        return True
    coefficients = _sum_by_row(system, x)
    if space.is_strictly_positive_definite:
        group_sums = np.zeros(coefficients.shape)
        np.add.at(group_sums, space.first_duplicate_index, coefficients)
        return bool(np.abs(group_sums).max() <= MAX_RELATIVE_RESIDUAL * x.sum())
    used = np.flatnonzero(coefficients.any(axis=1))
    lengths = np.sqrt(np.abs(space.diagonal))
    products = np.abs(space.multiply_block(used, used, coefficients[used])).max(axis=1, initial=0.0)
    term_sizes = lengths[used] * (lengths[system.rows] @ x)
    return bool((products <= MAX_RELATIVE_RESIDUAL * term_sizes).all())


def _prove_on_support(system: NullSystem, x: Vector) -> NullCombination | None:
    """Correct the non-zero entries of `x`: in float64 where that can be verified, and otherwise exactly."""
    support = np.flatnonzero(x)
    restricted = system.restrict_to(support)
    bound_distance = np.minimum(x, system.limits - x)[support]
    basis = np.argsort(-bound_distance, kind="stable")[: np.count_nonzero(bound_distance)]
    weights, radius = np.zeros(len(x)), np.zeros(len(x))

    if float_system := restricted.build_float_matrix():
        matrix, entry_error = float_system
        rhs = np.zeros(len(matrix))
        rhs[-1] = system.total
        if enclosure := verify_solution(matrix, entry_error, Ball(rhs, EPS * rhs), x[support], bound_distance):
            radius[support] = enclosure.radius
            return NullCombination(Ball(x, radius), system.total)
        basis = basis[_select_basis(matrix[:, basis] * bound_distance[basis])]

    solution = solve_exactly(restricted, x[support], basis)
    if solution is None:
        return None
    weights[support] = solution
    return NullCombination(Ball(weights, EPS * weights), solution.sum())


def _equilibrate_rows(matrix: Array) -> Array:
    """Scale each row by a power of two, which rounds nothing, so that its largest entry is about 1."""
    return np.ldexp(matrix, -np.frexp(np.abs(matrix).max(axis=1, initial=0.0))[1][:, None])


def _select_basis(matrix: Array) -> Indices:
    """Return well-conditioned columns, by QR with column pivoting."""
    if not matrix.size:
        return np.arange(0)
    order = run_interruptibly(scipy.linalg.qr, _equilibrate_rows(matrix), mode="r", pivoting=True)[1]
    return np.asarray(order[: len(matrix) + SPARE_BASIS_COLUMNS])


def _solve_with_noise_features(system: NullSystem, x: Vector) -> Vector | None:
    """Solve again where features are dependent only up to rounding, as with a column computed as a + b.

    In exact arithmetic that rounding error is one more feature, which `x` does not cancel. It is extracted in
    compensated arithmetic and scaled up, so that a float64 LP solver sees it.
    """
    from scipy.optimize import linprog

    variable_count = len(x)
    float_system = system.restrict_to(np.arange(variable_count)).build_float_matrix()
    if float_system is None or len(float_system[0]) > variable_count:
        return None
    equalities = _equilibrate_rows(float_system[0][:-1])
    _, singular_values, directions = run_interruptibly(np.linalg.svd, equalities.T, full_matrices=False)
    is_noise = singular_values <= NOISE_SINGULAR_VALUE * singular_values[0]
    if not is_noise.any():
        return None
    signal = np.linalg.qr(equalities.T @ directions[~is_noise].T)[0]
    noise = Ball(np.ascontiguousarray(directions[is_noise].T)).apply_matrix(equalities, transpose=True).mid
    noise -= signal @ (signal.T @ noise)
    noise = noise[:, np.abs(noise).max(axis=0) > 1e-6 * EPS]  # what remains of an exact dependency is far smaller
    if not noise.size:
        return None
    unit = float(x.max())
    matrix = np.vstack([_equilibrate_rows(np.vstack([signal.T, noise.T])), np.ones(variable_count)])
    rhs = np.zeros(len(matrix))
    rhs[-1] = system.total / Fraction(unit)
    bounds = np.column_stack([np.zeros(variable_count), system.limits / unit])
    options = {"time_limit": RESOLVE_SECONDS}
    result = linprog(np.zeros(variable_count), A_eq=matrix, b_eq=rhs, bounds=bounds, options=options)
    return _snap_to_bounds(result.x * unit, system.limits) if result.success else None


def _is_null_at_numerical_rank(system: NullSystem, space: StoredSpace, x: Vector) -> bool:
    """Test `x` against a matrix that rounding has made indefinite, so that it defines no problem exactly.

    The spectrum on the rows of `x` must split into signal and rounding noise. A kernel of full rank whose
    eigenvalues decay into the noise, such as a Gaussian with a small gamma, does not pass.
    """
    coefficients = _sum_by_row(system, x)
    used = np.flatnonzero(coefficients.any(axis=1) & (space.diagonal > 0))
    lengths = np.sqrt(space.diagonal[used])
    eigenvalues, eigenvectors = run_interruptibly(
        np.linalg.eigh, space.compute_block(used) / lengths / lengths[:, None]
    )
    is_signal = eigenvalues > 8 * len(used) * EPS * eigenvalues.max(initial=0.0)
    if not is_signal.any() or eigenvalues[is_signal].min() < MIN_SIGNAL_EIGENVALUE:
        return False
    scaled = coefficients[used] * lengths[:, None]
    is_null = np.linalg.norm(eigenvectors[:, is_signal].T @ scaled) <= MAX_RELATIVE_RESIDUAL * np.linalg.norm(scaled)
    is_balanced = not system.has_intercept or np.abs(coefficients.sum(axis=0)).max() <= 64 * EPS * x.sum()
    return bool(is_null and is_balanced) and _is_indefinite(space, used[: np.count_nonzero(is_signal) + 1], used)


def _is_indefinite(space: StoredSpace, first_rows: Indices, other_rows: Indices) -> bool:
    """Search a principal submatrix for a z with zᵀKz < 0, evaluated with a bound on its rounding error."""
    sample = np.linspace(0, space.size - 1, 32).astype(np.intp)
    block = space.compute_block(np.unique(np.concatenate([first_rows, other_rows[-32:], sample])))
    lengths = np.sqrt(np.maximum(np.diagonal(block), np.finfo(np.float64).tiny))
    eigenvectors = run_interruptibly(np.linalg.eigh, block / lengths / lengths[:, None])[1]
    return any((Ball(z).apply_matrix(block) * z).sum().upper < 0 for z in eigenvectors.T[:32] / lengths)
