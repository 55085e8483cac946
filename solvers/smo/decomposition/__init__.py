"""The decomposition method for large problems: working set selection, shrinking and subspace minimisation."""
