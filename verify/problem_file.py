"""A problem as plain JSON values, for programs in any language. Floats are exact; infinity is "inf" or "-inf".

>>> from svmatlas import SoftMargin
>>> encoded = encode_problem(SoftMargin([[0.1], [2]], ["no", "yes"], C=3))
>>> encoded["X"], encoded["y"], encoded["parameters"]
([[0.1], [2.0]], [-1, 1], {'C': 3.0, 'fit_intercept': True})
>>> decode_problem(encoded).C
3.0
"""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .. import formulations
from ..core.errors import InvalidInput, TooLarge, Unsupported
from ..core.kernels import RBF, Linear, Logistic, Polynomial, Precomputed, Sigmoid
from ..formulations import Formulation, catalogue
from ..formulations.base.binary import TwoClass
from ..formulations.base.labeled import Labeled

type Json = Any  # None, a bool, a number, a string, or a list or dict of those

KERNEL_NAMES: dict[type, str] = {
    Linear: "linear",
    RBF: "rbf",
    Polynomial: "polynomial",
    Sigmoid: "sigmoid",
    Logistic: "logistic",
    Precomputed: "precomputed",
}
PROBLEM_KEYS = ("formulation", "X", "y", "sample_weight", "kernel", "parameters")
NON_PARAMETER_KEYWORDS = ("kernel", "sample_weight", "class_weight")
MAX_ENTRIES = 50_000_000  # of a matrix, which is written dense


def encode_problem(problem: Formulation) -> dict[str, Json]:
    """Return the contents of a problem file.

    Parameters
    ----------
    problem : Formulation
        An instance of a class in the catalogue, with a built-in kernel.

    Returns
    -------
    dict
        `y` is −1 or +1 in a two-class problem, the class index in a multiclass one, the target in a regression, and
        None without targets. `sample_weight` has an entry per row and includes `class_weight`.
    """
    if type(problem) not in catalogue.values():
        raise Unsupported(f"A problem file holds only a formulation of the catalogue, not {type(problem).__name__}.")
    if type(problem.kernel) not in KERNEL_NAMES:
        raise Unsupported(f"A problem file cannot hold the kernel {problem.kernel!r}; use Precomputed().")
    weights = np.zeros(problem.X.shape[0])
    weights[problem.rows] = problem.weights
    parameters = {
        name: encode_value(value)
        for name, value in problem.keywords.items()
        if name not in NON_PARAMETER_KEYWORDS and not _is_unset(name, value)
    }
    return {
        "formulation": problem.name,
        "X": encode_value(problem.X),
        "y": encode_targets(problem),
        "sample_weight": weights.tolist(),
        "kernel": {"name": KERNEL_NAMES[type(problem.kernel)]} | _encode_arguments(problem.kernel),
        "parameters": parameters,
    }


def _is_unset(name: str, value: object) -> bool:
    """Whether the keyword `name` is left out of the file."""
    if name == "allow_indefinite":
        return not value
    return value is None or (isinstance(value, list | tuple) and not value)


def encode_targets(problem: Formulation) -> Json:
    """Return the `y` of `encode_problem(problem)`."""
    if not isinstance(problem, Labeled):
        return encode_value(getattr(problem, "y", None))
    indices = {label: index for index, label in enumerate(problem.classes.tolist())}
    codes = [indices.get(label, 0) for label in problem.y.tolist()]  # only a row of weight 0 has another label
    return [2 * code - 1 for code in codes] if isinstance(problem, TwoClass) else codes


def _encode_arguments(instance: object) -> dict[str, Json]:
    """Return the constructor's arguments, from the attributes of `instance` that have their names."""
    return {name: encode_value(getattr(instance, name)) for name in inspect.signature(type(instance)).parameters}


def _get_parameter_classes() -> dict[str, type]:
    """Return the public classes, such as a loss term, whose instances may be parameters of a formulation."""
    classes = {name: value for name, value in vars(formulations).items() if isinstance(value, type)}
    return {
        name: value
        for name, value in classes.items()
        if value.__module__.startswith(formulations.__name__.rpartition(".")[0]) and not issubclass(value, Formulation)
    }


def encode_value(value: Any) -> Json:
    """Return a parameter or a variable as JSON values.

    Parameters
    ----------
    value : object
        A scalar, an array, a sparse matrix, a parameter object such as a loss term, or a sequence of those.
    """
    if sparse.issparse(value):
        if math.prod(value.shape) > MAX_ENTRIES:
            raise TooLarge(f"A problem file stores a matrix dense, up to {MAX_ENTRIES:,} entries; got {value.shape}.")
        value = value.toarray()
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biuf" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if type(value) in _get_parameter_classes().values():
        return {"type": type(value).__name__} | _encode_arguments(value)
    if isinstance(value, list | tuple):
        return [encode_value(entry) for entry in value]
    raise Unsupported(f"A problem file cannot hold a value of type {type(value).__name__}.")


def _decode_value(value: Json) -> Any:
    if isinstance(value, list):
        return [_decode_value(entry) for entry in value]
    if isinstance(value, dict):
        return _decode_instance(value, "type", _get_parameter_classes())
    return float(value) if value in ("inf", "-inf") else value


def _decode_instance(description: Json, key: str, classes: Mapping[str, type]) -> Any:
    """Construct the class that `description[key]` names, with the other entries as its arguments."""
    name = description.get(key) if isinstance(description, dict) else None
    if not isinstance(name, str) or name not in classes:
        raise InvalidInput(f"The problem file has {key} {name!r}; expected one of {list(classes)}.")
    arguments = {keyword: _decode_value(value) for keyword, value in description.items() if keyword != key}
    return _call_constructor(classes[name], arguments)


def _call_constructor(constructor: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    try:
        inspect.signature(constructor).bind(**arguments)
    except TypeError as error:
        raise InvalidInput(f"The problem file has wrong arguments for {constructor.__name__}: {error}.") from error
    return constructor(**arguments)


def decode_problem(contents: Json) -> Formulation:
    """Return the problem in a problem file.

    Parameters
    ----------
    contents : dict
        The parsed JSON, as `encode_problem` returns it. `y` and `sample_weight` may be None.
    """
    if not isinstance(contents, dict) or contents.keys() != set(PROBLEM_KEYS):
        actual = list(contents) if isinstance(contents, dict) else type(contents).__name__
        raise InvalidInput(f"A problem file must be an object with the keys {list(PROBLEM_KEYS)}, not {actual}.")
    name = contents["formulation"]
    if not isinstance(name, str) or name not in catalogue:
        raise InvalidInput(f"The problem file has formulation {name!r}; expected one of {list(catalogue)}.")
    parameters = contents["parameters"]
    if not isinstance(parameters, dict) or parameters.keys() & {"X", "y", *NON_PARAMETER_KEYWORDS}:
        raise InvalidInput("The problem file's parameters must be an object without data, weights or a kernel.")
    arguments = {keyword: _decode_value(value) for keyword, value in parameters.items()}
    arguments["X"] = contents["X"]
    arguments["kernel"] = _decode_instance(contents["kernel"], "name", {v: k for k, v in KERNEL_NAMES.items()})
    if contents["y"] is not None:
        arguments["y"] = contents["y"]
    weights = contents["sample_weight"]
    is_unweighted = isinstance(contents["X"], list) and weights == [1] * len(contents["X"])
    if weights is not None and not is_unweighted:  # not every formulation takes weights
        arguments["sample_weight"] = weights
    problem: Formulation = _call_constructor(catalogue[name], arguments)
    return problem
