"""Constraints on ν-SVR, whose tube width ε is a variable with the cost ν ΣC.

Constraints that do not involve b leave its two equalities as they are. Any other would occur in both, which no
flow graph expresses. The optimum is convex in ε, so a bracketing search over fixed-ε problems then finds it.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ....core.arrays import EPS, Array, Variables, Vector
from ....core.certification.arithmetic import Arithmetic
from ....core.certification.certificate import Condition, ObjectiveBounds
from ....core.certification.repair import compute_clipped_ratio
from ....core.constraints.feasible_point import to_floats
from ....core.numerics.ball import Ball
from ....core.reductions.box_qp import BoxQP, QPIterate
from ....core.solution import Witness
from ....core.validation import LARGEST_VALUE
from ..cvxpy_builders import get_value
from ..fractions import compute_weighted_quantile
from ..lazy_cvxpy import cp
from ..protocols import QPSolver, ReducesToBoxQP
from ..terms import reduction as term_reduction
from ..terms.table import TermTable
from . import bounds
from .statement import ConstrainedStatement

ITERATE_COUNTS = (1, 2, 4)  # of each fixed-ε problem, in successive searches; later iterates are more accurate
MAX_SEARCH_STEPS = 80
BRACKET_GROWTH = 4
MIN_BRACKET_WIDTH = 1e-11  # relative to the range of the targets
MIN_SECANT_FRACTION = 0.1  # of the bracket, so that both of its ends move
SHRINK_STEPS = 3  # of scaling α down to Σα ≤ ν ΣC and restoring its equality
MAX_TOTAL_MARGIN = 4  # times the excess of Σα that the previous step left


class TubeSolution(NamedTuple):
    """An iterate `point` of the problem with a fixed `epsilon`. `slope` is ν ΣC − Σα, the optimum's derivative in ε."""

    epsilon: float
    slope: float
    point: QPIterate


