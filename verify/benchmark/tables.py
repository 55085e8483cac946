"""The tables of a benchmark as rows of plain text. The first row of each is its header."""

from collections.abc import Mapping

from .statistics import RowsBySolver, SolverSummary, compare_pair, summarize_common_instances, summarize_rows
from .verdict import RANKING_TOL, TOLERANCES

type Table = list[list[str]]

NO_VALUE = "–"


def format_tolerance(tol: float) -> str:
    """Return `tol` as in 1e-6."""
    return f"{tol:.0e}".replace("e-0", "e-")


def _format_share(count: int, total: int) -> str:
    """Return a percentage that is 100% only if `count` equals `total`."""
    return f"{min(round(100 * count / total), 100 if count == total else 99)}%" if total else NO_VALUE


def _format_ratio(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"


def _build_summary_table(summaries: Mapping[str, SolverSummary]) -> Table:
    tolerances = [f"At {format_tolerance(tol)}" for tol in TOLERANCES]
    table = [["Solver", "Instances", *tolerances, "False claims", "Crashes", "Timeouts", "Time (ms)"]]
    for solver, summary in summaries.items():
        shares = [_format_share(count, summary.instance_count) for count in summary.certified_counts.values()]
        failures = [str(summary.outcome_counts[outcome]) for outcome in ("wrong", "crashed", "timeout")]
        milliseconds = f"{1000 * summary.mean_seconds:,.1f}" if summary.instance_count else NO_VALUE
        table.append([solver, str(summary.instance_count), *shares, *failures, milliseconds])
    return table


def build_ranking_table(groups: RowsBySolver, ranks: Mapping[str, int | None], time_limit: float) -> Table:
    """Return each solver's rank, and its totals over the instances that it supports."""
    table = _build_summary_table({solver: summarize_rows([*groups[solver].values()], time_limit) for solver in ranks})
    rank_column = ["Rank", *(str(rank or NO_VALUE) for rank in ranks.values())]
    return [[rank, *row] for rank, row in zip(rank_column, table, strict=True)]


def build_common_table(groups: RowsBySolver, time_limit: float) -> Table:
    """Return the totals over the instances that every solver supports, best first; only the header if none."""
    summaries = sorted(summarize_common_instances(groups, time_limit).items(), key=lambda item: item[1].sort_key)
    return _build_summary_table({solver: summary for solver, summary in summaries if summary.instance_count})


def build_pairwise_table(groups: RowsBySolver, time_limit: float) -> Table:
    """Return, for each pair of solvers, their certified counts and the ratio of their times on shared instances."""
    table = [["Solver", *groups]]
    for solver in groups:
        cells = []
        for other in groups:
            own, others = compare_pair(groups, solver, other, time_limit)
            if solver == other or not own.instance_count:
                cells.append(NO_VALUE)
                continue
            counts = f"{own.certified_counts[RANKING_TOL]} : {others.certified_counts[RANKING_TOL]}"
            cells.append(f"{counts}\n×{_format_ratio(own.mean_seconds / others.mean_seconds)}")
        table.append([solver, *cells])
    return table


def build_formulation_table(groups: RowsBySolver) -> Table:
    """Return, for each formulation and solver, the certified count over the supported count."""
    table = [["Formulation", *groups]]
    for formulation in sorted({row.formulation for rows in groups.values() for row in rows.values()}):
        cells = []
        for rows in groups.values():
            errors = [row.error for row in rows.values() if row.formulation == formulation]
            cells.append(f"{sum(error <= RANKING_TOL for error in errors)}/{len(errors)}" if errors else NO_VALUE)
        table.append([formulation, *cells])
    return table
