"""Losses that are sums of piecewise linear-quadratic terms, and all that follows from the terms.

`table` lays the terms out by row. `programs`, `reduction` and `bounds` are the three independent statements, as
functions of that table. `machine` joins them into base classes.
"""
