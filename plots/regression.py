"""Plots of regressions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..core.solution import Solution
from ..core.validation import to_dense
from .layers import draw_support_vectors
from .predictors import (
    ModelWithData,
    SavedPredictor,
    get_problem,
)
from .projection import Projection, get_axis_labels
from .style import (
    FOREGROUND_COLOR,
    LINE_WIDTHS,
    add_title_and_legend,
    get_class_color,
    get_or_create_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINT_COUNT = 400
RESIDUAL_TOLERANCE = 1e-4  # relative to the range of f; a row this close to f is interpolated, not below it


def draw_regression(data: ModelWithData, ax: Axes | None) -> Axes:
    """Draw y and f against a single feature, or else y against f. Add the ε tube and the support vectors."""
    predictions = data.predict(data.X)
    targets = predictions if data.y is None else data.y
    rows = data.rows
    has_one_feature = data.X.shape[1] == 1
    abscissas = to_dense(data.X)[:, 0] if has_one_feature else predictions
    x_label = get_axis_labels(data.names, 1)[0] if has_one_feature else "f(x)"
    curve_x = np.linspace(abscissas[rows].min(), abscissas[rows].max(), CURVE_POINT_COUNT)
    curve_y = data.predict(curve_x[:, None]) if has_one_feature else curve_x

    ax = get_or_create_axes(ax)
    ax.set(xlabel=x_label, ylabel="y")
    half_width, quantile = _get_loss_parameters(data)
    label = "f"
    if quantile is not None:
        fraction_below = np.mean(targets[rows] < predictions[rows] - RESIDUAL_TOLERANCE * np.ptp(predictions[rows]))
        label = f"f, quantile {quantile:g}" + ("" if data.y is None else f"\n({fraction_below:.0%} of rows below)")
    ax.plot(curve_x, curve_y, color=FOREGROUND_COLOR, linewidth=LINE_WIDTHS["solid"], label=label, zorder=3.5)
    if half_width:
        label = f"tube, ε = {half_width:.3g}"
        ax.fill_between(
            curve_x,
            curve_y - half_width,
            curve_y + half_width,
            label=label,
            color=get_class_color(0),
            alpha=0.15,
            linewidth=0,
        )

    projection = Projection(np.column_stack([abscissas, targets]), (x_label, "y"))
    projection.draw_rows(ax, rows, "rows")
    if data.training is not None and len(data.training.support) < len(rows):
        draw_support_vectors(ax, projection, data.training, essential=False)
    return add_title_and_legend(ax, data.title)


def _get_loss_parameters(data: ModelWithData) -> tuple[float | None, float | None]:
    """Return the half-width of the tube and the target quantile, where the model has them."""
    model = data.model
    if isinstance(model, Solution):
        problem = get_problem(model)
        return problem.get_tube_half_width(model.variables), problem.target_quantile
    if isinstance(model, SavedPredictor):
        return model.parameters.get("epsilon"), model.parameters.get("quantile")
    return None, None
