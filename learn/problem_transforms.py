"""Validation of problem arguments, and copies of a problem with other row weights or parameters."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, cast

import numpy as np

from ..core.arrays import Array, Vector
from ..core.errors import InvalidInput, Unsupported
from ..core.kernels import Linear
from ..core.solution import Solution
from ..core.validation import as_weights
from ..formulations import Formulation, SoftMargin
from ..solvers.dispatch import require_unedited_primal
from ..solvers.solve import solve

type ParameterSetting = dict[str, Any]  # keywords of a formulation or of its kernel
DEFAULT_TOL = 1e-6


def require_problem(problem: object) -> Formulation:
    """Return `problem`, or raise `InvalidInput` unless it is a formulation."""
    if not isinstance(problem, Formulation):
        raise InvalidInput(f"problem must be a formulation such as SoftMargin(X, y), not {type(problem)}.")
    return problem


def get_problem(subject: Formulation | Solution) -> Formulation:
    """Return the problem of a solution, or `subject` itself if it is a problem."""
    return require_problem(subject.problem if isinstance(subject, Solution) else subject)


def require_labeled(problem: object, operation: str) -> Formulation:
    """Return `problem`, or raise `Unsupported` if it has no targets with which `operation` could score it."""
    problem = require_problem(problem)
    if not problem.task.requires_targets:
        raise Unsupported(
            f"{operation} needs labels or targets to score predictions, and {problem.name} has none. "
            "path() without cv compares its solutions."
        )
    return problem


def get_original_weights(problem: Formulation) -> Vector:
    """Return the sample weight times the class weight of each original row."""
    return np.bincount(problem.rows, problem.weights, problem.X.shape[0])


def has_hinge_loss(problem: Formulation) -> bool:
    """Return whether `problem` is the soft margin with a finite C, whose optimal b may fill an interval."""
    return problem.margin_loss is not None and problem.margin_loss.is_hinge


def has_squared_hinge_loss(problem: Formulation) -> bool:
    """Return whether `problem` has the squared hinge loss with a finite C."""
    return problem.margin_loss is not None and problem.margin_loss.is_squared_hinge


def get_cost(problem: Formulation) -> float:
    """Return C of a problem that has a `margin_loss`."""
    return math.inf if problem.is_hard else float(problem.parameters["C"])


def reweight_problem(problem: Formulation, factors: Array) -> Formulation:
    """Return `problem` with each row's weight multiplied by its entry in `factors`. Row indices are unchanged."""
    keywords = problem.keywords
    if "sample_weight" in keywords:
        return problem.replace(sample_weight=as_weights(keywords["sample_weight"], len(factors)) * factors)
    loss = problem.remove_constraints().margin_loss
    if loss is not None and loss.is_hard:
        return SoftMargin(problem.X, problem.get_targets(), C=math.inf, sample_weight=factors, **keywords)
    raise Unsupported(f"{problem.name} takes no sample_weight, which is required to leave rows out.")


def as_solution(subject: Formulation | Solution, tol: float = DEFAULT_TOL) -> Solution:
    """Return `subject` if it is a solution, or else solve it."""
    require_unedited_primal(get_problem(subject) if isinstance(subject, Solution) else subject)
    return subject if isinstance(subject, Solution) else solve(subject, tol=tol)


def get_kernel_fields(kernel: object) -> list[str]:
    """Return the names of the parameters of `kernel`. A plain function has none."""
    return [field.name for field in fields(kernel)] if is_dataclass(kernel) else []


def apply_setting(keywords: Mapping[str, Any], setting: Mapping[str, Any]) -> ParameterSetting:
    """Return `keywords` updated by `setting`, in which names such as gamma are parameters of the kernel."""
    kernel = setting.get("kernel", keywords.get("kernel", Linear()))
    kernel_fields = get_kernel_fields(kernel)
    kernel_changes = {name: value for name, value in setting.items() if name in kernel_fields}
    updated = dict(keywords) | {name: value for name, value in setting.items() if name not in kernel_fields}
    if kernel_changes:
        updated["kernel"] = replace(kernel, **kernel_changes)
    return updated


def build_replace_keywords(problem: Formulation, setting: Mapping[str, Any]) -> ParameterSetting:
    """Return the arguments of `problem.replace` for `setting`. An unknown name raises `InvalidInput`."""
    kernel = setting.get("kernel", problem.kernel)
    kernel_fields = get_kernel_fields(kernel)
    known_names = [*problem.keywords, *kernel_fields]
    for name in setting.keys() - known_names:
        choices = ", ".join(known_names)
        raise InvalidInput(f"{problem.name} with the kernel {kernel!r} has no parameter {name!r}; it has {choices}.")
    if setting.keys().isdisjoint(kernel_fields):
        return dict(setting)  # passing the unchanged kernel would rebuild the problem's space
    return apply_setting({"kernel": kernel}, setting)


def replace_parameters[ProblemType: Formulation](problem: ProblemType, setting: Mapping[str, Any]) -> ProblemType:
    """Return `problem` with the values in `setting`, which names keywords of the problem or of its kernel."""
    return problem.replace(**build_replace_keywords(problem, setting))


def as_parameter_values(name: str, values: object) -> tuple[Any, ...]:
    """Return `values`, the values to try for the parameter `name`, as a non-empty tuple."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or getattr(values, "ndim", 1) == 0:
        raise InvalidInput(f"{name} needs a list of values to try, not {values!r}.")
    value_tuple = tuple(cast(Array, values).tolist() if hasattr(values, "tolist") else values)
    if not value_tuple:
        raise InvalidInput(f"{name} has no values to try.")
    return value_tuple
