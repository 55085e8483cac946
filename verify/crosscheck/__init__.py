"""Solving one problem with every solver and form, and comparing the results."""
