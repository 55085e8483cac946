"""Compiled loops that compute, multiply and cache blocks of a Gram matrix."""
