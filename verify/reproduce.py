"""Format a problem as the Python expression that builds it."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..core.constraints import DecisionConstraint, WeightConstraint
from ..core.kernels import Linear
from ..formulations import Formulation, catalogue


def source_of(problem: Formulation) -> str:
    """Return an expression that rebuilds `problem` bit for bit, given `import svmatlas as sa`.

    Parameters
    ----------
    problem : Formulation
        The problem. A sparse `X` also needs `import scipy.sparse`.

    Returns
    -------
    str

    Examples
    --------
    >>> from svmatlas import RBF, SoftMargin
    >>> source_of(SoftMargin([[0], [0.5]], [-1, 1], C=2, kernel=RBF(1)))
    'sa.SoftMargin([[0], [0.5]], [-1, 1], kernel=sa.RBF(gamma=1.0), C=2)'
    """
    arguments = []
    for field in sorted(fields(problem), key=lambda field: bool(field.kw_only)):
        if not field.init:
            continue
        value = getattr(problem, field.name)
        is_default = isinstance(value, Linear) or (np.isscalar(value) and value == field.default) or value is None
        is_default |= isinstance(value, tuple) and not value
        if not is_default:
            arguments.append(f"{field.name}={_format_value(value)}" if field.kw_only else _format_value(value))
    prefix = "sa." if type(problem) in catalogue.values() else ""
    return f"{prefix}{type(problem).__name__}({', '.join(arguments)})"


def _format_value(value: Any) -> str:
    if sparse.issparse(value):
        return f"scipy.sparse.csr_array({_format_value(value.toarray())})"
    if isinstance(value, np.ndarray | np.generic):
        return _format_value(value.tolist())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0") if math.isfinite(value) else f'float("{value}")'
    if isinstance(value, WeightConstraint | DecisionConstraint):
        arguments = (f"{field.name}={_format_value(getattr(value, field.name))}" for field in fields(value))
        return f"sa.{type(value).__name__}({', '.join(arguments)})"
    if is_dataclass(value) and not isinstance(value, type):
        return f"sa.{value!r}"
    return getattr(value, "__name__", None) or repr(value)
