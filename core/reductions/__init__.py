"""The standard problems that formulations reduce to, and that the solvers take."""
