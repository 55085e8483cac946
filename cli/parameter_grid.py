"""The kernels and the parameter values that `tune` tries."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import InvalidInput
from ..core.named_kernels import KERNEL_PARAMETER_NAMES
from ..core.tasks import REGRESSION
from .job import Job
from .options.formulation import format_flag, get_formulation_class, get_settable_fields
from .options.groups import Options, ProblemOptions

COMPARED_KERNELS = ("linear", "rbf")  # the first wins a tie
DEFAULT_AXES = {"C": (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0), "nu": (0.8, 0.6, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02)}
GAMMA_FACTORS = (1 / 64, 1 / 16, 1 / 4, 1, 4, 16)  # multiples of gamma="scale"
# Multiples of the targets' standard deviation.
REGRESSION_FACTORS = {"C": (0.01, 0.1, 1.0, 10.0, 100.0), "epsilon": (0.05, 0.2)}

type ParameterAxes = dict[str, tuple[float, ...]]  # the values to try, by parameter


class SearchPlan(NamedTuple):
    """The values to try with one kernel."""

    job: Job
    axes: ParameterAxes


def plan_searches(
    source: str,
    read_options: Options,
    problem_options: ProblemOptions,
    formulation_options: Options,
    vary: Sequence[str],
    *,
    choose_defaults: bool = False,
    allow_scaling: bool = True,
) -> list[SearchPlan]:
    """Return a plan for each kernel: the values of --vary, and defaults for the parameters that no option fixes.

    With `choose_defaults`, identifier columns are ignored and `COMPARED_KERNELS` are tried unless a kernel is named.
    Dense features are then standardised too, unless `allow_scaling` is false or gamma is given in their own units.
    """
    axes: ParameterAxes = {}
    for name, values in map(parse_axis, vary):
        axes[name] = tuple(dict.fromkeys(axes.get(name, ()) + values))
    settable_fields = get_settable_fields(get_formulation_class(problem_options["formulation"]))
    fixed_names = {name for name, value in {**formulation_options, **problem_options}.items() if value is not None}
    for name in axes.keys() & fixed_names:
        raise InvalidInput(f"{format_flag(name)} fixes {name}, and --vary varies it. Keep one of them.")
    if choose_defaults and "gamma" in {*axes, *fixed_names} and "kernel" not in problem_options:
        problem_options = problem_options | {"kernel": "rbf"}
    has_explicit_gamma = "gamma" in axes or problem_options.get("gamma", "scale") != "scale"
    first_values = {name: values[0] for name, values in axes.items() if name in settable_fields}
    job = Job.from_options(
        source,
        read_options,
        problem_options,
        formulation_options | first_values,
        ignore_identifiers=choose_defaults,
        standardize_dense=choose_defaults and allow_scaling and not has_explicit_gamma,
    )
    _require_numeric_parameters(job, axes)
    compares_kernels = choose_defaults and "kernel" not in job.problem_options
    plans = []
    for candidate in map(job.replace_kernel, COMPARED_KERNELS) if compares_kernels else [job]:
        default_axes = {
            name: values for name, values in _build_default_axes(candidate).items() if name not in fixed_names
        }
        plans.append(SearchPlan(candidate, default_axes | axes))
    if not any(plan.axes for plan in plans):
        raise InvalidInput("There is nothing to vary. Name values, as in --vary C=1,10, or pass --kernel rbf.")
    return plans


def parse_axis(text: str) -> tuple[str, tuple[float, ...]]:
    """Parse one value of --vary."""
    name, _, values = text.partition("=")
    try:
        return name.strip().lstrip("-").replace("-", "_"), tuple(map(float, values.split(",")))
    except ValueError:
        raise InvalidInput(f"--vary takes a name and numbers, as in C=0.1,1,10, not {text!r}.") from None


def parse_cv(folds: str) -> int | str:
    """Parse the value of --folds."""
    if folds != "loo" and not folds.isdecimal():
        raise InvalidInput(f"--folds must be an integer or loo, not {folds!r}.")
    return folds if folds == "loo" else int(folds)


def _require_numeric_parameters(job: Job, axes: ParameterAxes) -> None:
    """Raise unless each of `axes` is a numeric parameter of the formulation or of the kernel."""
    fields = get_settable_fields(job.formulation_class)
    numeric_names = [name for name, field in fields.items() if "float" in str(field.type) or name.startswith("C")]
    numeric_names += KERNEL_PARAMETER_NAMES[job.kernel_name]
    for name in axes.keys() - numeric_names:
        raise InvalidInput(
            f"{job.formulation_class.name} with the {job.kernel_name} kernel cannot vary {name}; "
            f"it can vary {', '.join(numeric_names) or 'nothing'}."
        )


def _build_default_axes(job: Job) -> ParameterAxes:
    axes: ParameterAxes = dict(DEFAULT_AXES)
    if job.task is REGRESSION:
        target_scale = _compute_target_scale(job)
        axes = {name: _scale_values(factors, target_scale) for name, factors in REGRESSION_FACTORS.items()}
    settable_fields = get_settable_fields(job.formulation_class)
    axes = {name: values for name, values in axes.items() if name in settable_fields}
    if isinstance(gamma := vars(job.kernel).get("gamma"), float):
        axes["gamma"] = _scale_values(GAMMA_FACTORS, gamma)
    return axes


def _compute_target_scale(job: Job) -> float:
    """Return the weighted standard deviation of the targets, or 1 if they are constant."""
    assert job.y is not None
    deviations = job.y - np.average(job.y, weights=job.weights)
    return math.sqrt(np.average(deviations**2, weights=job.weights)) or 1.0


def _scale_values(factors: Sequence[float], scale: float) -> tuple[float, ...]:
    """Return each factor times `scale`, rounded to two significant digits."""
    return tuple(float(f"{scale * factor:.2g}") for factor in factors)
