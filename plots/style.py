"""Axes, colours and text, shared by all the plots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.errors import Unsupported
from ..core.messages import Remedy

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FIGURE_SIZE = (7.0, 4.2)
FOREGROUND_COLOR = "#222222"
MUTED_COLOR = "#999999"
HIGHLIGHT_COLOR = "#F0E442"
LINE_WIDTHS = {"solid": 1.6, "dashed": 0.9}
# Okabe and Ito's colour-blind safe palette. The markers distinguish the classes in greyscale.
CLASS_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A")
CLASS_MARKERS = "o^sDvP"
MAX_LABEL_LENGTH = 40
MAX_LEGEND_ROWS = 16
USE_PICTURE = Remedy("picture", text="picture(solution)")


def get_class_color(code: int) -> str:
    """Return the colour of the class with index `code`."""
    return CLASS_COLORS[code % len(CLASS_COLORS)]


def get_class_marker(code: int) -> str:
    """Return the marker of the class with index `code`."""
    return CLASS_MARKERS[code % len(CLASS_MARKERS)]


def make_hollow_style(edge_color: str) -> dict[str, Any]:
    """Return the keywords of `Axes.scatter` for unfilled markers."""
    return {"color": "none", "edgecolors": edge_color, "linewidths": 1.0}


def require_matplotlib() -> None:
    """Raise `Unsupported` unless matplotlib is installed."""
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise Unsupported('Pictures need matplotlib: pip install "svmatlas[plot]".') from error


def get_or_create_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    if ax is not None:
        return ax
    require_matplotlib()
    from matplotlib import pyplot

    return pyplot.subplots(figsize=FIGURE_SIZE, layout="constrained")[1]


def escape_text(text: object) -> str:
    """Escape a user's label, so that matplotlib neither parses it as mathtext nor hides it for a leading underscore."""
    printable = "".join(character if character.isprintable() else " " for character in str(text))
    if len(printable) > MAX_LABEL_LENGTH:
        printable = printable[: MAX_LABEL_LENGTH - 1] + "…"
    return (" " if printable.startswith("_") else "") + printable.replace("$", r"\$")


def add_title_and_legend(ax: Axes, title: str) -> Axes:
    """Set the title, and put the legend outside the axes."""
    ax.set_title(title, loc="left", fontsize="medium")
    if entry_count := len(ax.get_legend_handles_labels()[1]):
        column_count = 1 + (entry_count - 1) // MAX_LEGEND_ROWS
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize="small", ncols=column_count)
    return ax
