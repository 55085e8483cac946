"""Extending a grid past an edge on which its best cell lies."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from .grid_result import GridAxes, is_minimal

# The parameters that are searched on a logarithmic scale, and the exclusive upper limit of each.
UPPER_LIMITS = {"C": math.inf, "C_unlabeled": math.inf, "gamma": math.inf, "epsilon": math.inf, "nu": 1.0}
SIGNIFICANT_DIGITS = 3


class Extension(NamedTuple):
    """Insert `value` at position `index_in_axis` of the axis `name`."""

    name: str
    index_in_axis: int
    value: float


def find_extension(axes: GridAxes, errors: Array, name: str) -> Extension | None:
    """Return the next value for the axis `name`, if the lowest of `errors` occurs only at its smallest or largest.

    The new value continues the ratio of the two outermost values.
    """
    values = axes[name]
    if name not in UPPER_LIMITS or not all(isinstance(value, Real) for value in values) or len(set(values)) < 2:
        return None
    if not (errors > 0).any() or np.nanmin(errors) == 0:
        return None
    best_indices = np.nonzero(is_minimal(errors))[list(axes).index(name)]
    best_values = {values[index] for index in best_indices}
    ascending = sorted(set(values))
    for edge, neighbor in (ascending[:2], ascending[:-3:-1]):
        if best_values == {edge} and neighbor > 0:
            value = float(f"{edge * (edge / neighbor):.{SIGNIFICANT_DIGITS}g}")
            if 0 < value < UPPER_LIMITS[name] and not ascending[0] <= value <= ascending[-1]:
                return Extension(name, 0 if values[0] == edge else len(values), value)
    return None
