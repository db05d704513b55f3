import numpy as np
import pytest
import scipy

from robust_jax.core import class_shares


def drawn(share, count, seed):
    """Classes, and logits that are three times too sure and lean to class 1."""
    generator = np.random.default_rng(seed)
    targets = (generator.random(count) < share).astype(int)
    return targets, np.outer(3 * generator.normal(4 * targets - 2, 2) + 1.5, [0, 1])


def test_both_estimators_find_the_new_shares_from_miscalibrated_logits():
    (targets, logits), (_, new) = drawn(0.5, 4000, 0), drawn(0.9, 4000, 1)
    calibrate, source = class_shares.calibrated(logits, targets), np.bincount(targets) / 4000
    assert calibrate(np.array([[0, 1.5], [0, 4.5]]))[:, 1] == pytest.approx(scipy.special.expit([0, 1]), abs=0.03)
    assert class_shares.by_confusion(logits.argmax(1), targets, new.argmax(1), 2)[1] == pytest.approx(0.9, abs=0.02)
    ratios = calibrate(new) / source
    likeliest = scipy.optimize.minimize_scalar(lambda q: -np.log(ratios @ [1 - q, q]).sum(), bounds=(0, 1)).x
    shares = class_shares.by_em(calibrate(new), source)
    assert shares[1] == pytest.approx(likeliest, abs=1e-4)
    assert shares[1] == pytest.approx(0.9, abs=0.02)
    assert class_shares.under(calibrate(new), source, shares).mean(axis=0) == pytest.approx(shares)
