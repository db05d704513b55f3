"""Learning from failure, with two models that disagree, against finite differences of the paper's losses."""

import helpers
import jax
import numpy as np
import pandas as pd
import reference_model
import scipy.special

from robust_jax.methods.lff import Lff

FILE = reference_model.load("erm")
COLUMNS = reference_model.columns_of(FILE["steps"][0])


def logits_of(weights):
    return np.tanh(COLUMNS["x"] @ weights["W1"] + weights["b1"]) @ weights["W2"] + weights["b2"]


def losses(weights):
    logits = logits_of(weights)
    return -scipy.special.log_softmax(logits, axis=1)[range(len(logits)), COLUMNS["label"]]


def descended(weights, loss):
    moved = {name: value.copy() for name, value in weights.items()}
    for name, value in weights.items():
        for index in np.ndindex(value.shape):
            nudge = np.zeros_like(value)
            nudge[index] = 1e-6
            moved[name][index] -= (
                loss({**weights, name: value + nudge}) - loss({**weights, name: value - nudge})
            ) / 2e-6
    return moved


def test_the_main_model_attends_to_what_the_biased_one_fails_at():
    main = reference_model.arrays(FILE["init_params"])
    biased = {name: 3 * value[::-1] for name, value in main.items()}
    difficulty = losses(biased) / (losses(biased) + losses(main))
    assert difficulty.min() < 0.3 and difficulty.max() > 0.7
    expected = {
        "model": descended(main, lambda weights: (difficulty * losses(weights)).mean()),
        # Generalised cross-entropy is (1 - p^q) / q. The authors' code has q times its gradient.
        "biased": descended(biased, lambda weights: (1 - np.exp(-losses(weights)) ** 0.6).mean()),
    }
    with jax.enable_x64():
        ((train_state, _),) = reference_model.updates(
            Lff(q=0.6, easy_ratio=0), main, [COLUMNS], learning_rate=1.0, extra={"biased": biased}
        )
    jax.tree.map(lambda ours, wanted: np.testing.assert_allclose(ours, wanted, atol=1e-7), train_state.params, expected)


def test_easy_examples_keep_a_share_of_the_weight_and_the_biased_model_has_its_own_rate():
    main = reference_model.arrays(FILE["init_params"])
    biased = {name: 3 * value[::-1] for name, value in main.items()}
    difficulty, right = (
        losses(biased) / (losses(biased) + losses(main)),
        logits_of(biased).argmax(1) == COLUMNS["label"],
    )
    floor = 0.3 * difficulty[~right].sum() / right.sum()
    assert difficulty[right].min() < floor < 1
    difficulty[right] = np.maximum(difficulty[right], floor)
    expected = {
        "model": descended(main, lambda weights: (difficulty * losses(weights)).mean()),
        "biased": descended(biased, lambda weights: 4 * (1 - np.exp(-losses(weights)) ** 0.7).mean()),
    }
    with jax.enable_x64():
        ((train_state, _),) = reference_model.updates(
            Lff(easy_ratio=0.3, biased_rate=4), main, [COLUMNS], learning_rate=1.0, extra={"biased": biased}
        )
    jax.tree.map(lambda ours, wanted: np.testing.assert_allclose(ours, wanted, atol=1e-7), train_state.params, expected)


def test_it_does_not_learn_the_inverse_of_noisy_labels(tmp_path):
    """The table is large enough for lazy Adam to narrow it, which the second model would not survive."""
    generator = np.random.default_rng(0)
    meaning = generator.integers(2, size=4000)
    texts = [f"{('poor', 'fine')[one]} n{row}" for row, one in enumerate(meaning)]
    rows = pd.DataFrame({"text": texts, "label": meaning ^ (generator.random(4000) < 0.15)})
    changes = {"data.train": helpers.saved(rows, tmp_path / "rows.csv"), "method": "lff", "steps": 150}
    changes |= {"optimizer.name": "lazy_adamw", "optimizer.learning_rate": 0.02, "model.dropout": 0}
    assert helpers.train(changes, tmp_path / "run")["splits"]["test"]["accuracy"] > 0.8
