"""Certificates: the rounding-safe kernel sums, feasibility repair, and the bounds on the optimum."""
