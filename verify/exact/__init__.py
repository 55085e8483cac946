"""Bounds on the optimum in rational arithmetic."""
