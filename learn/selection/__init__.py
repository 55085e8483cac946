"""Model selection: cross-validation, grids, parameter paths and leave-one-out errors."""
