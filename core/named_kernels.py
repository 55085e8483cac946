"""Kernels by name, with the parameters of scikit-learn and LIBSVM."""

from dataclasses import fields

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Matrix, Vector
from .errors import InvalidInput
from .kernels import RBF, Kernel, Linear, Logistic, Polynomial, Precomputed, Sigmoid
from .numerics.double_double import get_csr_arrays
from .runtime.jit import jit_strict

KERNEL_CLASSES: dict[str, type[Linear | RBF | Polynomial | Sigmoid | Logistic | Precomputed]] = {
    "linear": Linear,
    "rbf": RBF,
    "poly": Polynomial,
    "sigmoid": Sigmoid,
    "logistic": Logistic,
    "precomputed": Precomputed,
}
KERNEL_PARAMETER_NAMES = {
    name: tuple(field.name for field in fields(kernel_class)) for name, kernel_class in KERNEL_CLASSES.items()
}
MIN_TOTAL_VARIANCE = 1e-300  # at or below this, the data count as constant and gamma="scale" is 1


def create_kernel(
    name: str,
    *,
    gamma: ArrayLike | str = "scale",
    degree: float = 3,
    coef0: float = 0.0,
    X: Matrix | None = None,
    weights: Vector | None = None,
) -> Kernel:
    """Create the kernel called `name`. Parameters outside `KERNEL_PARAMETER_NAMES[name]` are ignored.

    Parameters
    ----------
    name : {"linear", "rbf", "poly", "sigmoid", "logistic", "precomputed"}
        The kernel.
    gamma : {"scale", "auto"}, float or array-like of shape (n_features,), default "scale"
        "scale" is `compute_scale_gamma(X, weights)`, and "auto" is 1 / n_features.
    degree : int, default 3
        The exponent of "poly".
    coef0 : float, default 0
        The constant term of "poly" and "sigmoid".
    X : ndarray or sparse array of shape (n_rows, n_features), optional
        The training rows, validated by `as_matrix`. Required if `gamma` is a string.
    weights : ndarray of shape (n_rows,), optional
        The weights of those rows, validated by `as_weights`.

    Returns
    -------
    Kernel

    Examples
    --------
    >>> create_kernel("poly", gamma="auto", degree=2, X=np.eye(4))
    Polynomial(degree=2, gamma=0.25, coef0=0.0)
    """
    if name not in KERNEL_CLASSES:
        raise InvalidInput(
            f"kernel must be one of {tuple(KERNEL_CLASSES)}, a kernel object or a function, not {name!r}."
        )
    parameter_names = KERNEL_PARAMETER_NAMES[name]
    if "gamma" in parameter_names and isinstance(gamma, str):
        gamma = _compute_named_gamma(gamma, X, weights)
    values = {"gamma": gamma, "degree": degree, "coef0": coef0}
    return KERNEL_CLASSES[name](*[values[parameter] for parameter in parameter_names])  # type: ignore[arg-type]


def compute_scale_gamma(X: Matrix, weights: Vector | None = None) -> float:
    """Compute scikit-learn's gamma="scale", 1 / (n_features · X.var()). A row of weight 2 counts twice."""
    values, starts, _ = get_csr_arrays(X)
    weights = np.ones(X.shape[0]) if weights is None else weights
    total_variance = _compute_total_variance(values, starts, weights, X.shape[1])
    return 1 / total_variance if total_variance > MIN_TOTAL_VARIANCE else 1.0


def _compute_named_gamma(gamma: str, X: Matrix | None, weights: Vector | None) -> float:
    if gamma not in ("scale", "auto"):
        raise InvalidInput(f'gamma must be "scale", "auto", a number or one per feature, not {gamma!r}.')
    if X is None:
        raise InvalidInput(f"gamma={gamma!r} needs the training rows X.")
    return compute_scale_gamma(X, weights) if gamma == "scale" else 1 / int(X.shape[1])


@jit_strict
def _compute_total_variance(values: Vector, starts: Array, weights: Vector, column_count: int) -> float:
    """Return `column_count` times the weighted variance of the entries of a CSR matrix, implicit zeros included."""
    row_count = len(weights)
    shift = values[0] if len(values) == column_count * row_count else 0.0  # so that constant data give exactly 0
    shifted_sum = 0.0
    total_weight = 0.0
    for row in range(row_count):
        row_sum = 0.0
        for k in range(starts[row], starts[row + 1]):
            row_sum += values[k] - shift
        shifted_sum += weights[row] * row_sum
        total_weight += weights[row]
    mean = shift + shifted_sum / (total_weight * column_count)
    squared_deviations = 0.0
    for row in range(row_count):
        implicit_zero_count = column_count - (starts[row + 1] - starts[row])
        row_sum = implicit_zero_count * mean**2
        for k in range(starts[row], starts[row + 1]):
            row_sum += (values[k] - mean) ** 2
        squared_deviations += weights[row] * row_sum
    return squared_deviations / total_weight
