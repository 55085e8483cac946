"""The terms of a loss."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import NamedTuple

from ....core.errors import InvalidInput
from ....core.persistence.pickling import persistent
from ....core.validation import LARGEST_VALUE, validate_number


@persistent
@dataclass(frozen=True)
class LossTerm:
    """The convex function ψ(slope·z + offset) of the margin z = y·f(x), or of the residual z = y − f(x).

    With m = `max_slope` and κ = `curvature`, ψ(t) is the maximum of a·t − a²/(2κ) over 0 ≤ a ≤ m. That is 0 for
    t ≤ 0, then κt²/2 up to t = m/κ, and m·t − m²/(2κ) beyond. A loss is a list of terms, which are summed.

    Parameters
    ----------
    slope : float
        The non-zero factor of z.
    offset : float
        The value of t at z = 0.
    max_slope : float, default 1
        The positive slope of the linear piece. With `inf` there is none.
    curvature : float, default inf
        The positive second derivative of the quadratic piece. With `inf` there is none.

    Examples
    --------
    >>> hinge = LossTerm(-1, 1)
    >>> squared_hinge = LossTerm(-1, 1, max_slope=math.inf, curvature=2)
    >>> LossTerm(-1, 1, curvature=2)  # the Huber hinge of width ½
    LossTerm(slope=-1.0, offset=1.0, max_slope=1.0, curvature=2.0)
    """

    slope: float
    offset: float
    max_slope: float = 1.0
    curvature: float = math.inf

    def __post_init__(self) -> None:
        for name, value in (("slope", self.slope), ("offset", self.offset)):
            if not (isinstance(value, Real) and abs(float(value)) <= LARGEST_VALUE):
                raise InvalidInput(f"{name} must be a number of magnitude up to {LARGEST_VALUE:g}, not {value!r}.")
        validate_number(abs(self.slope), "The magnitude of slope")
        vars(self).update(
            slope=float(self.slope),
            offset=float(self.offset),
            max_slope=validate_number(self.max_slope, "max_slope", allow_infinite=True),
            curvature=validate_number(self.curvature, "curvature", allow_infinite=True),
        )
        if self.max_slope == self.curvature == math.inf:
            raise InvalidInput("max_slope and curvature are both infinite, so the term is unbounded. Make one finite.")


class Term(NamedTuple):
    """A `LossTerm` whose a ranges over [min_slope, max_slope], so that one multiplier can serve both signs of t.

    `min_slope` is at most 0. It is a `Fraction` where a float would round it.
    """

    slope: float
    offset: float
    max_slope: float = 1.0
    curvature: float = math.inf
    min_slope: float | Fraction = 0.0


def validate_loss(loss: object) -> tuple[LossTerm, ...]:
    """Return `loss`, a `LossTerm` or a non-empty sequence of them, as a tuple."""
    terms = (loss,) if isinstance(loss, LossTerm) else loss
    if not (isinstance(terms, Sequence) and terms and all(isinstance(term, LossTerm) for term in terms)):
        raise InvalidInput(f"loss must be a non-empty list of LossTerm, such as [LossTerm(-1, 1)], not {loss!r}.")
    return tuple(terms)


def convert_loss(loss: Sequence[LossTerm]) -> tuple[Term, ...]:
    """Return each element of `loss` as a `Term`."""
    return tuple(Term(term.slope, term.offset, term.max_slope, term.curvature) for term in loss)
