"""Values in which a formulation describes itself to the layers above it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MarginLoss:
    """The claim that a problem is min ½‖w‖² + Σ C·max(0, 1 − y·f)^exponent, as the leave-one-out lemmas require.

    Parameters
    ----------
    exponent : float
        The power of the margin violation, at least 1.
    is_hard : bool
        Whether C is infinite, in which case `exponent` has no effect.
    """

    exponent: float
    is_hard: bool

    @property
    def is_hinge(self) -> bool:
        """Whether this is the hinge loss with a finite C."""
        return self.exponent == 1 and not self.is_hard

    @property
    def is_squared_hinge(self) -> bool:
        """Whether this is the squared hinge loss with a finite C."""
        return self.exponent == 2 and not self.is_hard


@dataclass(frozen=True)
class ParameterRange:
    """The half-open interval (lower, upper] of the values of a parameter at which a problem has an optimum.

    Parameters
    ----------
    lower : float
        The excluded lower end.
    upper : float
        The included upper end. Infinity is a valid value if this is infinite.
    """

    lower: float
    upper: float

    def __contains__(self, value: float) -> bool:
        return self.lower < value <= self.upper
