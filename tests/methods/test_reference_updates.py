"""The product's step against float64 updates recorded from public implementations, by `make_step` where it can."""

import itertools
import pathlib

import jax
import numpy as np
import pytest
import reference_model
import scipy.special

from robust_jax.methods.shared.registry import METHODS

ANNEALED = {"lambda": "penalty_weight", "anneal_iters": "anneal_steps"}
DRO = {"eta": "step_size", "adjustment_C": "adjustment"}
# A file's method, and our names for its settings.
FILES = {
    "erm": ("erm", {}),
    "erm_adam": ("erm", {}),
    "group_dro": ("group_dro", DRO),
    "group_dro_adjusted": ("group_dro", DRO),
    "group_dro_unequal": ("group_dro", DRO),
    "irm": ("irm", ANNEALED),
    "irm_adam": ("irm", ANNEALED),
    "vrex": ("vrex", ANNEALED),
    "vrex_adam": ("vrex", ANNEALED),
    "fish": ("fish", {"meta_lr": "meta_rate"}),
    "fish_adam": ("fish", {"meta_lr": "meta_rate"}),
    "and_mask": ("and_mask", {"tau": "threshold"}),
    "coral": ("coral", {"gamma": "weight"}),
    "mmd": ("mmd", {"gamma": "weight"}),
    "cvar_dro": ("cvar_dro", {"alpha": "alpha"}),
    "dann": ("dann", {"lambda": "weight", "d_steps_per_g_step": "discriminator_steps"}),
    "fishr": ("fishr", {**ANNEALED, "ema": "decay"}),
    "iga": ("iga", {"lambda": "weight"}),
    "spectral_decoupling": ("spectral_decoupling", {"lambda": "weight"}),
    "product_of_experts": ("product_of_experts", {}),
    "learned_mixin_h": ("learned_mixin", {"entropy_weight": "entropy_weight"}),
    "reweight": ("reweight", {}),
    "confidence_regularization": ("confidence_regularization", {}),
}
DOMAINBED_FORMS = {"fish": {"random_order": False, "fresh_optimizer": False}}
OF_LOGITS = {"erm", "group_dro", "irm", "vrex", "fish", "and_mask", "cvar_dro", "iga", "spectral_decoupling"}
LOGS = {"nll": "risk", "gen_loss": "loss", "disc_loss": "discriminator_loss"}


def test_no_file_is_left_out():
    assert {path.stem for path in (pathlib.Path(__file__).parent / "reference").glob("*.json")} == set(FILES)
    assert len(FILES) == 23


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize(("shards", "backend"), [(1, "jit"), (4, "pmap")])
@pytest.mark.parametrize("name", FILES)
def test_updates_match(name, shards, backend):
    file, (method, names) = reference_model.load(name), FILES[name]
    settings = dict(file["hparams"])
    rate, sizes = settings.pop("lr"), settings.pop("train_group_counts", None)
    assert settings.pop("grad_penalty", 0) == 0
    settings = {names[key]: value for key, value in settings.items()} | DOMAINBED_FORMS.get(method, {})
    batches = [reference_model.columns_of(step) for step in file["steps"]]
    run = file["init_params"], batches, file["optimizer"], rate, sizes
    if method in OF_LOGITS and (file["optimizer"] == "sgd" or shards == 1):  # our own Adam is held to them too
        updates = reference_model.own_updates(method, settings, *run, backend)
    else:
        updates = reference_model.updates(METHODS[method](**settings), *run, shards, backend)
    close = {"atol": file["suggested_atol"], "rtol": 0}
    for step, (train_state, logs) in zip(file["steps"], updates, strict=True):
        expected = step["expected"]
        for key, value in expected["params"].items():
            np.testing.assert_allclose(np.ravel(reference_model.weights_of(train_state)[key]), np.ravel(value), **close)
        # DomainBed's V-REx logs only the last environment's risk.
        for key in {"loss", "penalty", "last_inner_loss", *LOGS} & expected.keys() - {"nll" * (method == "vrex")}:
            np.testing.assert_allclose(logs[LOGS.get(key, key)], expected[key], **close)
        if "q" in expected:
            np.testing.assert_allclose(np.exp(train_state.algorithm_state), expected["q"], **close)


def risk_and_gradient(weights, x, y):
    """By hand, in NumPy."""
    hidden = np.tanh(x @ weights["W1"] + weights["b1"])
    log_p = scipy.special.log_softmax(hidden @ weights["W2"] + weights["b2"], axis=1)
    outer = (np.exp(log_p) - np.eye(3)[y]) / len(y)
    inner = outer @ weights["W2"].T * (1 - hidden**2)
    parts = (x.T @ inner, inner.sum(0), hidden.T @ outer, outer.sum(0))
    return -log_p[np.arange(len(y)), y].mean(), np.concatenate([part.ravel() for part in parts])


