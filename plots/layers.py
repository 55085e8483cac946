"""The layers that several plots share: contours, rows by class, and support vectors."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..core.arrays import Array, Indices
from ..core.errors import Unsupported
from ..core.solution import Solution
from ..formulations.base.protocols import ReducesToBoxLP, ReducesToBoxQP
from .predictors import get_problem
from .projection import GridValues, Projection
from .style import FOREGROUND_COLOR, HIGHLIGHT_COLOR, LINE_WIDTHS, MUTED_COLOR, get_class_color, make_hollow_style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS_FOR_ESSENTIAL = 1000
UPPER_BOUND_TOLERANCE = 1e-6  # relative; a multiplier this close to its upper bound is bounded
SUPPORT_AREA_FACTOR = 5  # the area of a support vector's ring, relative to a row's marker


def draw_contours(
    ax: Axes, grid: GridValues, levels: list[float], linestyle: Literal["solid", "dashed"], label: str
) -> None:
    """Draw those of `levels` that `grid` crosses, with one legend entry."""
    width = LINE_WIDTHS[linestyle]
    if crossed := [level for level in levels if grid.values.min() < level < grid.values.max()]:
        ax.contour(*grid, crossed, colors=FOREGROUND_COLOR, linestyles=linestyle, linewidths=width, zorder=3.5)
        ax.plot([], [], color=FOREGROUND_COLOR, linestyle=linestyle, linewidth=width, label=label)


def draw_decision_boundary(ax: Axes, grid: GridValues) -> None:
    """Draw f = 0, and shade each side in the colour of its class."""
    ax.contourf(*grid, [-np.inf, 0, np.inf], colors=[get_class_color(0), get_class_color(1)], alpha=0.08)
    draw_contours(ax, grid, [0.0], "solid", "f = 0")


def draw_classes(ax: Axes, projection: Projection, y: Array, rows: Indices, classes: Array) -> None:
    """Draw `rows` with a colour and a marker for each of `classes`."""
    for code, label in enumerate(classes):
        projection.draw_rows(ax, rows[y[rows] == label], str(label), code)


def draw_errors(ax: Axes, projection: Projection, is_wrong: Array) -> None:
    """Draw a cross on each misclassified row."""
    label = f"misclassified ({is_wrong.sum()})"
    projection.draw_rows(ax, is_wrong, label, color=FOREGROUND_COLOR, marker="x", linewidths=0.9, zorder=4)


def draw_support_vectors(ax: Axes, projection: Projection, solution: Solution, essential: bool | None) -> None:
    """Mark the free, bounded and essential support vectors. `essential` is as in `boundary`."""
    support = solution.support
    area = SUPPORT_AREA_FACTOR * projection.marker_area
    ring_style: dict[str, Any] = make_hollow_style(FOREGROUND_COLOR) | {"marker": "o", "s": area}
    bounded_rows = _find_bounded_rows(solution)
    if bounded_rows is None:
        projection.draw_rows(ax, support, f"support ({len(support)})", **ring_style)
        return
    bounded = np.intersect1d(support, bounded_rows)
    free = np.setdiff1d(support, bounded)
    projection.draw_rows(ax, free, f"free support ({len(free)})", **ring_style)
    square_style: dict[str, Any] = make_hollow_style(MUTED_COLOR) | {"marker": "s", "s": 0.8 * area, "zorder": 2.5}
    square_style["linewidths"] = min(1.0, projection.marker_area / 10)
    projection.draw_rows(ax, bounded, f"bounded support ({len(bounded)})", **square_style)
    if essential:
        _draw_essential_vectors(ax, projection, solution)
    elif essential is None and len(get_problem(solution).rows) <= MAX_ROWS_FOR_ESSENTIAL:
        with suppress(Unsupported):
            _draw_essential_vectors(ax, projection, solution)


def _draw_essential_vectors(ax: Axes, projection: Projection, solution: Solution) -> None:
    from ..verify.uniqueness.report import uniqueness

    rows = uniqueness(get_problem(solution), solution).essential
    area = 1.8 * SUPPORT_AREA_FACTOR * projection.marker_area
    label = f"essential ({len(rows)})"
    projection.draw_rows(ax, rows, label, color=HIGHLIGHT_COLOR, marker="o", s=area, alpha=0.55, zorder=1.5)


def _find_bounded_rows(solution: Solution) -> Indices | None:
    """Return the rows whose multiplier is at its upper bound, or None if the support is not that of one α per row."""
    problem = get_problem(solution)
    variables = problem.restrict_to_active_rows(solution.variables)
    if "coef" in variables or np.ndim(variables.get("alpha", 0)) != 1:
        return None
    if isinstance(problem, ReducesToBoxQP):
        qp = problem.box_qp()
        if qp.size != len(problem.rows):
            return None
        u = problem.to_box_qp(variables)
        is_bounded = np.abs(u) >= np.where(u > 0, qp.upper, -qp.lower) * (1 - UPPER_BOUND_TOLERANCE)
    elif isinstance(problem, ReducesToBoxLP):
        is_bounded = variables["alpha"] >= problem.box_lp().costs * (1 - UPPER_BOUND_TOLERANCE)
    else:
        return problem.rows[:0]
    return np.asarray(problem.rows[is_bounded])
