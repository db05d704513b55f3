"""IRM games, InfoBERT and backdoor adjustment, against their maths written plainly."""

import dataclasses
import math

import helpers
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import robust_jax
from robust_jax.core import rng
from robust_jax.core.types import flat

torch = helpers.needed("torch")
functional = torch.nn.functional
PLAIN = {"model.dropout": 0, "optimizer.learning_rate": 0.05}


@dataclasses.dataclass
class Steps:
    """A trainer's weights in PyTorch, each step's examples, and the weights that it ends with."""

    changes: dict

    def __post_init__(self):
        experiment = helpers.experiment(PLAIN | self.changes)
        self.plan = experiment.plan()
        trainer = experiment.trainer(self.plan)
        train_state, steps = trainer.initial_state(), trainer.loop.steps
        self.weights = {
            path: torch.tensor(np.array(x), requires_grad=True) for path, x in self.named(train_state).items()
        }
        self.batches = trainer.batches.sampler.draw(0, np.arange(steps))
        *_, last = trainer.advance(train_state, 0, steps)
        self.trained = self.named(last.train_state)

    def named(self, train_state):
        critic = dict(enumerate(train_state.params.get("critic", ())))
        return flat(train_state.params["model"]) | {f"{i}/{name}": x for i in critic for name, x in critic[i].items()}

    def assert_equal(self, weights):
        for path, x in weights.items():
            np.testing.assert_allclose(self.trained[path], x.detach(), atol=2e-5, err_msg=path)


def on_features(tmp_path):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(200, 3))
    rows = pd.DataFrame({"x": x.tolist(), "label": x.sum(axis=1) > generator.normal(size=200), "domain": x[:, 0] > 0.3})
    return {"data.train": helpers.saved(rows, tmp_path / "rows.jsonl")}


@pytest.mark.parametrize(("share", "stop_below", "turns"), [(0.1, 0, [-1, 0, 1, -1, 0]), (0, 1, [0, 1, 0])])
def test_players_take_turns_with_an_adam_each(share, stop_below, turns, tmp_path):
    settings = {"irm_games.encoder_rate": share, "irm_games.stop_below": stop_below, "irm_games.free_steps": 3}
    steps = Steps(
        on_features(tmp_path) | settings | {"method": "irm_games", "steps": 5, "optimizer.learning_rate": 0.01}
    )
    encoder = {path: x for path, x in steps.weights.items() if path.startswith("encoder")}
    heads = {path: x for path, x in steps.weights.items() if path not in encoder}
    players = [{path: x[e].detach().clone().requires_grad_() for path, x in heads.items()} for e in (0, 1)]
    adams = [
        torch.optim.Adam(own.values(), 0.01 * rate)
        for own, rate in zip([*players, encoder], [1, 1, share], strict=True)
    ]

    def play(own, x):
        for depth in range(3):
            x = (functional.elu(x) if depth else x) @ own[f"head/kernel_{depth}"] + own[f"head/bias_{depth}"]
        return x

    for turn, drawn in zip(turns, steps.batches, strict=False):
        batch = drawn if turn < 0 else drawn[steps.plan.environments[drawn] == turn]
        x, y = torch.tensor(steps.plan.examples.inputs.values["features"][batch]), steps.plan.examples.labels[batch]
        h = (x @ encoder["encoder/hidden_0/kernel"] + encoder["encoder/hidden_0/bias"]).relu()
        adams[turn].zero_grad()
        functional.cross_entropy(sum(play(own, h) for own in players) / 2, torch.tensor(y).long()).backward()
        adams[turn].step()
    steps.assert_equal(encoder | {path: torch.stack([own[path] for own in players]) for path in heads})


