"""Auditing fitted scikit-learn and LIBSVM models."""
