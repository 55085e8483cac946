"""Rational bounds on exponentials and powers, from Arb's ball arithmetic (Johansson, 2017)."""

from fractions import Fraction

import flint
import numpy as np

from ...core.arrays import Array
from ...core.errors import Unsupported

PRECISION_BITS = 192
MAX_BINARY_EXPONENT = 4096  # magnitudes below 2⁻⁴⁰⁹⁶ are rounded outward, which keeps the fractions short


def _convert_to_interval(ball: flint.arb) -> tuple[Fraction, Fraction]:
    """Return rational lower and upper bounds on `ball`."""
    if not abs(ball) < 2**MAX_BINARY_EXPONENT:
        raise Unsupported("A power in this candidate's objective exceeds 1e1233, so the candidate is far from optimal.")
    return _convert_endpoint(ball.lower(), outward_sign=-1), _convert_endpoint(ball.upper(), outward_sign=1)


def _convert_endpoint(endpoint: flint.arb, outward_sign: int) -> Fraction:
    """Return the exact `endpoint` as a fraction. One that underflows is rounded in the direction `outward_sign`."""
    mantissa, exponent = map(int, endpoint.man_exp())
    if mantissa.bit_length() + exponent < -MAX_BINARY_EXPONENT:
        mantissa = outward_sign if outward_sign * mantissa > 0 else 0
        exponent = -MAX_BINARY_EXPONENT
    return mantissa * Fraction(2) ** exponent


def _convert_to_ball(value: Fraction) -> flint.arb:
    """Return a ball that contains `value`, at the working precision."""
    return flint.arb(value.numerator) / value.denominator


def enclose_power(
    base_lower: Fraction, base_upper: Fraction, exponent_lower: Fraction, exponent_upper: Fraction
) -> tuple[Fraction, Fraction]:
    """Bound xᵖ for 0 ≤ base_lower ≤ x ≤ base_upper and 0 < exponent_lower ≤ p ≤ exponent_upper."""
    with flint.ctx.workprec(PRECISION_BITS):
        exponent = _convert_to_ball(exponent_lower).union(_convert_to_ball(exponent_upper))
        intervals = {
            base: _convert_to_interval(_convert_to_ball(base) ** exponent) if base else (Fraction(0), Fraction(0))
            for base in {base_lower, base_upper}
        }
    return intervals[base_lower][0], intervals[base_upper][1]


def enclose_gaussian_sums(numerators: Array, denominator: int, subtract_one: bool, coef: Array) -> tuple[Array, Array]:
    """Bound E @ coef, where E = exp(−numerators / denominator), minus 1 if `subtract_one`. All inputs are integers."""
    exponential = flint.arb.expm1 if subtract_one else flint.arb.exp
    with flint.ctx.workprec(PRECISION_BITS):
        scale = flint.arb(-1) / denominator
        entries = [exponential(scale * numerator) for numerator in numerators.flat]
        sums = flint.arb_mat(*numerators.shape, entries) * flint.arb_mat(coef.tolist())
        intervals = np.array([_convert_to_interval(value) for value in sums.entries()], dtype=object)
    intervals = intervals.reshape(len(numerators), -1, 2)
    return intervals[..., 0], intervals[..., 1]
