"""Running solvers on the test set, and ranking them."""
