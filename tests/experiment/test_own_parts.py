"""Runs with the user's own optimizer, stage or module, written with public names alone."""

import flax.linen as nn
import helpers
import jax
import numpy as np
import optax
import pytest
from flax import nnx

import robust_jax
from robust_jax import Stage, UserError, setting
from robust_jax.core import fingerprints


@pytest.fixture
def rows(tmp_path):
    return {"model.name": "bag", "data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv")}


def noisy_adam(last_rate=0.01):
    schedule = optax.piecewise_constant_schedule(0.1, {3: last_rate})
    return optax.chain(optax.add_noise(1e-4, 0.5, jax.random.key(1)), optax.adam(schedule))


def train(changes, folder, optimizer):
    return robust_jax.train(robust_jax.default_config({**helpers.TINY, **changes}), folder, optimizer=optimizer)


def test_an_optax_optimizer_trains_as_ours_does(rows, tmp_path):
    changes = {**rows, "method": "irm", "irm.anneal_steps": 2, "optimizer.learning_rate": 0.05, "select": "last"}
    helpers.train(changes, tmp_path / "ours")
    train({**changes, "optimizer.learning_rate": 1e-9}, tmp_path / "given", optax.adam(0.05))
    ours, given = (robust_jax.load_model(tmp_path / name).logits(["fine a", "poor b"]) for name in ("ours", "given"))
    np.testing.assert_allclose(given, ours, atol=1e-4)


def test_a_run_resumes_exactly_and_only_with_its_optimizer(rows, tmp_path, monkeypatch):
    changes, optimizer = {**rows, "steps": 4, "checkpoint_every": 2, "log_every": 1}, noisy_adam()
    train(changes, tmp_path / "whole", optimizer)
    helpers.interrupt_at(4, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        train(changes, tmp_path / "broken", optimizer)
    for other, message in (
        (noisy_adam(0.02), "another optimizer"),
        (None, "an optax optimizer"),
        (optax.adam, "such as"),
    ):
        with pytest.raises(UserError, match=message):
            train(changes, tmp_path / "broken", other)
    train(changes, tmp_path / "broken", optimizer)
    assert helpers.outcome(tmp_path / "broken") == helpers.outcome(tmp_path / "whole")
    assert train(changes, tmp_path / "broken", noisy_adam())


def test_optimizers_have_the_same_digest_only_if_they_are_the_same():
    def digests():
        some = [optax.adam(0.1), optax.adam(0.2), optax.adam(0.1, b1=0.8), optax.nadam(0.1), optax.sgd(0.1)]
        some += [optax.adam(0.1, mu_dtype=np.dtype(name)) for name in ("float16", "float32")]
        some += [optax.sgd(lambda _: 0.1), optax.sgd(lambda _: 0.2), optax.sgd(optax.linear_schedule(0.1, 0, 9))]
        some += [optax.adamw(0.1, mask={"head": flag}) for flag in (False, True)]
        some += [optax.MultiSteps(one, count) for one in some[:2] for count in (2, 3)]
        some += [optax.inject_hyperparams(optax.adam)(rate) for rate in (0.1, 0.2, optax.cosine_decay_schedule(1, 5))]
        some += [optax.add_noise(1, 1, jax.random.key(seed)) for seed in (0, 1)]
        some += [optax.partition({"a": one}, "a") for one in some[:2]]
        return [fingerprints.digest_of_closures(one) for one in some]

    assert digests() == digests()
    assert len(set(digests())) == len(digests())


class OwnJtt(Stage):
    copies: int = setting(6, "Copies to add of each error.")

    def before(self, plan, context):
        first = context.fit(plan, steps=1)
        errors = ~context.inspect(first, plan.examples, "correct")["correct"]
        context.report(errors=int(errors.sum()))
        return plan.replace(counts=plan.counts * (1 + self.copies * errors))


def test_jtt_can_be_written_outside_the_package(rows, registries):
    robust_jax.register_method("own_jtt", OwnJtt)
    own, built_in, plain = (helpers.trained({**rows, "method": name})[1] for name in ("own_jtt", "jtt", "erm"))
    np.testing.assert_array_equal(own, built_in)
    assert not np.allclose(own, plain)


@pytest.mark.parametrize(
    ("change", "message"), [(lambda _: None, "must return a Plan"), (lambda x: x.replace(counts=x.counts / 2), "whole")]
)
def test_a_stage_s_faulty_plan_is_refused(change, message, rows, registries):
    robust_jax.register_method("faulty", type("Faulty", (Stage,), {"before": lambda _, plan, context: change(plan)}))
    with pytest.raises(UserError, match=f"faulty, .*{message}"):
        helpers.trained({**rows, "method": "faulty"})


class Pooled(nnx.Module):
    def __init__(self, last):
        self.layer, self.last = nnx.Linear(8, 5, rngs=nnx.Rngs(0)), last

    def __call__(self, embeddings, mask):
        return self.last(self.layer(embeddings).mean(axis=1, where=mask[..., None]))


def test_a_registered_module_has_dropout_in_training_on_any_devices(rows, registries):
    robust_jax.register_model("dropped", lambda: Pooled(nnx.Dropout(0.5, rngs=nnx.Rngs(1))))
    robust_jax.register_model("plain", lambda: Pooled(lambda x: x))
    dropped, plain = (helpers.trained({**helpers.SGD, **rows, "model.name": name})[1] for name in ("dropped", "plain"))
    assert np.abs(dropped - plain).max() > 1e-3
    spread = helpers.trained({**helpers.SGD, **rows, "model.name": "dropped", "parallel.devices": 4})[1]
    np.testing.assert_allclose(spread, dropped, atol=1e-5)


def test_a_registered_module_with_batch_statistics_is_refused(rows, registries, tmp_path):
    class Normed(nn.Module):
        @nn.compact
        def __call__(self, embeddings, mask):
            return nn.BatchNorm(use_running_average=False)(embeddings.sum(axis=1))

    for module in (Normed, lambda: Pooled(nnx.BatchNorm(5, rngs=nnx.Rngs(0)))):
        robust_jax.register_model("normed", module)
        with pytest.raises(UserError, match="Use LayerNorm"):
            helpers.train({**rows, "model.name": "normed"}, tmp_path / "run")
    assert not (tmp_path / "run").exists()
