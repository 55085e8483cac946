"""Plots of novelty detectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import Unsupported
from ..core.solution import Solution
from .layers import draw_contours, draw_errors, draw_support_vectors
from .predictors import (
    FeatureNames,
    ModelWithData,
    format_title,
    get_problem,
)
from .projection import GridValues, project_by_scores
from .style import (
    FOREGROUND_COLOR,
    USE_PICTURE,
    add_title_and_legend,
    get_class_color,
    get_or_create_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sphere(solution: Solution, ax: Axes | None = None, *, names: FeatureNames = None) -> Axes:
    """Draw the intersection of the enclosing sphere with the input space, and its support vectors.

    Parameters
    ----------
    solution : Solution
        The solution of an enclosing sphere.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.
    names : sequence of str, optional
        The names of the features.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    problem = get_problem(solution)
    if not solution.model.is_sphere:
        raise Unsupported(t"{problem.name} is not a sphere. Use {USE_PICTURE}.")
    projection = project_by_scores(problem.X, solution.decision_function, names)
    radius = np.sqrt(solution.R2)
    center = solution.variables.get("center") if projection.is_input_space else None
    corners = None if center is None else np.array([center - radius, center + radius])
    ax = get_or_create_axes(ax)
    _draw_inlier_region(
        ax, projection.evaluate_on_grid(ax, solution.decision_function, corners), f"sphere, R = {radius:.3g}"
    )
    projection.draw_rows(ax, problem.rows, "rows")
    if center is not None:
        ax.scatter(center[0], center[1], color=FOREGROUND_COLOR, marker="+", s=70, label="centre", zorder=4)
    draw_support_vectors(ax, projection, solution, essential=None)
    return add_title_and_legend(ax, format_title(solution))


def draw_novelty(data: ModelWithData, ax: Axes | None) -> Axes:
    """Draw the region f ≥ 0, with a solution's support vectors, or else with the predicted outliers."""
    projection = project_by_scores(data.X, data.compute_decision_values, data.names)
    ax = get_or_create_axes(ax)
    _draw_inlier_region(ax, projection.evaluate_on_grid(ax, data.compute_decision_values), "f = 0")
    if data.training is not None:
        projection.draw_rows(ax, data.rows, "rows")
        draw_support_vectors(ax, projection, data.training, essential=None)
    else:
        is_inlier = data.predict(data.X) > 0
        projection.draw_rows(ax, is_inlier, f"inliers ({is_inlier.sum()})")
        projection.draw_rows(ax, ~is_inlier, f"outliers ({(~is_inlier).sum()})", 1)
        if data.y is not None:
            draw_errors(ax, projection, is_inlier != (data.y > 0))
    return add_title_and_legend(ax, data.title)


def _draw_inlier_region(ax: Axes, grid: GridValues, label: str) -> None:
    ax.contourf(*grid, [0, np.inf], colors=[get_class_color(0)], alpha=0.12)
    draw_contours(ax, grid, [0.0], "solid", label)
