"""Each repair encloses a point that is feasible in rational arithmetic."""

from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from svmatlas.core.certification import repair
from svmatlas.core.numerics.ball import Ball, make_batched_ball_class
from svmatlas.verify.exact.rational import ExactBall

STARTS = np.array([0, 2, 5, 12])
ROW_COUNT = STARTS[-1]
SEGMENTS = [slice(start, end) for start, end in pairwise(STARTS)]
BatchedBall = make_batched_ball_class(STARTS, np.repeat(np.arange(len(SEGMENTS)), np.diff(STARTS)))
EXPONENT_RANGES = [(-2, 2), (-60, 60), (-400, 400), (-1076, -1015), (-1076, 0), (900, 1000)]
each_scale = pytest.mark.parametrize("exponents", EXPONENT_RANGES, ids=str)
to_fractions = np.frompyfunc(Fraction, 1, 1)
from_exact = np.frompyfunc(lambda value: Fraction(int(value.numerator), int(value.denominator)), 1, 1)


def create_generators():
    return map(np.random.default_rng, range(20))


def draw_nonnegative(generator, exponents, shape=ROW_COUNT):
    values = np.ldexp(generator.uniform(0.5, 1, shape), generator.integers(*exponents, shape))
    return values * (generator.random(shape) > 0.2)


def get_endpoints(ball):
    return [to_fractions(ball.mid) + sign * to_fractions(ball.radius) for sign in (-1, 1)]


def assert_encloses(ball, expected):
    lower, upper = get_endpoints(ball)
    assert np.all(lower <= expected) and np.all(expected <= upper)


def get_exact_value(ball):
    assert not np.any(ball.radius)
    return from_exact(ball.mid)


@each_scale
def test_clipped_ratio_encloses_the_clipped_quotient(exponents):
    for generator in create_generators():
        parts = draw_nonnegative(generator, exponents) * generator.choice([-1, 1], ROW_COUNT)
        for part, whole in zip(parts, draw_nonnegative(generator, exponents), strict=True):
            result = repair.compute_clipped_ratio(Ball(part), Ball(whole))
            for expected in [np.clip(Fraction(part) / Fraction(whole), 0, 1)] if whole else [0, 1]:
                assert_encloses(result, expected)


@each_scale
def test_box_clipping_encloses_the_projection(exponents):
    for generator in create_generators():
        alpha = draw_nonnegative(generator, exponents) * generator.choice([-1, 1], ROW_COUNT)
        limits = draw_nonnegative(generator, exponents)
        nonnegative = np.maximum(to_fractions(alpha), 0)
        assert_encloses(repair.clip_to_box(Ball(alpha), None), nonnegative)
        assert_encloses(
            repair.clip_to_box(Ball(alpha), Ball(limits) / 3), np.minimum(nonnegative, to_fractions(limits) / 3)
        )


def assert_contains_balanced_point(ball, alpha, signs):
    """Some point of the ball lies in [0, alpha] and has equal sums in both classes."""
    lower, upper = get_endpoints(ball)
    lower = np.maximum(lower, 0)
    upper = np.minimum(upper, to_fractions(alpha))
    assert np.all(lower <= upper)
    assert lower[signs > 0].sum() <= upper[signs < 0].sum() and lower[signs < 0].sum() <= upper[signs > 0].sum()


@each_scale
def test_equality_restoration_encloses_a_point_with_equal_class_sums(exponents):
    for generator in create_generators():
        alpha = draw_nonnegative(generator, exponents)
        signs = generator.choice([-1.0, 1.0], ROW_COUNT)
        exact = get_exact_value(repair.restore_equality(ExactBall(alpha), signs))
        smaller_sum = min(to_fractions(alpha)[signs == sign].sum() for sign in (-1, 1))
        assert exact[signs > 0].sum() == exact[signs < 0].sum() == smaller_sum
        assert_contains_balanced_point(repair.restore_equality(Ball(alpha), signs), alpha, signs)
        batched = repair.restore_equality(BatchedBall(alpha), signs)
        for rows in SEGMENTS:
            assert_contains_balanced_point(batched[rows], alpha[rows], signs[rows])


