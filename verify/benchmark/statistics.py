"""Summaries of benchmark rows. An instance that a solver does not support never counts against it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from statistics import geometric_mean
from typing import NamedTuple

from .verdict import RANKING_TOL, TOLERANCES, BenchmarkRow

SHIFT_SECONDS = 0.01
MIN_RANKED_INSTANCES = 5  # a solver that supports fewer has no rank, unless no solver supports more

type RowsByInstance = Mapping[str, BenchmarkRow]
type RowsBySolver = Mapping[str, RowsByInstance]


class SolverSummary(NamedTuple):
    """A solver's totals over a set of instances that it supports."""

    instance_count: int
    certified_counts: dict[float, int]  # by tolerance
    outcome_counts: Counter[str]
    mean_seconds: float  # the shifted geometric mean; a row that is not certified at RANKING_TOL takes the time limit

    @property
    def sort_key(self) -> tuple[int, float]:
        """Smaller is better, among summaries of the same instances."""
        return -self.certified_counts[RANKING_TOL], self.mean_seconds


def group_supported_rows(solver_names: Iterable[str], rows: Iterable[BenchmarkRow]) -> RowsBySolver:
    """Return each solver's rows by instance name, without the unsupported ones."""
    groups: dict[str, dict[str, BenchmarkRow]] = {name: {} for name in solver_names}
    for row in rows:
        if row.outcome != "unsupported":
            groups[row.solver][row.instance] = row
    return groups


def summarize_rows(rows: Collection[BenchmarkRow], time_limit: float) -> SolverSummary:
    """Return the totals of `rows`, in which a failure takes `time_limit` seconds."""
    seconds = [row.seconds if row.error <= RANKING_TOL else time_limit for row in rows]
    mean_seconds = geometric_mean(value + SHIFT_SECONDS for value in seconds) - SHIFT_SECONDS if rows else math.nan
    certified_counts = {tol: sum(row.error <= tol for row in rows) for tol in TOLERANCES}
    return SolverSummary(len(rows), certified_counts, Counter(row.outcome for row in rows), mean_seconds)


def summarize_common_instances(groups: RowsBySolver, time_limit: float) -> dict[str, SolverSummary]:
    """Return each solver's totals over the instances that all solvers of `groups` support."""
    common_names = sorted(set.intersection(*map(set, groups.values()))) if groups else []
    return {
        solver: summarize_rows([rows[name] for name in common_names], time_limit) for solver, rows in groups.items()
    }


def compare_pair(groups: RowsBySolver, solver: str, other: str, time_limit: float) -> tuple[SolverSummary, ...]:
    """Return the totals of `solver` and of `other` over the instances that both support."""
    summaries = summarize_common_instances({solver: groups[solver], other: groups[other]}, time_limit)
    return summaries[solver], summaries[other]


def wins_comparison(groups: RowsBySolver, solver: str, other: str, time_limit: float) -> bool:
    """Return whether `solver` certifies more shared instances than `other`, or as many in less time."""
    own, others = compare_pair(groups, solver, other, time_limit)
    return own.certified_counts[RANKING_TOL] > 0 and own.sort_key < others.sort_key


def select_rankable_solvers(groups: RowsBySolver) -> RowsBySolver:
    """Return `groups` without the solvers that support too few instances for a comparison."""
    min_count = min(MIN_RANKED_INSTANCES, max(map(len, groups.values()), default=0))
    return {solver: rows for solver, rows in groups.items() if rows and len(rows) >= min_count}


def rank_solvers(groups: RowsBySolver, time_limit: float) -> dict[str, int | None]:
    """Return each solver's rank, best first, by its wins minus its losses in pairwise comparisons (Copeland's rule).

    Equal scores share a rank. A solver that supports too few instances has None.
    """
    scores = dict.fromkeys(select_rankable_solvers(groups), 0)
    for solver in scores:
        for other in scores:
            if wins_comparison(groups, solver, other, time_limit):
                scores[solver] += 1
                scores[other] -= 1
    ranks: dict[str, int | None] = {
        solver: 1 + sum(score > scores[solver] for score in scores.values())
        for solver in sorted(scores, key=lambda solver: -scores[solver])
    }
    return ranks | {solver: None for solver in groups if solver not in scores}


def compute_performance_ratios(groups: RowsBySolver, tol: float) -> dict[str, list[float]]:
    """Return each solver's sorted times relative to the fastest certified time on each instance that it supports.

    The ratio is inf where the solver is not certified at `tol`. Their distribution is the performance profile of
    Dolan and Moré (2002).
    """
    best_seconds: dict[str, float] = {}
    for rows in groups.values():
        for name, row in rows.items():
            if row.error <= tol:
                best_seconds[name] = min(row.seconds, best_seconds.get(name, math.inf))
    return {
        solver: sorted(row.seconds / best_seconds[name] if row.error <= tol else math.inf for name, row in rows.items())
        for solver, rows in groups.items()
    }
