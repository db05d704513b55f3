"""Devices, backends, packing and microbatches change nothing. SGD shows a wrong factor, which Adam would hide."""

import helpers
import jax
import numpy as np
import pytest
from helpers import SGD

from robust_jax.config.methods import METHODS

JIT = {"parallel.devices": 4}
UNPACKED_PMAP = {**JIT, "parallel.backend": "pmap", "parallel.packing": False}


def assert_same_training(config, variants):
    start, expected = helpers.trained({**SGD, **config})
    assert np.abs(expected - start).max() > 1e-3
    for variant in variants:
        np.testing.assert_allclose(helpers.trained({**SGD, **config, **variant})[1], expected, atol=1e-5, rtol=1e-6)


RECORDED = {path.stem.removesuffix("_h") for path in (helpers.ROOT / "tests/algorithms/reference").glob("*.json")}
ON_THE_HOST = {"word_swap", "eda", "geca", "lexicon_swap", "subsample", "z_balance"}  # they only change ERM's rows


@pytest.mark.parametrize(
    "method", ["erm", "fish", "coral", *(name for name in METHODS if name not in RECORDED | ON_THE_HOST)]
)
def test_every_method_on_four_devices_and_unpacked(method, tmp_path):
    """Under `pmap` each collective is ours. Under `jit` XLA adds them, so one method of each kind stands for it.

    Methods with recorded updates are held to those on four devices already.
    """
    also_jit = method in ("erm", "fish", "idgm", "coral")
    assert_same_training(helpers.for_method(method, tmp_path), [UNPACKED_PMAP, *[JIT] * also_jit])


@pytest.mark.parametrize(
    ("rows", "variant", "config"),
    [
        (lambda: helpers.task_rows("classification"), UNPACKED_PMAP, {"model.name": "ngrams", "method": "freelb"}),
        (
            helpers.reversals,
            UNPACKED_PMAP,
            {"model.name": "transformer", "method": "irm", "model.positions": "relative"},
        ),
        (helpers.reversals, JIT, {"model.name": "transformer", "method": "fish", "model.output": "lexicon"}),
        (helpers.reversals, UNPACKED_PMAP, {"model.name": "lstm", "method": "group_dro", "sampling": "uniform"}),
    ],
)
def test_other_networks(rows, variant, config, tmp_path):
    config = {**config, "data.train": helpers.saved(rows(), tmp_path / "rows.csv")}
    assert_same_training(config, [variant])


@pytest.mark.parametrize("method", ["irm", "group_dro", "idgm"])
def test_microbatches_are_exact_for_batch_level_losses(method, tmp_path):
    config = {"method": method, "data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv")}
    assert_same_training(config, [{"parallel.microbatches": 3, "parallel.shapes": 2}])


def test_bfloat16_stays_near_float32(tmp_path):
    config = {**SGD, "model.name": "transformer", "data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv")}
    (start, exact), (_, rounded) = helpers.trained(config), helpers.trained({**config, "model.dtype": "bfloat16"})
    assert 0 < np.linalg.norm(rounded - exact) < 0.2 * np.linalg.norm(exact - start)


def test_split_weights_and_recomputed_layers_change_nothing(tmp_path):
    config = {"model.name": "transformer", "data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv")}
    split = {"parallel.devices": 4, "parallel.shard_weights": True, "model.remat": True}
    assert_same_training(config, [split])
    moments = helpers.trainer({**config, **split}).initial_state().optimizer_state.mu
    assert moments["model"]["head"]["kernel"].addressable_data(0).shape == (2, 2)


def test_fused_attention_is_the_same_without_dropout(tmp_path):
    config = {"model.dropout": 0, "data.train": helpers.saved(helpers.reversals(), tmp_path / "rows.csv")}
    assert_same_training(config, [{"model.fused_attention": True}])


def test_methods_with_like_settings_never_share_a_program(tmp_path):
    each = [
        helpers.trainer(helpers.for_method(method, tmp_path))._hyperparameters for method in ("coral", "mmd", "iga")
    ]
    first, *others = map(jax.tree.structure, each)
    assert all(other != first for other in others)


@pytest.mark.parametrize("method", ["rationales", "freelb"])
def test_fillers_add_nothing_to_gradients_of_the_input(method, tmp_path):
    assert_same_training({**helpers.for_method(method, tmp_path), "model.name": "transformer"}, [JIT])