@each_scale
@pytest.mark.parametrize("fill_ratio", [0, 0.01, 0.5, 0.99])
def test_sum_restoration_encloses_a_point_with_that_sum(exponents, fill_ratio):
    def repair_exactly(rows, total):
        balls = ExactBall(alpha[rows]), ExactBall(limits[rows]), ExactBall(total)
        exact = get_exact_value(repair.rescale_to_sum(*balls, members[rows]))
        assert exact.sum() == Fraction(total)
        assert np.all(exact >= 0) and np.all(exact <= to_fractions(capacities[rows]))
        return exact

    for generator in create_generators():
        limits = draw_nonnegative(generator, exponents)
        alpha = np.minimum(draw_nonnegative(generator, exponents), limits)
        members = generator.choice([0.0, 1.0, 1.0], ROW_COUNT)
        capacities = limits * members
        total = fill_ratio * capacities.sum()
        result = repair.rescale_to_sum(Ball(alpha), Ball(limits), Ball(total), members)
        assert_encloses(result, repair_exactly(slice(None), total))
        totals = fill_ratio * np.add.reduceat(capacities, STARTS[:-1])
        batched = repair.rescale_to_sum(BatchedBall(alpha), BatchedBall(limits), BatchedBall(totals), members)
        for rows, total in zip(SEGMENTS, totals, strict=True):
            assert_encloses(batched[rows], repair_exactly(rows, total))


def assert_contains_circulation(lower, upper, codes):
    """Hoffman's condition: no set of classes is forced to send more than it can receive."""
    assert np.all(lower <= upper)
    for is_inside in map(np.array, product([False, True], repeat=lower.shape[1])):
        assert lower[is_inside[codes]][:, ~is_inside].sum() <= upper[~is_inside[codes]][:, is_inside].sum()


@each_scale
@pytest.mark.parametrize("class_count", [2, 3, 4])
def test_flow_restoration_encloses_a_circulation(exponents, class_count):
    codes = np.arange(ROW_COUNT) % class_count
    for generator in create_generators():
        alpha = draw_nonnegative(generator, exponents, (ROW_COUNT, class_count))
        alpha[np.arange(ROW_COUNT), codes] = 0
        exact = get_exact_value(repair.restore_flow_conservation(ExactBall(alpha), codes))
        assert np.all(exact >= 0) and np.all(exact <= to_fractions(alpha))
        assert_contains_circulation(exact, exact, codes)
        lower, upper = get_endpoints(repair.restore_flow_conservation(Ball(alpha), codes))
        assert_contains_circulation(np.maximum(lower, 0), np.minimum(upper, to_fractions(alpha)), codes)


def test_the_checks_reject_an_unbalanced_point():
    alpha = np.array([1, 1 + 2.0**-52])
    with pytest.raises(AssertionError):
        assert_contains_balanced_point(Ball(alpha), alpha, np.array([1, -1]))
    flows = to_fractions(np.diag(alpha)[::-1])
    with pytest.raises(AssertionError):
        assert_contains_circulation(flows, flows, np.arange(2))


def test_a_feasible_point_moves_by_rounding_error_only():
    alpha = np.array([0.1, 0.2, 0.2, 0.1])
    flows = 0.1 * np.roll(np.eye(3), 1, axis=1)
    for before, after in [
        (alpha, repair.restore_equality(Ball(alpha), np.array([1.0, 1, -1, -1]))),
        (alpha, repair.rescale_to_sum(Ball(alpha), Ball(np.ones(4)), Ball(0.6))),
        (flows, repair.restore_flow_conservation(Ball(flows), np.arange(3))),
    ]:
        assert repair.compute_relative_change(before, after) < 1e-15 and after.radius.max() < 1e-15


def test_repair_distance_is_relative_to_the_largest_entry_of_each_problem():
    before = np.array([0, 0, 1, 2, 4, *[2.0**-1070] * 7])
    after = np.array([0, 0, 0, 2, 4, *[2.0**-1069] * 7])
    assert repair.compute_relative_change(before, Ball(after)) == 0.25
    assert repair.compute_relative_change(before, BatchedBall(after)).tolist() == [0, 0.25, 0.5]
