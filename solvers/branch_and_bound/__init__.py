"""Solvers for `Labelings`: local search for an incumbent, and branch and bound for a proof of global optimality."""

from .driver import solve_with_branch_and_bound, solve_with_enumeration, solve_with_mixed_integer
from .nodes import WORK_LIMIT

__all__ = ["WORK_LIMIT", "solve_with_branch_and_bound", "solve_with_enumeration", "solve_with_mixed_integer"]
