"""Uses every Python name of the release 28edd6e, and prints its answers. It writes into the current folder.

`public_program.json` is what it printed under that release.
"""

import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from robust_jax import (
    Algorithm,
    DivergedError,
    Loss,
    Objective,
    Range,
    Start,
    Step,
    UserError,
    audit,
    default_config,
    evaluate,
    load_config,
    predict,
    register_dataset,
    register_method,
    register_model,
    setting,
    sweep,
    train,
)


def reviews(count, seed):
    generator = np.random.default_rng(seed)
    good = generator.random(count) < 0.5
    cues = np.where(good ^ (generator.random(count) < 0.15), "fine", "poor")
    texts = [" ".join([cue, *generator.choice(list("abcdefghij"), generator.integers(2, 7))]) for cue in cues]
    domains = generator.choice(["books", "films", "toys"], count)
    return pd.DataFrame({"text": texts, "label": np.where(good, "good", "bad"), "domain": domains})


class Everything(Algorithm):
    needs = "environments"
    tasks = ("classification",)

    weight: float = setting(0.5, "A weight.", low=0, high=10, search=Range(0.1, 2.0, log=False))
    power: int = setting(2, static=True)
    form: str = setting("soft", choices=("soft", "hard"))
    unused: tuple = setting((), item=int)

    def init(self, start: Start):
        return jnp.zeros(len(start.group_sizes))

    def init_params(self, start: Start):
        assert start.model is not None and start.optimizer is not None
        return {"probe": 0.1 * jax.random.normal(start.key, (start.features, start.classes))}

    def loss(self, params, state, step: Step):
        outputs = step.forward(params)
        risks, present = step.group_means(step.losses(outputs))
        probe = step.mean(((outputs.features @ params["probe"] - outputs.logits) ** self.power).sum(axis=1))
        logs = {
            "columns": step.mean(step.column("group") + 10.0 * step.column("label") + 0.01 * step.column("slot")),
            "gathered": step.gathered(step.losses(outputs))[0],
            "clock": step.number + step.progress,
            "sizes": step.group_sizes @ (state + 1),
        }
        loss = step.risk(params) + self.weight * risks.var(where=present) + 0.1 * probe
        return Objective(loss, logs, state + jax.lax.stop_gradient(risks))


class MaxPool(nn.Module):
    @nn.compact
    def __call__(self, embeddings, mask):
        return nn.Dense(6)(embeddings).max(axis=1, where=mask[..., None], initial=-1e9)


def shop():
    return {"train": reviews(150, 0), "validation": reviews(60, 1), "test": reviews(60, 2)}


def raised(kind, function, *arguments, **named):
    try:
        function(*arguments, **named)
    except kind:
        return True
    return False


def answers():
    register_method("everything", Everything)
    register_model("max_pool", MaxPool)
    register_dataset("shop", shop, "classification", "label*domain")
    small = {"steps": 30, "batch_size": 24, "model.width": 8, "optimizer.learning_rate": 0.02, "parallel.devices": 1}
    rows, new_rows = reviews(200, 3), reviews(40, 4)

    own = default_config({**small, "method": "everything", "model.name": "max_pool", "data.environments": "domain"})
    own.everything.weight = 1.5
    results = train(own, "own", data="shop")
    with open("own/metrics.jsonl") as log:
        last_row = json.loads(log.readlines()[-1])

    config = load_config("custom", {**small, "sweep.methods": "erm,jtt+irm", "sweep.seeds": "0", "sweep.trials": 2})
    config.optimizer.update(weight_decay=0.1, clip_norm=0.5, schedule="cosine", warmup_steps=3)
    summary = sweep(config, "sweep", data=rows, validation=reviews(50, 5), test=new_rows)
    strange = pd.DataFrame({"text": ["x y z"] * 20})
    scores = evaluate("sweep", new_rows, "eval", anomalies=strange, method="erm", changes={"parallel.devices": 1})
    labels = predict("sweep", new_rows, coverage=0.8, validation=rows, method="jtt+irm", changes={})
    careful = predict("own", new_rows, risk=0.5)
    report = audit(rows, "audit", test=new_rows, model="sweep", method="erm", changes={})

    logits, groups = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12) // 8
    losses = {name: Loss(name, [8, 4]) for name in ("erm", "irm", "vrex", "cvar_dro", "spectral_decoupling")}
    losses["group_dro"] = Loss("group_dro", [8, 4], None, step_size=0.5)
    exploding = default_config({**small, "optimizer.name": "sgd", "optimizer.learning_rate": 1e30})
    return {
        "train": {key: value for key, value in results.items() if key != "format"},
        "log": last_row,
        "sweep": summary.fillna(0).to_dict("list"),
        "evaluate": {key: value for key, value in scores["splits"]["test"].items() if key != "anomalies"},
        "predict": [labels.to_dict("list"), careful.to_dict("list")],
        "audit": [[(one["token"], one["effect"]) for one in report["findings"]], report["model"]["reliance"]],
        "Loss": {name: float(f(logits, np.arange(12) % 3, groups, f.init(), 600).loss) for name, f in losses.items()},
        "errors": [
            raised(UserError, default_config, {"stpes": 1}),
            raised(DivergedError, train, exploding, "x", data=rows),
        ],
    }


if __name__ == "__main__":
    print(json.dumps(answers()))
