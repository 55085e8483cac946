"""`solve`, the SMO core and the cvxpy adapter."""
