"""Checked data, kernels, the box QP, solutions, certificates and errors."""
