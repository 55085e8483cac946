"""What every solution method takes and yields.

A method yields candidates of increasing accuracy, or a witness that there is no optimum. `solve` certifies them
and stops at the first that passes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ..core.arrays import Variables
from ..core.reductions.labelings import IncumbentWithBound
from ..core.solution import Witness
from .monitor import SolveMonitor

type SolverResult = Variables | Witness | IncumbentWithBound
type SolverResults = Iterator[SolverResult]


@dataclass(frozen=True, eq=False)
class SolveOptions:
    """The options of one solve.

    Attributes
    ----------
    tol : float
        The relative gap to reach.
    monitor : SolveMonitor
        The deadline and the gap history.
    allow_any_method : bool
        Whether a method other than SMO may be used.
    warm_start : dict, optional
        Variables over the active rows.
    """

    tol: float
    monitor: SolveMonitor
    allow_any_method: bool
    warm_start: Variables | None = None
