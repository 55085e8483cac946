"""Ball, double-double and integer arithmetic, and operations on the rows of a matrix."""
