"""What the user set holds, and a key that cannot apply is named."""

import helpers
import jax
import numpy as np
import pytest
from flax import nnx

import robust_jax
from robust_jax.config import files, schema
from robust_jax.config.given import Config
from robust_jax.experiment import idle_keys
from robust_jax.experiment.cache import RunCache
from robust_jax.experiment.experiment import Experiment
from robust_jax.sweeps import planning


@pytest.fixture
def rows(tmp_path):
    return {"data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv")}


def planned(config):
    (benchmark,) = planning.plan(config, RunCache(), [])
    return [benchmark.config_of(trial) for trial in benchmark.trials]


def test_a_value_that_equals_the_default_holds_under_other_configs():
    given = {"steps": schema.defaults()["steps"], "sweep.seeds": "0,1,2", "sweep.methods": "erm"}
    assert files.load("quickstart", {})["steps"] != given["steps"]
    runs = planned(files.load("custom", {"sweep.configs": "quickstart", **given}))
    assert [(run["steps"], run["seed"]) for run in runs] == [(given["steps"], seed) for seed in range(3)]


@pytest.mark.parametrize("key", ["irm.penalty_weight", "optimizer.learning_rate"])
def test_a_search_leaves_alone_what_the_user_set(key, rows):
    runs = planned(Config.of({**rows, "method": "irm", key: 0.5, "sweep.trials": 3, "sweep.seeds": "0"}))
    assert [run[key] for run in runs] == [0.5] * 3
    assert len({run["irm.anneal_steps"] for run in runs}) == 3


def test_a_search_varies_what_a_shipped_config_set_until_the_user_sets_it():
    config = robust_jax.load_config("quickstart", {"sweep.methods": "erm", "sweep.trials": 3, "sweep.seeds": "0"})
    assert "optimizer.learning_rate" in files.load("quickstart", {}).given
    assert len({run["optimizer.learning_rate"] for run in planned(files.from_config_dict(config, {}))}) == 3
    config.optimizer.learning_rate = config.optimizer.learning_rate
    assert len(planned(files.from_config_dict(config, {}))) == 1


@pytest.mark.parametrize(
    ("key", "value", "where_it_applies"),
    [
        ("irm.penalty_weight", 3, {"method": "eiil+irm"}),
        ("model.heads", 2, {"model.name": "transformer"}),
        ("augment.edit_rate", 0.2, {"method": "eda"}),
        ("bias.examples", 50, {"method": "reweight"}),
        ("data.dir", "data", {"data.unlabelled": "shortcut"}),
        ("groups_per_batch", 2, {"method": "group_dro"}),
    ],
)
def test_a_key_that_cannot_apply_is_named(key, value, where_it_applies, rows):
    def named(changes):
        config = Config.of({**rows, key: value, **changes})
        return [note.split()[0] for note in idle_keys.notes(config, Experiment(config), is_sweep=False)]

    assert (named({}), named(where_it_applies)) == ([key], [])


def test_a_sweep_names_only_the_keys_that_none_of_its_methods_has(rows, tmp_path):
    changes = {"sweep.methods": "erm,irm", "irm.anneal_steps": 5, "sweep.space.fish.meta_rate": "0.1,0.2"}
    with helpers.logged() as messages:
        helpers.cli("sweep", "--plan", *helpers.flags(rows | changes), f"--workdir={tmp_path}/sweep")
    idle = [line.split()[0] for line in messages.getvalue().splitlines() if "has no effect" in line]
    assert idle == ["sweep.space.fish.meta_rate"]


def test_a_loss_has_the_defaults_of_its_method():
    logits, labels = np.random.default_rng(0).normal(size=(8, 2)), np.arange(8) % 2
    for method, key in (("irm", "penalty_weight"), ("cvar_dro", "alpha")):
        stated = robust_jax.Loss(method, **{key: schema.defaults()[f"{method}.{key}"]})
        assert robust_jax.Loss(method)(logits, labels, step=600).loss == stated(logits, labels, step=600).loss


def test_a_registered_nnx_module_is_trained(rows, registries):
    class Pooled(nnx.Module):
        def __init__(self):
            self.layer = nnx.Linear(8, 5, rngs=nnx.Rngs(0))

        def __call__(self, embeddings, mask):
            return self.layer(embeddings).mean(axis=1, where=mask[..., None])

    robust_jax.register_model("pooled", Pooled)
    before, after = helpers.weights_of_training(helpers.experiment(rows | {"model.name": "pooled"}))
    np.testing.assert_allclose(before["encoder"]["layer.kernel"], Pooled().layer.kernel[...], atol=1e-6)
    assert all(jax.tree.leaves(jax.tree.map(lambda a, b: (a != b).any(), before, after)))


def test_steps_that_epochs_override_are_named(rows):
    config = Config.of({**rows, "steps": 4, "epochs": 5})
    (note,) = idle_keys.notes(config, Experiment(config), is_sweep=False)
    assert note == "steps has no effect here: it is for runs with epochs=0."


@pytest.mark.parametrize(("changes", "epochs"), [({}, 3), ({"steps": 20}, 0), ({"steps": 20, "epochs": 2}, 2)])
def test_the_user_s_steps_overrule_a_config_s_epochs(changes, epochs):
    assert files.load("bert_base:mnli", changes)["epochs"] == epochs
