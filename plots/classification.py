"""Plots of classifiers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Matrix
from ..core.errors import Unsupported
from ..core.messages import Remedy
from ..core.solution import Solution
from ..core.tasks import REGRESSION
from ..formulations.base.binary import TwoClass
from ..formulations.base.protocols import ReducesToLabelings
from .layers import draw_classes, draw_contours, draw_decision_boundary, draw_errors, draw_support_vectors
from .predictors import (
    FeatureNames,
    ModelWithData,
    Predictor,
    format_title,
    get_problem,
)
from .projection import Projection, project_by_features, project_by_scores
from .style import (
    FOREGROUND_COLOR,
    USE_PICTURE,
    add_title_and_legend,
    get_class_color,
    get_or_create_axes,
    make_hollow_style,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_USE_UNIQUENESS = Remedy("uniqueness", text="uniqueness(problem)")
BAND_COLOR = get_class_color(4)


def boundary(
    solution: Solution, ax: Axes | None = None, *, names: FeatureNames = None, essential: bool | None = None
) -> Axes:
    """Draw the boundary f = 0, the margins, and the free, bounded and essential support vectors.

    Parameters
    ----------
    solution : Solution
        The solution of a two-class problem.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.
    names : sequence of str, optional
        The names of the features.
    essential : bool, optional
        Whether to run the uniqueness analysis that finds the essential ones. By default it runs up to 1,000 rows.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    problem = _require_two_classes(solution)
    projection = project_by_scores(problem.X, solution.decision_function, names)
    ax = get_or_create_axes(ax)
    _draw_margins(ax, projection, solution)
    draw_classes(ax, projection, problem.y, problem.rows, problem.classes)
    draw_support_vectors(ax, projection, solution, essential)
    return add_title_and_legend(ax, format_title(solution))