def test_infobert_s_objective(tmp_path):
    tiny = helpers.needed_tiny_models()
    folder = tiny.save("bert", "classification", tmp_path / "model")
    changes = {"data.train": helpers.saved(helpers.reviews(), tmp_path / "rows.csv"), "model.name": folder}
    changes |= {"method": "infobert", "infobert.alpha": 0.7, "infobert.beta": 0.2, "optimizer.name": "sgd", "steps": 1}
    changes["model.dtype"] = "float32"  # a CPU that has bfloat16 would use it
    steps, network = Steps(changes), tiny.AUTO["classification"].from_pretrained(folder)
    w, risks, tokens, anchors, drawn = steps.weights, [], [], [], []
    for slot, example in enumerate(steps.batches[0]):
        words = network.bert.embeddings.word_embeddings(
            torch.tensor(steps.plan.examples.inputs.sequence(example))[None]
        )
        out = network.bert(inputs_embeds=words, output_hidden_states=True)
        t, z, label = (
            out.hidden_states[0][0],
            out.pooler_output[0],
            torch.tensor(steps.plan.examples.labels[example]).long(),
        )
        risks.append(functional.cross_entropy(network.classifier(z), label))
        ranked = torch.autograd.grad(risks[-1], words, retain_graph=True)[0][0].norm(dim=1).argsort()
        own = ranked[math.ceil(len(t) / 2) : math.ceil(9 * len(t) / 10)]
        tokens, anchors = [*tokens, *t], anchors + [(t[i], z) for i in own]
        drawn.append(t[own[rng.fold(0, slot) % len(own)]])

    def critic(t, z):
        hidden = (torch.cat([t, z.expand(len(t), -1)], 1) @ w["0/kernel"] + w["0/bias"]).relu()
        return functional.softplus(hidden @ w["1/kernel"] + w["1/bias"])

    information = sum(critic(t[None], z) - critic(torch.stack(drawn), z).exp().mean().log() for t, z in anchors) / len(
        anchors
    )
    tokens = torch.stack(tokens)
    bottleneck = ((tokens[:, None] - tokens) ** 2).sum(2).mean() / 2
    (torch.stack(risks).mean() + 0.2 * bottleneck - 0.7 * information).backward()
    theirs = {"encoder/words/embedding": network.bert.embeddings.word_embeddings.weight, "0/kernel": w["0/kernel"]}
    theirs["encoder/pooler/bias"] = network.bert.pooler.dense.bias
    steps.assert_equal({path: (x - 0.05 * x.grad) for path, x in theirs.items() if "words" not in path})
    table = theirs["encoder/words/embedding"]
    np.testing.assert_allclose(
        steps.trained["encoder/words/embedding"], (table - 0.05 * table.grad).detach(), atol=2e-5
    )


def test_backdoor_adjustment_is_the_paper_s_logistic_regression(tmp_path):
    """With two logits, a penalty of l on both is one of l / 2 on their difference, which C = 1 / (l n) gives."""
    generator = np.random.default_rng(0)
    z = generator.choice(3, 120, p=[0.5, 0.3, 0.2])
    y = generator.random(120) < np.array([0.15, 0.8, 0.6])[z]
    x = generator.normal(size=(120, 2)) + np.stack([y, z], axis=1)
    file = helpers.saved(pd.DataFrame({"x": x.tolist(), "label": 1 * y, "domain": z}), tmp_path / "rows.jsonl")
    changes = {"data.train": file, "data.validation": file, "data.test": file, "model.standardize_features": False}
    changes |= {"method": "backdoor", "backdoor.scale": 3, "model.layers": 0, "optimizer.l2": 0.02, "batch_size": 120}
    helpers.train(PLAIN | changes | {"steps": 600, "optimizer.schedule": "linear"}, tmp_path / "run")

    def inputs(z):
        return np.column_stack([x, 3 * np.eye(3)[z], np.ones(120)])

    peer = LogisticRegression(C=1 / (0.02 * 120), fit_intercept=False, tol=1e-8).fit(inputs(z), y)
    expected = sum(np.mean(z == value) * peer.predict_proba(inputs(0 * z + value)) for value in range(3))
    ours = [row["confidence"] for row in helpers.lines(tmp_path / "run/predictions/test.jsonl")]
    np.testing.assert_allclose(ours, expected.max(axis=1), atol=1e-3)
    bare = robust_jax.predict(tmp_path / "run", pd.DataFrame({"x": x.tolist()}), changes={"parallel.devices": 1})
    assert bare["prediction"].astype(int).tolist() == expected.argmax(axis=1).tolist()


def test_multiplying_adam_s_moments_is_dividing_the_loss(tmp_path):
    settings = {"vrex.penalty_weight": 50, "vrex.anneal_steps": 2, "vrex.loss_divisor": 50, "optimizer.l2": 0.01}
    steps = Steps(on_features(tmp_path) | settings | {"method": "vrex", "steps": 5, "model.layers": 0})
    w = steps.weights
    adam = torch.optim.Adam(w.values(), 0.05)
    for step, batch in enumerate(steps.batches):
        x, y = torch.tensor(steps.plan.examples.inputs.values["features"][batch]), steps.plan.examples.labels[batch]
        losses = functional.cross_entropy(
            x @ w["head/kernel"] + w["head/bias"], torch.tensor(y).long(), reduction="none"
        )
        risks, weight = (
            torch.stack([losses[steps.plan.environments[batch] == e].mean() for e in (0, 1)]),
            50 if step > 1 else 1,
        )
        adam.zero_grad()
        (
            (risks.mean() + 0.01 * sum((x**2).sum() for x in w.values()) + weight * risks.var(correction=0)) / weight
        ).backward()
        adam.step()
    steps.assert_equal(w)
