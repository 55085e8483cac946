"""The HTML report: one file, with no script and no external resource. All text from solvers is escaped."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from html import escape
from typing import TYPE_CHECKING

from .profile_chart import render_legend, render_profile
from .statistics import (
    MIN_RANKED_INSTANCES,
    SHIFT_SECONDS,
    RowsBySolver,
    compute_performance_ratios,
    group_supported_rows,
    select_rankable_solvers,
    wins_comparison,
)
from .tables import Table, build_common_table, build_formulation_table, build_pairwise_table, format_tolerance
from .verdict import FALSE_CLAIM_ERROR, RANKING_TOL, TOLERANCES, BenchmarkRow

if TYPE_CHECKING:
    from .report import Benchmark

OUTCOME_ORDER = ("wrong", "crashed", "timeout", "inaccurate")
HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>SVM solver benchmark</title><style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin: 2.2rem 0 .3rem; font-size: 1.2rem }
p { max-width: 52rem; margin: .4rem 0 .8rem; color: #444 }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; text-align: right; vertical-align: top; border-bottom: 1px solid #ddd }
th { border-bottom: 2px solid #888; vertical-align: bottom }
td { white-space: pre }
.text { text-align: left; white-space: pre-wrap; overflow-wrap: break-word; max-width: 36rem }
.shaded { background: #dcefe4 }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); gap: 1rem }
figure { margin: 0 } figcaption { text-align: center; font-weight: 600 }
svg text { font-size: 11px; fill: #444 } .grid { stroke: #e2e2e2 }
.legend { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; list-style: none; padding: 0 }
summary { cursor: pointer; padding: .2rem 0 } details[open] { margin-bottom: 1.5rem }
</style></head><body><h1>SVM solver benchmark</h1>"""


def _render_table(table: Table, text_columns: Sequence[int] = (0,), shaded: Collection[tuple[int, int]] = ()) -> str:
    """Return `table`, with `text_columns` aligned left. `shaded` has the (row, column) of each cell to highlight."""
    lines = []
    for row_index, row in enumerate(table):
        tag = "td" if row_index else "th"
        cells = []
        for index, cell in enumerate(row):
            style = "text" if index in text_columns else "shaded" if (row_index, index) in shaded else "number"
            cells.append(f'<{tag} class="{style}">{escape(cell)}</{tag}>')
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f'<div class="table"><table>{"\n".join(lines)}</table></div>'


def _render_section(title: str, explanation: str, body: str) -> str:
    return f"<h2>{escape(title)}</h2>\n<p>{escape(explanation)}</p>\n{body}"


def _render_profiles(groups: RowsBySolver) -> str:
    profiles = {tol: compute_performance_ratios(groups, tol) for tol in TOLERANCES}
    ratios = [ratio for profile in profiles.values() for values in profile.values() for ratio in values]
    decade_count = math.floor(math.log10(max(filter(math.isfinite, ratios), default=1))) + 1
    figures = [
        render_profile(profile, decade_count, f"Certified at {format_tolerance(tol)}")
        for tol, profile in profiles.items()
    ]
    return f'{render_legend(list(groups))}<div class="charts">{"".join(figures)}</div>'


def _render_comparisons(groups: RowsBySolver, time_limit: float) -> str:
    wins = {
        (row_index, column_index)
        for row_index, solver in enumerate(groups, start=1)
        for column_index, other in enumerate(groups, start=1)
        if wins_comparison(groups, solver, other, time_limit)
    }
    return _render_table(build_pairwise_table(groups, time_limit), shaded=wins)


def _render_failures(solver: str, rows: Sequence[BenchmarkRow]) -> str:
    """Return a collapsed list of the `rows` that are not certified at `RANKING_TOL`."""
    table = [["Instance", "Outcome", "Message"]]
    failures = [row for row in rows if row.error > RANKING_TOL and row.outcome != "unsupported"]
    outcomes = ["inaccurate" if row.outcome == "certified" else row.outcome for row in failures]
    for outcome, row in sorted(zip(outcomes, failures, strict=True), key=lambda pair: OUTCOME_ORDER.index(pair[0])):
        table.append([row.instance, outcome, row.message])
    refusals = Counter(row.message for row in rows if row.outcome == "unsupported")
    for message, count in refusals.items():
        table.append([f"{count} instance{'s' * (count != 1)}", "unsupported", message])
    counts = {outcome: outcomes.count(outcome) for outcome in OUTCOME_ORDER} | {"unsupported": refusals.total()}
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count) or "none"
    body = _render_table(table, (0, 1, 2)) if len(table) > 1 else ""
    return f"<details><summary><b>{escape(solver)}</b>: {summary}</summary>{body}</details>"


def render_page(report: Benchmark) -> str:
    """Return the HTML of `report`."""
    time_limit = report.time_limit
    tol = format_tolerance(RANKING_TOL)
    all_groups = group_supported_rows(report.ranks, report.rows)
    groups = {solver: rows for solver, rows in all_groups.items() if rows}
    ranked_groups = select_rankable_solvers(groups)
    sections = [
        HEAD,
        f"<p>{escape(report.format_heading())} {escape(report.environment)}</p>",
        _render_section(
            "Ranking",
            "Each row covers the instances that the solver supports, and gives the share certified at each relative "
            f"tolerance. A false claim is “optimal” for an answer over {FALSE_CLAIM_ERROR:.0%} from the proved "
            "optimum, or a wrong claim that there is none. Time is the geometric mean, shifted by "
            f"{1000 * SHIFT_SECONDS:g} ms; an instance not certified at {tol} counts as the time limit. "
            f"The rank comes from the pairwise comparisons, and needs {MIN_RANKED_INSTANCES} supported instances.",
            _render_table(report.build_table(), (1,)),
        ),
    ]
    common_table = build_common_table(ranked_groups, time_limit)
    if len(common_table) > 1 and len({frozenset(rows) for rows in ranked_groups.values()}) > 1:
        explanation = "The same columns, on only the instances that every ranked solver supports."
        sections.append(_render_section("Common instances", explanation, _render_table(common_table)))
    failures = [_render_failures(name, [row for row in report.rows if row.solver == name]) for name in all_groups]
    sections += [
        _render_section(
            "Performance profiles",
            "The share of its supported instances that a solver certifies within a multiple of the fastest certified "
            "time. Higher is better. After E. D. Dolan and J. J. Moré, “Benchmarking optimization software with "
            "performance profiles”, Mathematical Programming 91 (2002), 201–213.",
            _render_profiles(ranked_groups),
        ),
        _render_section(
            "Pairwise comparisons",
            f"On the instances that both support: how many the row's solver and the column's certify at {tol}, and "
            "the row's time as a multiple of the column's. The larger count wins, and time breaks a tie. Solvers "
            "are ranked by wins minus losses. The row's wins are shaded.",
            _render_comparisons(groups, time_limit),
        ),
        _render_section(
            "Formulations",
            f"Instances certified at {tol}, out of those supported.",
            _render_table(build_formulation_table(groups)),
        ),
        _render_section("Failures", f"Every instance that is not certified at {tol}.", "\n".join(failures)),
        _render_section(
            "Settings",
            "How each solver was run.",
            _render_table([["Solver", "Settings"], *([name, report.settings[name]] for name in all_groups)], (0, 1)),
        ),
        "</body></html>\n",
    ]
    return "\n".join(sections)
