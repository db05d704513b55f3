"""A value that someone chose counts as given, even where it equals the default."""

import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_collections import ConfigDict

import robust_jax
from robust_jax.config import files
from robust_jax.config.given import Config

CHANGES = st.dictionaries(st.sampled_from(["steps", "batch_size", "model.width", "jtt.copies"]), st.integers(2, 9))


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda config: pickle.loads(pickle.dumps(config))])
def test_assignments_survive_a_copy(copied):
    config = robust_jax.default_config({"steps": 1000})
    config.optimizer.b1 = 0.9
    config.model.update(width=32)
    assert copied(config) == config
    assert files.from_config_dict(copied(config), {}).given == {"steps", "optimizer.b1", "model.width"}


def test_in_a_plain_config_dict_what_differs_from_the_default_is_given():
    assert files.from_config_dict(ConfigDict({"optimizer": {"b1": 0.5, "b2": 0.999}}), {}).given == {"optimizer.b1"}


@given(CHANGES, CHANGES, CHANGES)
def test_new_defaults_never_part_a_config_from_its_folder(chosen, defaults_then, defaults_now):
    then, now = (
        Config(Config.of({"method": "jtt", **defaults, **chosen}).values, frozenset(chosen))
        for defaults in (defaults_then, defaults_now)
    )
    assert now.continuing(then).values == then.values
