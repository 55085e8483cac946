"""The four divisors that make one-versus-rest outputs comparable. Erästö (2001), section 7.5.2."""

import numpy as np

from ...core.arrays import Indices, Matrix, Vector
from ...core.errors import NoClassifier
from ...core.model import Model

OUTPUT_SCALINGS = ("norm", "std", "mean", "least_squares")


def compute_output_scales(scaling: str, model: Model, b: Vector, X: Matrix, codes: Indices, weights: Vector) -> Vector:
    """Compute the divisor π of each class's output f = model + b.

    Parameters
    ----------
    scaling : {"norm", "std", "mean", "least_squares"}
        The definition of π.
    model : Model
        A column per class, without an intercept.
    b : ndarray
        The intercept of each class.
    X, codes, weights : ndarray
        The training rows, their class indices and their weights, over which means are taken.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        if scaling == "norm":
            scales = _compute_weight_norms(model, X)
        else:
            scales = _compute_output_statistic(scaling, model, b, X, codes, weights)
    for label, scale in zip(model.classes.tolist(), scales, strict=True):
        if not 0 < scale < np.inf:
            raise NoClassifier(
                f"scaling={scaling!r} would divide the output of class {label!r} by {scale:g}, which is not "
                "positive and finite. Use another scaling or none, or a larger C."
            )
    return scales


def _compute_weight_norms(model: Model, X: Matrix) -> Vector:
    """Compute ‖w‖ in the feature space for each column of `model`."""
    if model.w is not None:
        return np.asarray(np.linalg.norm(model.w, axis=0))
    assert model.coef is not None
    squared_norms = (model.coef * model.decision_function(X[model.support])).sum(axis=0)
    return np.asarray(np.sqrt(squared_norms + model.kernel_offset * model.coef.sum(axis=0) ** 2))


def _compute_output_statistic(
    scaling: str, model: Model, b: Vector, X: Matrix, codes: Indices, weights: Vector
) -> Vector:
    outputs = model.decision_function(X)
    weight_fractions = weights / weights.sum()
    if scaling == "std":
        deviations = outputs - weight_fractions @ outputs
        return np.asarray(np.sqrt(weight_fractions @ deviations**2))
    f = outputs + b
    mean_margins = weight_fractions @ np.where(codes[:, None] == np.arange(len(b)), f, -f)
    if scaling == "mean":
        return np.asarray(mean_margins)
    # The thesis prints Σtf/Σf; the minimiser of Σ(f/π − t)² is Σf²/Σtf.
    return np.asarray(weight_fractions @ f**2 / mean_margins)
