"""The product's step against float64 updates recorded from public implementations."""

import pathlib

import jax
import numpy as np
import pytest
import reference_model
import scipy.special

from robust_jax.config.methods import METHODS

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
    algorithm = METHODS[method].part(**{names[key]: value for key, value in settings.items()})
    batches = [reference_model.columns_of(step) for step in file["steps"]]
    updates = reference_model.updates(
        algorithm, file["init_params"], batches, file["optimizer"], rate, sizes, shards, backend
    )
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

    algorithm = METHODS["idgm"].part(weight=0.7, cosine=cosine)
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


def test_cvar_weighs_groups_by_their_share_of_training():
    file = reference_model.load("erm")
    step, start = file["steps"][0], reference_model.arrays(file["init_params"])
    risks = np.array([risk_and_gradient(start, np.array(x), y)[0] for x, y in zip(step["x"], step["y"], strict=True)])
    sizes = np.where(risks == risks.max(), 10, 45).tolist()
    algorithm = METHODS["cvar_dro"].part(alpha=0.5, over="groups")
    ((_, logs),) = reference_model.updates(algorithm, start, [reference_model.columns_of(step)], sizes=sizes)
    assert logs["loss"] == pytest.approx(0.2 * risks.max() + 0.8 * np.median(risks))


def test_the_bias_fades_as_training_goes_on():
    file = reference_model.load("product_of_experts")
    batches = [reference_model.columns_of(step) for step in file["steps"]]
    faded = [{**batch, "bias": batch["bias"] * (1 - 0.6 * step / 3)} for step, batch in enumerate(batches)]
    part = METHODS["product_of_experts"].part
    annealed, by_hand = (
        [logs["loss"] for _, logs in reference_model.updates(criterion, file["init_params"], columns)]
        for criterion, columns in ((part(anneal_to=0.4), batches), (part(), faded))
    )
    assert annealed == pytest.approx(by_hand)


def test_fish_in_random_order_ends_on_different_environments():
    file = reference_model.load("erm")
    batches = [reference_model.columns_of(file["steps"][0])] * 12
    algorithm = METHODS["fish"].part(random_order=True)
    logs = [logs for _, logs in reference_model.updates(algorithm, file["init_params"], batches, learning_rate=0.0)]
    assert len({round(row["last_inner_loss"], 9) for row in logs}) == 3
    assert len({round(row["loss"], 9) for row in logs}) == 1