class VariableTubeStatement(ConstrainedStatement):
    """A `ConstrainedStatement` for a regression with the parameter `nu`, whose candidates have an `epsilon`."""

    @property
    def nu(self) -> float:
        """The problem's ν."""
        return float(self.problem.parameters["nu"])

    def _build_table(self, epsilon: float) -> TermTable:
        """Return the loss outside a tube of half-width `epsilon`."""
        return replace(self.table, terms=tuple(term._replace(offset=-epsilon) for term in self.table.terms))

    def find_trivial_solution(self) -> Variables | None:
        """Return w = 0 and ε = 0 if the targets are constant."""
        candidate = super().find_trivial_solution()
        return None if candidate is None else candidate | {"epsilon": 0.0}

    def from_primal(self, program: cp.Problem) -> Iterator[Variables]:
        """Yield the candidates in the solved primal `program`."""
        for candidate in super().from_primal(program):
            yield {"epsilon": max(float(get_value(program, "epsilon")), 0.0)} | candidate

    def from_dual(self, program: cp.Problem) -> Iterator[Variables]:
        """Yield the candidates in the solved dual `program`, whose second constraint has the multiplier ε."""
        for candidate in super().from_dual(program):
            yield {"epsilon": max(float(program.constraints[1].dual_value), 0.0)} | candidate

    # The box QP.

    @property
    def _needs_search(self) -> bool:
        return bool(self.qp_variables.is_coupled.any() or self.qp_variables.weak_coefficients.any())

    def box_qp(self, intercept: float = 0.0, inflow: float = 0.0) -> BoxQP:
        """Return the dual. If a constraint involves b, return its relaxation at ε = 0, for `intercept` and `inflow`."""
        if self._needs_search:
            return super().box_qp(intercept, inflow)
        qp = cast(ReducesToBoxQP, self.problem.remove_constraints()).box_qp()
        return self.qp_variables.extend_box_qp(qp, self.table.target_origin)

    def from_box_qp(self, point: QPIterate) -> Variables:
        """Return the candidate at the iterate `point`. Two equalities have the multipliers b ± ε."""
        upper_edge, lower_edge = point.multipliers[[1, -1]]
        centered = replace(point, multipliers=np.array([0.0, (upper_edge + lower_edge) / 2]))
        return super().from_box_qp(centered) | {"epsilon": max(float(upper_edge - lower_edge) / 2, 0.0)}

    def generate_constrained_results(self, solve_qp: QPSolver, start: Vector | None) -> Iterator[Variables | Witness]:
        """Yield the results of `solve_qp` from `start`: on the dual itself, or else in a search on ε."""
        if not self._needs_search:
            yield from super().generate_constrained_results(solve_qp, start)
            return
        for iterate_count in ITERATE_COUNTS:
            yield from self._search_epsilon(solve_qp, start, iterate_count)

    def _search_epsilon(
        self, solve_qp: QPSolver, start: Vector | None, iterate_count: int
    ) -> Iterator[Variables | Witness]:
        """Bracket the root of the slope, and yield the interpolated candidate of each bracket."""
        target_range = float(np.ptp(self.table.targets)) or 1.0
        low = high = latest = None
        epsilon = 0.0
        for _ in range(MAX_SEARCH_STEPS):
            latest = yield from self._solve_tube(solve_qp, epsilon, start, latest, iterate_count)
            if latest is None:
                return
            if latest.slope < 0:
                low = latest
            else:
                high = latest
            if low is None or high is None:
                yield self.from_box_qp(latest.point) | {"epsilon": epsilon}
                if low is None:  # ε = 0 is optimal
                    return
                epsilon = BRACKET_GROWTH * epsilon or float(self.table.targets.std()) or target_range
                continue
            fraction = low.slope / (low.slope - high.slope)
            yield self._interpolate_solutions(low, high, fraction)
            width = high.epsilon - low.epsilon
            if width <= MIN_BRACKET_WIDTH * target_range:
                return
            epsilon = low.epsilon + width * float(np.clip(fraction, MIN_SECANT_FRACTION, 1 - MIN_SECANT_FRACTION))

    def _solve_tube(
        self, solve_qp: QPSolver, epsilon: float, start: Vector | None, previous: TubeSolution | None, count: int
    ) -> Generator[Witness, None, TubeSolution | None]:
        """Return iterate number `count` at `epsilon`, from `previous` or else `start`, and yield any witness."""
        variables = self.qp_variables
        intercept = inflow = 0.0
        if previous is not None:
            start = previous.point.u
            intercept = previous.point.multipliers[-1]
            inflow = float(variables.weak_coefficients @ variables.split_point(start)[1])
        qp = term_reduction.build_box_qp(self.problem.space, self._build_table(epsilon))
        results = solve_qp(variables.extend_box_qp(qp, self.table.target_origin, intercept, inflow), start)
        points = []
        for result in results:
            if isinstance(result, QPIterate):
                points.append(result)
            elif witness := self.from_ray(result):
                yield witness
            if len(points) == count:
                break
        if not points or not np.abs(points[-1].u).max() < LARGEST_VALUE:
            return None
        total = np.abs(variables.split_point(points[-1].u)[0]).sum()
        return TubeSolution(epsilon, self.nu * self.table.C * self.table.weights.sum() - total, points[-1])

    def _interpolate_solutions(self, low: TubeSolution, high: TubeSolution, fraction: float) -> Variables:
        """Return the convex combination that is `fraction` of the way from `low` to `high`."""
        first = self.from_box_qp(low.point) | {"epsilon": low.epsilon}
        second = self.from_box_qp(high.point) | {"epsilon": high.epsilon}
        return {name: value + fraction * (second[name] - value) for name, value in first.items() if name in second}

    # The certificate.

    def _enclose_max_total(self, ball: type[Ball]) -> Ball:
        return ball.of(self.table.weights).sum() * self.table.C * self.nu

    def _repair_multipliers(self, alpha: Ball, inflow: Ball) -> Ball | None:
        """Enclose multipliers near `alpha` with Σα ≤ ν ΣC that are dual feasible where cᵀμ is `inflow`."""
        max_total = self._enclose_max_total(type(alpha))
        feasible = super()._repair_multipliers(alpha, inflow)
        target = max_total
        for _ in range(SHRINK_STEPS):
            if feasible is None or (max_total - feasible.sum()).lower >= 0:
                return feasible
            excess = float((feasible.sum() - max_total).upper)
            target = target - MAX_TOTAL_MARGIN * (excess + EPS * float(max_total.mid))
            shrunk = to_floats(feasible.mid) * float(compute_clipped_ratio(target, feasible.sum()).mid)
            feasible = super()._repair_multipliers(alpha.of(shrunk), inflow)
        return None

    def compute_objective_bounds(self, arithmetic: Arithmetic, candidate: Variables) -> ObjectiveBounds:
        """Enclose both objectives, in `arithmetic`, at feasible points near `candidate`."""
        candidate = self._complete_candidate(candidate)
        input_epsilon = candidate.get("epsilon")
        if input_epsilon is None:
            outputs = bounds.enclose_candidate(self.system, arithmetic, self.table, candidate).products.mid
            magnitudes = np.abs(to_floats(outputs[: self.row_count]) - self.table.targets)
            input_epsilon = -compute_weighted_quantile(-magnitudes, self.table.weights, self.nu)
        result = self._enclose_objectives(arithmetic, candidate, self._build_table(max(float(input_epsilon), 0.0)))
        max_total = self._enclose_max_total(arithmetic.ball)
        return add_tube_width_terms(result, input_epsilon, candidate["alpha"], max_total, self.table.targets)


def add_tube_width_terms(
    result: ObjectiveBounds, input_epsilon: float, alpha: Array, max_total: Ball, targets: Vector
) -> ObjectiveBounds:
    """Add the cost and the KKT conditions of a variable ε to `result`, the bounds at ε = max(`input_epsilon`, 0).

    `max_total` encloses ν ΣC, and `alpha` holds the candidate's multipliers before repair.
    """
    epsilon = max(float(input_epsilon), 0.0)
    excess = alpha.sum() - float(max_total.mid)
    residuals = {
        Condition("Σ(α + α*) ≤ ν ΣC", "dual"): excess,
        Condition("ε ≥ 0", "primal"): -input_epsilon,
        Condition("ε(ν ΣC − Σ(α + α*)) = 0", "complementarity"): abs(epsilon * excess),
    }
    return replace(
        result,
        primal=None if result.primal is None else result.primal + max_total * epsilon,
        residuals=result.residuals | residuals,
        repair=max(result.repair, (epsilon - input_epsilon) / (np.ptp(targets) or 1.0)),
        derived=result.derived | {"epsilon": epsilon},
    )
