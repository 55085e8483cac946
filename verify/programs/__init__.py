"""External programs as solver functions."""
