"""A run that learned nothing says so, and why."""

import helpers
import numpy as np
import pandas as pd
import pytest

import robust_jax
from robust_jax.experiment import training

STEPS = {"model.name": "bag", "steps": 80, "optimizer.learning_rate": 0.005}


def skewed():
    """Nothing tells the labels apart, and nine in ten are `ham`."""
    texts = ["same" + " " * row + " text" for row in range(400)]
    return pd.DataFrame({"text": texts, "label": np.where(np.arange(400) % 10, "ham", "spam")})


@pytest.mark.parametrize(
    ("rows", "changes", "kind", "cause"),
    [
        (helpers.reviews, {"optimizer.learning_rate": 30}, "exploding_loss", "learning_rate=30 is too high"),
        (skewed, {}, "one_class", "class_weights=balanced"),
        (lambda: helpers.reviews(300), {"method": "mmd", "mmd.weight": 1e6}, "one_class|chance", "mmd.weight=1e+06"),
        (
            lambda: helpers.reviews(400).assign(label=helpers.reviews(400, 1)["label"]),
            {},
            "chance",
            "check the columns",
        ),
    ],
)
def test_a_failure_is_flagged_everywhere(rows, changes, kind, cause, tmp_path):
    flags = helpers.flags({**helpers.TINY, **STEPS, **changes})
    shown = helpers.cli(
        "train", f"--data={helpers.saved(rows(), tmp_path / 'a.csv')}", f"--workdir={tmp_path}/run", *flags
    )
    helpers.cli("report", f"--workdir={tmp_path}/run")
    warning = helpers.record(tmp_path / "run/results.json")["warnings"][0]
    assert warning["kind"] in kind.split("|")
    for text in (warning["message"], shown.stdout, (tmp_path / "run/report.html").read_text()):
        assert cause in text


def test_a_shortcut_that_turns_round_in_the_test_rows_is_not_flagged(tmp_path, registries):
    rows = helpers.reviews(200)
    turned = rows.assign(label=rows["label"].map({"good": "bad", "bad": "good"}))
    robust_jax.register_dataset("turned", lambda: {"train": rows, "test": turned})
    results = helpers.train({**STEPS, "data.name": "turned"}, tmp_path / "a")
    assert results["splits"]["test"]["accuracy"] < 0.1
    assert "warnings" not in results


def test_a_run_that_learns_is_not_flagged(tmp_path):
    assert "warnings" not in helpers.train(
        {**STEPS, "data.train": helpers.task_file("classification", tmp_path)}, tmp_path / "a"
    )


@pytest.mark.parametrize(
    ("method", "weights", "spam"),
    [("erm", "balanced", 0.5), ("erm", "SPAM=3", 0.25), ("erm", "", 0.1), ("mixup", "balanced", 0.5)],
)
def test_class_weights_move_the_optimum(method, weights, spam, tmp_path):
    rows = helpers.saved(skewed(), tmp_path / "rows.csv")
    changes = {
        "method": method,
        "class_weights": weights,
        "model.name": "bag",
        "steps": 150,
        "batch_size": 400,
        "optimizer.learning_rate": 0.03,
        "model.dropout": 0,
    }
    helpers.train(changes | dict.fromkeys(("data.train", "data.validation", "data.test"), rows), tmp_path / "run")
    assert robust_jax.load_model(tmp_path / "run").predict_proba(["same"])[0, 1] == pytest.approx(spam, abs=0.01)


@pytest.mark.parametrize(
    ("weights", "message"), [("spma=2", "Did you mean 'spam'"), ("spam=-1", "above 0"), ("2,1", "LABEL=")]
)
def test_mistaken_class_weights(weights, message, tmp_path):
    with pytest.raises(robust_jax.UserError, match=message):
        helpers.train(
            {"class_weights": weights, "data.train": helpers.saved(skewed(), tmp_path / "a.csv")}, tmp_path / "run"
        )


def test_a_vocabulary_of_whole_sentences_is_flagged(tmp_path):
    results = helpers.train({"data.train": str(helpers.FAULTY / "no_spaces_thai.csv"), "model.name": "bag"}, tmp_path)
    assert "100% of the words are unknown" in results["limitations"][0]


def test_a_limitation_reads_as_one_sentence(tmp_path):
    rows = helpers.tagged()
    others = rows[:20].assign(ner_tags=rows["ner_tags"].str.replace("LOC", "ORG"))
    files = {"data.train": rows[20:], "data.test": others}
    made = helpers.experiment({key: helpers.saved(table, tmp_path / f"{key}.csv") for key, table in files.items()})
    assert training._limitations(made.prepared)[0].startswith("In `test`, the model lacks the types ORG")


def test_each_of_a_sweep_s_tables_explains_its_marks(tmp_path):
    changes = {**helpers.TINY, **STEPS, "sweep.seeds": "0", "sweep.selection": "last,validation"}
    rows = helpers.saved(skewed(), tmp_path / "a.csv")
    shown = helpers.cli("sweep", f"--data={rows}", f"--workdir={tmp_path}/sweep", *helpers.flags(changes)).stdout
    assert shown.count("Warning (!) for erm, seed 0") == 2
