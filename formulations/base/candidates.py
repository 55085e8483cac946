"""Validation of external variables against a formulation."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.arrays import Variables
from ...core.errors import InvalidInput
from ...core.validation import as_numbers, require_finite
from .formulation import Formulation

MAX_MAGNITUDE = 1e300


def validate_candidate(problem: Formulation, variables: Mapping[str, Any], owner: str = "") -> Variables:
    """Return finite float64 variables of the right shapes.

    Parameters
    ----------
    problem : Formulation
        Declares the variables and their shapes.
    variables : mapping
        Values over the original rows, by name. None means absent.
    owner : str
        A prefix for a variable's name in error messages.
    """
    shapes = problem.get_variable_shapes()
    candidate: Variables = {}
    for name, input_value in variables.items():
        if input_value is None:
            continue
        if name in problem.label_variables:
            candidate[name] = np.asarray(input_value)
            continue
        if name not in shapes:
            raise InvalidInput(f"This {problem.name} has no variable {name!r}; it has {', '.join(shapes)}.")
        shape = shapes[name]
        if name in problem.row_variables:
            shape = (shape[0] + problem.X.shape[0] - len(problem.rows), *shape[1:])
        value = as_numbers(input_value, owner + name)
        if value.squeeze().shape != tuple(size for size in shape if size != 1):
            raise InvalidInput(f"{owner}{name} must have shape {shape}, not {value.shape}.")
        require_finite(value.reshape(shape), owner + name, max_magnitude=MAX_MAGNITUDE)
        candidate[name] = value.reshape(shape) if shape else value.item()
    return candidate
