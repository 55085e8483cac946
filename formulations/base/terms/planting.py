"""Planted optima for any sum of loss terms: choose each row's z, and weights at which the KKT conditions hold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array, Variables, Vector
from ..planting import PlantingSeed
from .loss import Term

BREAKPOINT_TOLERANCE = 1e-12
# Candidates for a z between 0 and the minimiser of a margin loss.
PROBE_MARGINS = np.logspace(-1, -20, 20, base=2, dtype=np.float64)


class PlantedRows(NamedTuple):
    """Rows `X` with targets `y` and costs Cᵢ, for which `variables` are optimal."""

    X: Array
    y: Vector
    costs: Vector
    variables: Variables


def _choose_z(terms: Sequence[Term], seed: PlantingSeed) -> Vector:
    """Return for each row of `seed` the z at which one of `terms` has the argument 1 − level."""
    chosen = [terms[(index + int(sign < 0)) % len(terms)] for index, sign in enumerate(seed.signs)]
    return np.array([(1 - level - term.offset) / term.slope for level, term in zip(seed.levels, chosen, strict=True)])


def _compute_subgradients(terms: Sequence[Term], z: Vector) -> tuple[Array, Vector]:
    """Return a subgradient of each of `terms` in t at each `z`, and the resulting subgradient of the loss in z."""
    columns = []
    for term in terms:
        t = term.slope * z + term.offset
        if np.isfinite(term.curvature):
            columns.append(np.clip(term.curvature * t, float(term.min_slope), term.max_slope))
        else:
            slopes = np.where(t > 0, term.max_slope, float(term.min_slope))
            columns.append(np.where(abs(t) <= BREAKPOINT_TOLERANCE, term.max_slope / 2, slopes))
    subgradients = np.column_stack(columns)
    return subgradients, subgradients @ [term.slope for term in terms]


def _scale_subgradients(subgradients: Array, costs: Vector) -> Array:
    """Return α = costs·subgradients, in the shape that a solution has."""
    alpha = subgradients * costs[:, None]
    return alpha if alpha.shape[1] > 1 else alpha[:, 0]


def plant_margin_loss(terms: Sequence[Term], seed: PlantingSeed) -> PlantedRows:
    """Plant w on the first axis. Each row has a mirror image with the other label, which cancels the other axes."""
    probes = np.concatenate([PROBE_MARGINS, -PROBE_MARGINS])
    contributions = -_compute_subgradients(terms, probes)[1] * probes
    z = np.append(probes[contributions.argmax()], _choose_z(terms, seed))
    has_nonzero_w = contributions.max() > 0  # otherwise z = 0 minimises the loss
    if not has_nonzero_w:
        z[:] = 0
    subgradients, derivatives = _compute_subgradients(terms, z)
    costs = np.append(1.0, seed.alpha + 1)
    if has_nonzero_w:  # w₁ = −2 Σ cost·derivative·z, which the first row makes positive
        costs[0] += np.abs(costs * derivatives * z)[1:].sum() / contributions.max()
        costs /= -2 * costs @ (derivatives * z)
    signs = np.repeat([1, -1], len(z))
    X = np.tile(np.vstack([np.zeros(len(seed.shift)), seed.points]), (2, 1))
    X[:, 0] = signs * np.tile(z, 2)
    w = np.eye(len(seed.shift))[0] * has_nonzero_w
    costs = np.tile(costs, 2)
    alpha = _scale_subgradients(np.tile(subgradients, (2, 1)), costs)
    return PlantedRows(X + seed.shift, signs, costs, {"w": w, "b": -float(w @ seed.shift), "alpha": alpha})


def plant_regression_loss(terms: Sequence[Term], seed: PlantingSeed) -> PlantedRows:
    """Choose residuals and costs with Σu = 0. They determine w = Σ uᵢxᵢ, and so the targets."""
    breakpoints = [-term.offset / term.slope for term in terms]
    z = np.concatenate([[min(breakpoints) - 1, max(breakpoints) + 1], _choose_z(terms, seed)])
    extreme_derivatives = _compute_subgradients(terms, z[:2])[1]
    if not extreme_derivatives.all():  # the loss is monotone, so it is 0 at every optimum
        z = np.full(len(z), z[abs(extreme_derivatives).argmin()])
    subgradients, derivatives = _compute_subgradients(terms, z)
    costs = np.append([1.0, 1.0], seed.alpha + 1)
    if excess := costs @ derivatives:
        costs[int(excess < 0)] -= excess / derivatives[int(excess < 0)]
    X = np.vstack([np.zeros(len(seed.shift)), np.ones(len(seed.shift)), seed.points])
    costs /= max(1.0, np.abs((costs * derivatives) @ X).max())
    w = (costs * derivatives) @ X
    variables = {"w": w, "b": -float(w @ seed.shift), "alpha": _scale_subgradients(subgradients, costs)}
    return PlantedRows(X + seed.shift, X @ w + z, costs, variables)
