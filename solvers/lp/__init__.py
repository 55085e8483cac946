"""Solvers for `BoxLP`: column generation around an interior-point, dual simplex or proximal point method."""

from .driver import solve_box_lp

__all__ = ["solve_box_lp"]