@pytest.mark.parametrize("cosine", [False, True])
def test_idgm_agrees_with_finite_differences(cosine):
    file = reference_model.load("erm")
    step, start = file["steps"][0], reference_model.arrays(file["init_params"])

    def loss(weights):
        risks, g = zip(
            *(risk_and_gradient(weights, np.array(x), y) for x, y in zip(step["x"], step["y"], strict=True)),
            strict=True,
        )
        g = [one / np.linalg.norm(one) for one in g] if cosine else g
        return np.mean(risks) - 0.7 * np.mean([g[0] @ g[1], g[0] @ g[2], g[1] @ g[2]])

    algorithm = METHODS["idgm"](weight=0.7, cosine=cosine)
    ((train_state, logs),) = reference_model.updates(
        algorithm, start, [reference_model.columns_of(step)], learning_rate=1.0
    )
    assert logs["loss"] == pytest.approx(loss(start), abs=1e-12)
    for name, value in start.items():
        for index in np.ndindex(value.shape):
            nudge = np.zeros_like(value)
            nudge[index] = 1e-6
            gradient = (loss({**start, name: value + nudge}) - loss({**start, name: value - nudge})) / 2e-6
            assert (value - train_state.params["model"][name])[index] == pytest.approx(gradient, abs=1e-8)


def test_idgm_takes_off_at_most_half_of_the_risk():
    file = reference_model.load("erm")
    batch = {
        name: np.concatenate([x[: len(x) // 3]] * 3) for name, x in reference_model.columns_of(file["steps"][0]).items()
    }
    batch["group"] = reference_model.columns_of(file["steps"][0])["group"]  # three copies, whose gradients agree
    ((_, logs),) = reference_model.updates(METHODS["idgm"](weight=1e3), file["init_params"], [batch])
    assert 1e3 * logs["agreement"] > logs["risk"]
    assert logs["loss"] == pytest.approx(logs["risk"] / 2)


def test_cvar_weighs_groups_by_their_share_of_training():
    file = reference_model.load("erm")
    step, start = file["steps"][0], reference_model.arrays(file["init_params"])
    risks = np.array([risk_and_gradient(start, np.array(x), y)[0] for x, y in zip(step["x"], step["y"], strict=True)])
    sizes = np.where(risks == risks.max(), 10, 45).tolist()
    algorithm = METHODS["cvar_dro"](alpha=0.5, over="groups")
    ((_, logs),) = reference_model.updates(algorithm, start, [reference_model.columns_of(step)], sizes=sizes)
    assert logs["loss"] == pytest.approx(0.2 * risks.max() + 0.8 * np.median(risks))


def test_the_bias_fades_as_training_goes_on():
    file = reference_model.load("product_of_experts")
    batches = [reference_model.columns_of(step) for step in file["steps"]]
    faded = [{**batch, "bias": batch["bias"] * (1 - 0.6 * step / 3)} for step, batch in enumerate(batches)]
    part = METHODS["product_of_experts"]
    annealed, by_hand = (
        [logs["loss"] for _, logs in reference_model.updates(criterion, file["init_params"], columns)]
        for criterion, columns in ((part(anneal_to=0.4), batches), (part(), faded))
    )
    assert annealed == pytest.approx(by_hand)


def after_a_new_adam(weights, environments, rate):
    """By hand: Adam from zero moments, for one step on each environment."""
    sizes, mean, square = np.cumsum([value.size for value in weights.values()]), 0, 0
    for count, (x, y) in enumerate(environments, 1):
        gradient = risk_and_gradient(weights, np.array(x), y)[1]
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        moves = np.split(rate * mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-8), sizes)
        weights = {name: w - move.reshape(w.shape) for (name, w), move in zip(weights.items(), moves, strict=False)}
    return weights


def test_fish_starts_a_new_adam_and_draws_an_order_at_each_step():
    file = reference_model.load("erm")
    step, orders = file["steps"][0], []
    weights = {name: np.array(file["init_params"][name]) for name in ("W1", "b1", "W2", "b2")}
    environments, batches = list(zip(step["x"], step["y"], strict=True)), [reference_model.columns_of(step)] * 30
    for train_state, _ in reference_model.updates(METHODS["fish"](), weights, batches, "adam", 0.01):
        reached = {name: train_state.params["model"][name] for name in weights}
        for order in itertools.permutations(range(3)):
            inner = after_a_new_adam(weights, [environments[index] for index in order], 0.01)
            if all(np.allclose(reached[name], (weights[name] + inner[name]) / 2, 0, 1e-7) for name in weights):
                orders.append(order)
        weights = reached
    assert len(orders) == len(batches)
    assert len(set(orders)) == 6
