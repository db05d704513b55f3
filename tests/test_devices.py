"""Devices, backends, packing and microbatches change nothing. SGD shows a wrong factor, which Adam would hide."""

import helpers
import numpy as np
import pytest

from robust_jax.methods.registry import METHODS

SGD = {"optimizer.name": "sgd", "optimizer.learning_rate": 0.3, "model.dropout": 0.2}
FOUR = [{"parallel.devices": 4}, {"parallel.devices": 4, "parallel.backend": "pmap"}]


def assert_same_training(config, variants):
    start, expected = helpers.trained({**SGD, **config})
    assert np.abs(expected - start).max() > 1e-2
    for variant in variants:
        np.testing.assert_allclose(helpers.trained({**SGD, **config, **variant})[1], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_on_four_devices_and_unpacked(method, tmp_path):
    sequences = METHODS[method].augment in ("geca", "lexicon_swap")
    table = helpers.reversals() if sequences else helpers.reviews()
    config = {"method": method, "data.train": helpers.saved(table, tmp_path / "rows.csv")}
    assert_same_training({**config, "model.name": "gru" if sequences else "bag"}, [*FOUR, {"parallel.packing": False}])


@pytest.mark.parametrize(
    ("rows", "config"),
    [
        (helpers.reviews, {"model.name": "transformer", "method": "idgm"}),
        (helpers.reversals, {"model.name": "transformer", "method": "irm", "model.positions": "relative"}),
        (helpers.reversals, {"model.name": "transformer", "method": "fish", "model.output": "lexicon"}),
        (helpers.reversals, {"model.name": "lstm", "method": "group_dro", "sampling": "uniform"}),
    ],
)
def test_other_networks(rows, config, tmp_path):
    config = {**config, "data.train": helpers.saved(rows(), tmp_path / "rows.csv")}
    assert_same_training(config, [FOUR[0], {**FOUR[1], "parallel.packing": False}])


@pytest.mark.parametrize("method", ["irm", "group_dro", "idgm"])
def test_microbatches_are_exact_for_batch_level_losses(method, tmp_path):
    config = {"method": method, "data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv")}
    assert_same_training(config, [{"parallel.microbatches": 3, "parallel.shapes": 2}])


def test_bfloat16_stays_near_float32(tmp_path):
    config = {**SGD, "model.name": "transformer", "data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv")}
    (start, exact), (_, rounded) = helpers.trained(config), helpers.trained({**config, "model.dtype": "bfloat16"})
    assert 0 < np.linalg.norm(rounded - exact) < 0.2 * np.linalg.norm(exact - start)
