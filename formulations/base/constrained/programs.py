"""Linear constraints lb ≤ Gw + cb ≤ ub, added to a formulation's own cvxpy forms."""

from __future__ import annotations

import numpy as np

from ..lazy_cvxpy import cp


def _partition_rows(lb: np.ndarray, ub: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Return the non-empty sets of rows with a lower bound, with an upper bound and with an equality, by name."""
    masks = {"lower": np.isfinite(lb) & (lb < ub), "upper": np.isfinite(ub) & (lb < ub), "equal": lb == ub}
    return [(kind, np.flatnonzero(mask)) for kind, mask in masks.items() if mask.any()]


def constrain_primal(program: cp.Problem, G: np.ndarray, c: np.ndarray, lb: np.ndarray, ub: np.ndarray) -> cp.Problem:
    """Append lb ≤ Gw + cb ≤ ub to the constraints of a primal.

    Parameters
    ----------
    program : cvxpy.Problem
        The primal. Its intercept is `b_centered` if it has that variable, and otherwise `b` or 0.
    G : (m, d) array
        The coefficients of w.
    c : (m,) array
        The coefficients of the intercept.
    lb, ub : (m,) arrays
        The bounds, which may be infinite.
    """
    w = program.var_dict["w"]
    b = program.var_dict.get("b_centered", program.var_dict.get("b", 0))
    added = []
    for kind, rows in _partition_rows(lb, ub):
        values = G[rows] @ w + c[rows] * b
        if kind == "equal":
            added.append(values == lb[rows])
        else:
            added.append(values >= lb[rows] if kind == "lower" else values <= ub[rows])
    return cp.Problem(program.objective, [*program.constraints, *added])


def get_primal_multipliers(program: cp.Problem, lb: np.ndarray, ub: np.ndarray) -> np.ndarray:
    """Return μ from `program`, a solved result of `constrain_primal` with the bounds `lb` and `ub`."""
    mu = np.zeros(len(lb))
    for (kind, rows), constraint in zip(_partition_rows(lb, ub)[::-1], program.constraints[::-1], strict=False):
        mu[rows] += constraint.dual_value if kind == "lower" else -constraint.dual_value
    return mu


def constrain_dual(
    separable: cp.Problem,
    K: np.ndarray,
    p: np.ndarray,
    c: np.ndarray,
    lb: np.ndarray,
    ub: np.ndarray,
    fit_intercept: bool,
    factored: bool,
) -> cp.Problem:
    """Add lbᵀμ⁺ − ubᵀμ⁻ − ½‖Σ uφ + Σ μg‖² to a dual, with Σu + cᵀμ = 0, where μ = μ⁺ − μ⁻ and uᵢ = −Σₖ pᵢₖαᵢₖ.

    Parameters
    ----------
    separable : cvxpy.Problem
        The unconstrained dual for a kernel of 0. With an intercept its first constraint, Σu = 0, is replaced.
    K : (n + m, n + m) array
        The Gram matrix of the training rows followed by the constraints' vectors g.
    p : (n, term_count) array
        The factor of f(xᵢ) in the argument of each loss term.
    c : (m,) array
        The coefficients of the intercept.
    lb, ub : (m,) arrays
        The bounds, which may be infinite.
    fit_intercept : bool
        If false, b = 0.
    factored : bool
        `K` holds an (n + m, d) factor F with FFᵀ = K.
    """
    alpha = cp.reshape(separable.var_dict["alpha"], p.shape, order="C")
    u = -cp.sum(cp.multiply(p, alpha), axis=1)
    mu = cp.Variable(len(lb), name="mu")
    objective = separable.objective.expr
    constraints = list(separable.constraints)
    if fit_intercept:
        constraints[0] = cp.sum(u) + c @ mu == 0

    has_lb = np.isfinite(lb)
    has_ub = np.isfinite(ub)
    objective += np.where(has_lb, lb, np.where(has_ub, ub, 0.0)) @ mu
    if not has_ub.all():
        constraints.append(mu[~has_ub] >= 0)
    if not has_lb.all():
        constraints.append(mu[~has_lb] <= 0)
    is_interval = has_lb & has_ub & (lb < ub)
    if is_interval.any():
        mu_minus = cp.Variable(int(is_interval.sum()), name="mu_minus")
        objective -= (ub - lb)[is_interval] @ mu_minus
        constraints += [mu_minus >= 0, mu_minus >= -mu[is_interval]]

    coef = cp.hstack([u, mu])
    quadratic = cp.sum_squares(K.T @ coef) if factored else cp.quad_form(coef, cp.psd_wrap(K))
    return cp.Problem(cp.Maximize(objective - quadratic / 2), constraints)