def bias_band(solution: Solution, ax: Axes | None = None, *, names: FeatureNames = None) -> Axes:
    """Draw the union of the boundaries for all the optimal values of b.

    Parameters
    ----------
    solution : Solution
        The solution of a two-class problem whose w is unique.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.
    names : sequence of str, optional
        The names of the features.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    from ..verify.uniqueness.report import uniqueness

    problem = _require_two_classes(solution)
    if not problem.has_unique_w:
        raise Unsupported(t"In {problem.name}, w may change with b, so there is no band. See {_USE_UNIQUENESS}.")
    min_b, max_b = uniqueness(problem, solution).b_interval or (0.0, 0.0)
    projection = project_by_scores(problem.X, solution.decision_function, names)
    ax = get_or_create_axes(ax)
    grid = projection.evaluate_on_grid(ax, solution.decision_function)
    levels = np.clip([solution.b - max_b, solution.b - min_b], grid.values.min() - 1, grid.values.max() + 1)
    if levels[1] > levels[0]:
        ax.contourf(*grid, levels, colors=[BAND_COLOR], alpha=0.35)
        ax.fill([], [], color=BAND_COLOR, alpha=0.35, linewidth=0, label="optimal boundaries")
    draw_contours(ax, grid, [0.0], "solid", f"b = {solution.b:.3g}")
    draw_classes(ax, projection, problem.y, problem.rows, problem.classes)
    title = f"Every b in [{min_b:.4g}, {max_b:.4g}] is optimal" if max_b > min_b else f"b = {min_b:.4g} is unique"
    return add_title_and_legend(ax, title)


def regions(
    model: Predictor,
    X: ArrayLike | Matrix | None = None,
    y: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    names: FeatureNames = None,
) -> Axes:
    """Draw the region of each predicted class, and the rows, with a cross on each misclassified one.

    With more than two features the regions are those of one plane, so a correctly classified row can be drawn over
    another class's region.

    Parameters
    ----------
    model : object
        Any classifier with `predict`.
    X : array-like or sparse matrix, optional
        The rows to draw. The default for a solution is its training data.
    y : array-like, optional
        Their targets. Without them, the rows are drawn with their predictions.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. The default is a new figure.
    names : sequence of str, optional
        The names of the features.

    Returns
    -------
    matplotlib.axes.Axes
        The axes.
    """
    data = ModelWithData.from_arguments(model, X, y, names)
    if data.task is REGRESSION:
        raise Unsupported(t"A regression has no class regions. Use {USE_PICTURE}.")
    return draw_regions(data, ax)


def draw_regions(data: ModelWithData, ax: Axes | None) -> Axes:
    """Draw `regions` for validated `data`."""
    ax = get_or_create_axes(ax)
    from matplotlib.colors import ListedColormap

    predictions = data.predict(data.X)
    labels = predictions if data.y is None else data.y
    classes = np.unique(labels)

    def predict_class_codes(points: Matrix) -> Array:
        matches = data.predict(points)[:, None] == classes
        return np.where(matches.any(axis=1), matches.argmax(axis=1), np.nan)

    projection = project_by_features(data.X, data.names)
    grid = projection.evaluate_on_grid(ax, predict_class_codes)
    colormap = ListedColormap([get_class_color(code) for code in range(len(classes))])
    ax.pcolormesh(*grid, cmap=colormap, vmin=-0.5, vmax=len(classes) - 0.5, alpha=0.16, rasterized=True)
    draw_classes(ax, projection, labels, np.arange(len(labels)), classes)
    draw_errors(ax, projection, predictions != labels)
    title = f"{len(classes)} classes" if data.training is None else data.title
    feature_count = data.X.shape[1]
    if feature_count > 2:
        title += f"\nregions on one plane through {feature_count} features"
    return add_title_and_legend(ax, title)


def draw_two_classes(data: ModelWithData, ax: Axes | None) -> Axes:
    """Draw the boundary of a two-class model with any rows, and a cross on each misclassified one."""
    predictions = data.predict(data.X)
    labels = predictions if data.y is None else data.y
    projection = project_by_scores(data.X, data.compute_decision_values, data.names)
    ax = get_or_create_axes(ax)
    draw_decision_boundary(ax, projection.evaluate_on_grid(ax, data.compute_decision_values))
    classes = np.unique(labels)
    # Where only the positive class occurs, it keeps the colour of the positive side.
    is_first_row_positive = data.compute_decision_values(data.X[:1])[0] >= 0
    is_only_positive = len(classes) == 1 and (predictions[0] == classes[0]) == is_first_row_positive
    for code, label in enumerate(classes, start=int(is_only_positive)):
        projection.draw_rows(ax, labels == label, str(label), code)
    draw_errors(ax, projection, predictions != labels)
    return add_title_and_legend(ax, data.title)


def labeling(solution: Solution, ax: Axes | None = None, *, names: FeatureNames = None) -> Axes:
    """Draw a semi-supervised classifier: the labelled rows, and the class assigned to each unlabelled row.

    Parameters
    ----------
    solution : Solution
        The solution of a semi-supervised problem.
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
    if not isinstance(problem, ReducesToLabelings):
        raise Unsupported(t"{problem.name} has no unlabelled rows. Use {USE_PICTURE}.")
    classes = solution.model.classes
    convex_problem = problem.get_convex_problem(solution.variables)
    labels = convex_problem.get_targets()
    projection = project_by_scores(convex_problem.X, solution.decision_function, names)
    ax = get_or_create_axes(ax)
    _draw_margins(ax, projection, solution)
    is_labeled = np.arange(len(labels)) < problem.X.shape[0]
    labeled_style: dict[str, Any] = {"s": 3 * projection.marker_area, "edgecolors": FOREGROUND_COLOR, "linewidths": 1}
    for code, label in enumerate(classes):
        is_member = labels == label
        projection.draw_rows(ax, is_member & is_labeled, f"{label}, given", code, **labeled_style)
        unlabeled_style = make_hollow_style(get_class_color(code))
        projection.draw_rows(ax, is_member & ~is_labeled, f"{label}, found", code, **unlabeled_style)
    return add_title_and_legend(ax, format_title(solution))


def _require_two_classes(solution: Solution) -> TwoClass:
    problem = get_problem(solution)
    if not isinstance(problem, TwoClass) or isinstance(problem, ReducesToLabelings):
        raise Unsupported(t"This plot is of a two-class classifier, not of {problem.name}. Use {USE_PICTURE}.")
    return problem


def _draw_margins(ax: Axes, projection: Projection, solution: Solution) -> None:
    grid = projection.evaluate_on_grid(ax, solution.decision_function)
    draw_decision_boundary(ax, grid)
    if not solution.degenerate:
        margin = get_problem(solution).get_model_scale(solution.variables)
        draw_contours(ax, grid, [-margin, margin], "dashed", f"f = ±{margin:.3g}")
