"""Testing a solver on generated problems."""

from .verdict import judge_answer

__all__ = ["judge_answer"]
