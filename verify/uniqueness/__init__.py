"""The set of all optima of a convex problem."""
