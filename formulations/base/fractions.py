"""ν as a fraction of the total weight."""

import numpy as np

from ...core.arrays import Vector
from ...core.errors import InvalidInput
from ...core.validation import validate_number
from .properties import ParameterRange

NU_RANGE = ParameterRange(0.0, 1.0)
QUANTILE_ROUNDING = 1e-12


def validate_nu(value: object) -> float:
    """Return `value`, the keyword nu, as a number in (0, 1]."""
    nu = validate_number(value, "nu")
    if nu not in NU_RANGE:
        raise InvalidInput(f"nu is a fraction of the rows and must be at most 1, not {nu:g}.")
    return nu


def compute_weighted_quantile(values: Vector, weights: Vector, fraction: float) -> float:
    """Return the smallest of `values` at or below which lies `fraction` of the sum of `weights`."""
    order = np.argsort(values)
    index = np.searchsorted(weights[order].cumsum(), fraction * weights.sum() * (1 - QUANTILE_ROUNDING))
    return float(values[order[min(int(index), len(order) - 1)]])
