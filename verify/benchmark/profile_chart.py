"""Performance profiles as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from html import escape

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#333333", "#56b4e9")  # Okabe and Ito's palette
DASH_PATTERNS = ("none", "7 3", "2 3")
WIDTH = 340
HEIGHT = 300
PLOT_LEFT = 42
PLOT_RIGHT = 320
PLOT_TOP = 10
PLOT_BOTTOM = 256
SHARE_TICKS = (0, 0.25, 0.5, 0.75, 1)


def _format_stroke(index: int) -> str:
    dash_pattern = DASH_PATTERNS[index // len(COLORS) % len(DASH_PATTERNS)]
    return f'fill="none" stroke-width="2" stroke="{COLORS[index % len(COLORS)]}" stroke-dasharray="{dash_pattern}"'


def render_legend(solver_names: Sequence[str]) -> str:
    """Return a list that gives each solver's line style."""
    items = [
        f'<li><svg width="28" height="10"><path d="M0 5H28" {_format_stroke(index)}/></svg> {escape(name)}</li>'
        for index, name in enumerate(solver_names)
    ]
    return f'<ul class="legend">{"".join(items)}</ul>'


def render_profile(ratios: Mapping[str, Sequence[float]], decade_count: int, title: str) -> str:
    """Return a figure with a step curve for each solver's sorted `ratios`, from 1 to 10 ** `decade_count`."""

    def compute_x(ratio: float) -> float:
        return round(PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * math.log10(ratio) / decade_count, 1)

    def compute_y(share: float) -> float:
        return round(PLOT_BOTTOM - (PLOT_BOTTOM - PLOT_TOP) * share, 1)

    elements = []
    for share in SHARE_TICKS:
        elements.append(f'<path class="grid" d="M{PLOT_LEFT} {compute_y(share)}H{PLOT_RIGHT}"/>')
        elements.append(f'<text x="{PLOT_LEFT - 6}" y="{compute_y(share) + 4}" text-anchor="end">{share:.0%}</text>')
    for decade in range(decade_count + 1):
        x = compute_x(10**decade)
        elements.append(f'<path class="grid" d="M{x} {PLOT_TOP}V{PLOT_BOTTOM}"/>')
        elements.append(f'<text x="{x}" y="{PLOT_BOTTOM + 16}" text-anchor="middle">{10**decade:,}</text>')
    center = (PLOT_LEFT + PLOT_RIGHT) / 2
    elements.append(f'<text x="{center}" y="{HEIGHT - 8}" text-anchor="middle">time ÷ fastest time</text>')
    for index, (solver, values) in enumerate(ratios.items()):
        steps = "".join(
            f"H{compute_x(ratio)}V{compute_y(count / len(values))}"
            for count, ratio in enumerate(values, start=1)
            if math.isfinite(ratio)
        )
        path = f"M{PLOT_LEFT} {PLOT_BOTTOM}{steps}H{PLOT_RIGHT}"
        elements.append(f'<path d="{path}" {_format_stroke(index)}><title>{escape(solver)}</title></path>')
    svg = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(elements)}</svg>'
    return f"<figure><figcaption>{escape(title)}</figcaption>{svg}</figure>"
