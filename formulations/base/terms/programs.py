"""The primal and the dual of any sum of loss terms, as plain cvxpy functions of plain arrays."""

from __future__ import annotations

import numpy as np

from ..lazy_cvxpy import cp


def build_primal(
    features: np.ndarray,
    p: np.ndarray,
    q: np.ndarray,
    max_slopes: np.ndarray,
    curvatures: np.ndarray,
    C: float | cp.Expression,
    weights: np.ndarray,
    fit_intercept: bool = True,
) -> cp.Problem:
    """Minimise ½‖w‖² + Σᵢ Cᵢ Σₖ ψₖ(ξᵢₖ) subject to pᵢₖf(xᵢ) + qᵢₖ ≤ ξᵢₖ and ξ ≥ 0.

    Parameters
    ----------
    features : (n, d) array
        φ(x) for each row.
    p, q : (n, K) arrays
        The argument of term k on row i is pᵢₖf(xᵢ) + qᵢₖ.
    max_slopes, curvatures : (K,) arrays
        m and κ of each term. One of the two may be infinite.
    C : float or parameter
        Cᵢ = C·weightsᵢ.
    weights : (n,) array
        The positive weight of each row.
    fit_intercept : bool
        If false, b = 0.
    """
    w = cp.Variable(features.shape[1], name="w")
    b = cp.Variable(name="b") if fit_intercept else 0
    xi = cp.Variable(p.shape, name="xi")
    f = features @ w + b
    arguments = cp.vstack([cp.multiply(column, f) for column in p.T]).T + q
    losses = []
    for k, (m, kappa) in enumerate(zip(max_slopes, curvatures, strict=True)):
        if np.isinf(kappa):
            losses.append(m * xi[:, k])
        elif np.isinf(m):
            losses.append(kappa / 2 * cp.square(xi[:, k]))
        else:
            losses.append(kappa / 2 * cp.huber(xi[:, k], m / kappa))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * (weights @ sum(losses))), [arguments <= xi, xi >= 0])


def build_dual(
    K: np.ndarray,
    p: np.ndarray,
    q: np.ndarray,
    max_slopes: np.ndarray,
    curvatures: np.ndarray,
    C: float | cp.Expression,
    weights: np.ndarray,
    fit_intercept: bool = True,
    factored: bool = False,
) -> cp.Problem:
    """Maximise Σ qα − Σ α²/(2Cκ) − ½uᵀKu subject to Σu = 0 and 0 ≤ α ≤ Cm, where uᵢ = −Σₖ pᵢₖαᵢₖ.

    Parameters
    ----------
    K : (n, n) array
        The Gram matrix.
    p, q, max_slopes, curvatures, C, weights, fit_intercept
        As in `build_primal`.
    factored : bool
        `K` holds an (n, d) factor F with FFᵀ = K.
    """
    alpha = cp.Variable(p.shape, name="alpha")
    u = -cp.sum(cp.multiply(p, alpha), axis=1)
    quadratic = cp.sum_squares(K.T @ u) if factored else cp.quad_form(u, cp.psd_wrap(K))
    objective = cp.sum(cp.multiply(q, alpha)) - quadratic / 2
    constraints = [cp.sum(u) == 0, alpha >= 0] if fit_intercept else [alpha >= 0]
    for k, (m, kappa) in enumerate(zip(max_slopes, curvatures, strict=True)):
        if np.isfinite(m):
            constraints.append(alpha[:, k] <= C * (m * weights))
        if np.isfinite(kappa):
            slopes = cp.Variable(len(weights), name=f"slopes_{k}")  # α/Cᵢ, since dividing by C is not DPP
            constraints.append(alpha[:, k] == C * cp.multiply(weights, slopes))
            objective -= C * (weights @ cp.square(slopes)) / (2 * kappa)
    return cp.Problem(cp.Maximize(objective), constraints)
