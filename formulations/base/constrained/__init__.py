"""Any sum of loss terms under linear constraints.

`programs`, `reduction` and `bounds` hold the three independent statements. `statement` joins them, and
`decorator` gives them to a formulation's class.
"""
