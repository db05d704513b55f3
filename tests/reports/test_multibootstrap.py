import pathlib
import runpy

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from robust_jax.reports import differences, multibootstrap
from robust_jax.reports.multibootstrap import Difference, Scores

ROWS = 300


def difference_of(gains, counts):
    """From each row's gain under each seed."""
    return Difference(gains.mean(axis=0), counts @ gains / len(gains))


@pytest.fixture(scope="module")
def counts():
    return np.concatenate(list(multibootstrap.draw_rows(np.ones(ROWS, int), np.random.default_rng(0))))[:300]


@pytest.mark.parametrize(
    ("kind", "case", "test_sets"),
    [
        ("Accuracy", 0, 1500),
        ("Accuracy", 4, 1500),
        ("Macro-F1", 0, 800),
        ("Difference, 1 seed", 1, 800),
        ("3 seeds", 1, 1500),
    ],
)
def test_intervals_cover(kind, case, test_sets):
    simulation = runpy.run_path(str(pathlib.Path(__file__).parents[2] / "benchmarks/interval_coverage.py"))
    assert 93 <= simulation["coverage"](kind, simulation["CASES"][case], test_sets) <= 97


@pytest.mark.parametrize(("by_seed", "by_row"), [(0, 0), (0.2, 0), (0.5, 1), (1.5, 0)])
def test_with_no_true_difference_and_three_seeds_the_interval_covers_zero(by_seed, by_row, counts):
    """A row's difficulty is shared. Each method also has its own luck with each row, each seed and each prediction."""
    generator, covered = np.random.default_rng(1), []
    for _ in range(1500):
        luck = generator.normal(0, by_seed, (2, 1, 3)) + generator.normal(0, by_row, (2, ROWS, 1))
        right = generator.normal(1, 1.5, (ROWS, 1)) + luck + generator.logistic(size=(2, ROWS, 3)) > 0
        low, high = difference_of(1.0 * right[0] - right[1], counts).interval()
        covered.append(low <= 0 <= high)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_methods_that_agree_on_a_few_rows_may_still_differ():
    scores = Scores(np.ones(2), np.ones((50, 2)), 20, (0, 1))
    low, high = scores.difference([0], [1]).interval()
    assert -low == high == pytest.approx(scipy.stats.binomtest(0, 20).proportion_ci(0.9).high, abs=0.01)


def test_with_one_seed_it_is_the_paired_test_over_rows(counts):
    gains = np.random.default_rng(0).normal(0.1, 1, (ROWS, 1))
    expected = scipy.stats.ttest_1samp(gains[:, 0], 0)
    assert difference_of(gains, counts).interval() == pytest.approx(expected.confidence_interval(), abs=0.012)


def test_where_only_seeds_differ_it_is_the_paired_t_test(counts):
    gains = np.tile([0.05, 0.02, 0.04], (ROWS, 1))
    difference, expected = difference_of(gains, counts), scipy.stats.ttest_1samp(gains[0], 0)
    assert difference.interval() == pytest.approx(expected.confidence_interval())
    assert difference.two_sided_p() == pytest.approx(expected.pvalue)
    assert (difference.one_sided_p(1), difference.one_sided_p(-1)) == pytest.approx(
        (expected.pvalue / 2, 1 - expected.pvalue / 2)
    )


@given(st.lists(st.floats(-0.2, 0.2), min_size=1, max_size=6))
def test_an_interval_leaves_out_zero_just_where_the_verdict_holds(means):
    noise = np.random.default_rng(0).normal(0, 0.04, (50, 1))
    paired = {str(i): differences.Paired([0], Difference(np.array([x]), x + noise, 30)) for i, x in enumerate(means)}
    for verdict in differences._verdicts(paired, 1).values():
        assert verdict.holds == (verdict.delta_low > 0 or verdict.delta_high < 0)


@pytest.mark.parametrize(("own", "other"), [([0, 1], [2, 3]), ([2, 3], [0, 1])])
def test_an_interval_stays_within_what_two_accuracies_can_differ_by(own, other):
    observed = np.array([1.0, 0.5, 0.0, 0.25])
    difference = Scores(observed, np.tile(observed, (9, 1)), 4, (0, 1)).difference(own, other)
    assert difference.interval() == multibootstrap.average([difference] * 2).interval() == (-1, 1)


def test_holm_by_hand():
    assert multibootstrap.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_lies_between_no_correction_and_bonferroni_s(p_values):
    for p, corrected in zip(p_values, multibootstrap.holm(p_values), strict=True):
        assert p <= corrected <= min(1, p * len(p_values))
