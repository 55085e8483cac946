"""Multiclass schemes over binary classifiers: training, results and prediction."""
