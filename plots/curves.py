"""Plots of a solve's progress, and of a path over one parameter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Vector
from ..core.errors import InvalidInput
from ..core.solution import Solution
from ..core.tasks import REGRESSION
from .predictors import get_problem
from .style import (
    FOREGROUND_COLOR,
    MUTED_COLOR,
    add_title_and_legend,
    escape_text,
    get_class_color,
    get_class_marker,
    get_or_create_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_PLOTTED_GAP = 1e-16  # a logarithmic axis cannot show 0
MIN_LOG_AXIS_RATIO = 30


class ErrorCurve(Protocol):
    """An error for each value of a path's parameter."""

    @property
    def label(self) -> str: ...
    @property
    def errors(self) -> Vector: ...


@runtime_checkable
class SolutionPath(Protocol):
    """What `path` uses of a `learn.Path`."""

    @property
    def parameter(self) -> str: ...
    @property
    def values(self) -> Sequence[object]: ...
    @property
    def solutions(self) -> Sequence[Solution]: ...
    def compute_training_curve(self) -> ErrorCurve: ...
    def get_validation_curve(self) -> ErrorCurve | None: ...


def gap(solutions: Solution | Sequence[Solution], ax: Axes | None = None) -> Axes:
    """Draw the relative gap against time. Only the marker at the end of a line is certified.

    Parameters
    ----------
    solutions : Solution or sequence of Solution
        The solves to compare.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    solutions = [solutions] if isinstance(solutions, Solution) else list(solutions)
    if not solutions or not all(isinstance(solution, Solution) for solution in solutions):
        raise InvalidInput("gap needs what solve returns, or a list of those.")
    ax = get_or_create_axes(ax)
    for code, solution in enumerate(solutions):
        history = np.array([*solution.history, (solution.seconds, solution.certificate.gap)])
        seconds, gaps = history[np.isfinite(history[:, 1])].T
        ax.plot(
            seconds,
            np.maximum(gaps, MIN_PLOTTED_GAP),
            label=escape_text(f"{solution.solver}, {solution.form}: {solution.status}"),
            color=get_class_color(code),
            marker=get_class_marker(code),
            markevery=[len(gaps) - 1] if np.isfinite(solution.certificate.gap) else [],
        )
    ax.axhline(solutions[0].certificate.tol, color=MUTED_COLOR, linestyle="dashed", linewidth=0.9, label="tolerance")
    ax.set(xlabel="seconds", ylabel="relative gap", yscale="log", xlim=(0, None))
    return add_title_and_legend(ax, f"{escape_text(solutions[0].problem.name)}: the gap against time")


def path(walked: SolutionPath, ax: Axes | None = None, *, bounds: Mapping[str, ArrayLike] | None = None) -> Axes:
    """Draw the training error, the cross-validated error and bounds on it, along a parameter.

    Parameters
    ----------
    walked : Path
        The result of `learn.path`, over a numeric parameter.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.
    bounds : dict, optional
        Maps a name to a rate for each value of the parameter. The default is the fraction of support vectors;
        a regression has none.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    if not isinstance(walked, SolutionPath):
        raise InvalidInput(f"path needs what learn.path returns, not {type(walked)}.")
    if not all(isinstance(value, Real) for value in walked.values):
        raise InvalidInput(f"path needs a numeric parameter for its x axis, and {walked.parameter} is not one.")
    unsorted_values = np.array(walked.values, dtype=float)
    order = np.argsort(unsorted_values)
    values = unsorted_values[order]
    problem = get_problem(walked.solutions[0])
    is_regression = problem.task is REGRESSION
    if bounds is None:
        bounds = {} if is_regression else {"support vectors": list(map(_compute_support_fraction, walked.solutions))}

    ax = get_or_create_axes(ax)
    for code, (name, bound) in enumerate(bounds.items()):
        rates = np.asarray(bound, dtype=float)
        if rates.shape != values.shape:
            raise InvalidInput(f"bounds[{name!r}] needs a rate for each of the {len(values)} values.")
        rates = rates[order] if is_regression else np.minimum(rates[order], 1)
        ax.plot(values, rates, "--", color=get_class_color(code), linewidth=1.2, label=escape_text(name))
    if validation := walked.get_validation_curve():
        ax.plot(values, validation.errors[order], "o-", color=FOREGROUND_COLOR, markersize=4, label=validation.label)
    training = walked.compute_training_curve()
    ax.plot(values, training.errors[order], ".-", color=MUTED_COLOR, label=training.label)
    if 0 < MIN_LOG_AXIS_RATIO * values[0] < values[-1]:
        ax.set_xscale("log")
    parameter = escape_text(walked.parameter)
    ax.set(xlabel=parameter, ylabel="error" if is_regression else "fraction of the rows", ylim=(0, None))
    return add_title_and_legend(ax, f"{escape_text(problem.name)} along {parameter}")


def _compute_support_fraction(solution: Solution) -> float:
    if not solution.variables or solution.degenerate:
        return np.nan
    problem = get_problem(solution)
    return len(solution.support) / len(problem.get_convex_problem(solution.variables).rows)
