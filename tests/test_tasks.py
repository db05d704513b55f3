import helpers
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation.given import Accuracy
from robust_jax.evaluation.model import open_model
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.readers import layouts
from robust_jax.tasks import metrics, scoring
from robust_jax.tasks.registry import fit_task
from robust_jax.training.evaluator import SplitScorer


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("classification", "convnet"),
        ("classification", "lstm"),
        ("regression", "bag"),
        ("span", "transformer"),
        ("choice", "transformer"),
        ("seq2seq", "gru"),
    ],
)
def test_each_task_is_learned_and_its_saved_model_predicts_the_same(kind, model, tmp_path):
    table = helpers.task_rows(kind, 400)
    if kind == "regression":
        table["score"] = table["text"].str.contains("fine") + table["text"].str.contains("a") / 2
    if kind == "seq2seq":
        table["target"] = table["source"].str.split().str[0].str.upper()
    if kind == "choice":
        table["text_pair"] = "it is _ today"
    rows = helpers.saved(table, tmp_path / "rows.csv")
    changes = {
        "data.train": rows,
        "model.name": model,
        "model.width": 16,
        "steps": 300,
        "optimizer.learning_rate": 0.01,
    }
    results = robust_jax.train(robust_jax.default_config({**helpers.TINY, **changes}), tmp_path / "run")
    assert results["splits"]["validation"][results["metrics"][0]] > 0.85
    saved = open_model(str(tmp_path / "run"), {"parallel.devices": 4})
    expected = [row["prediction"] for row in helpers.lines(tmp_path / "run/predictions/validation.jsonl")]
    assert saved.read(saved.sample("validation")).predictions["prediction"].tolist() == pytest.approx(
        expected, abs=1e-4
    )


@given(st.integers(1, 80), st.integers(0, 79), st.integers(1, 3), st.integers(12, 40), st.booleans())
def test_perfect_logits_give_the_answer_from_any_window(length, start, size, window, answerable):
    words = [f"w{index}" for index in range(length)]
    answer = " ".join(words[start % length :][:size]) * answerable
    cells = pd.DataFrame({"question": ["which one", "none"], "context": " ".join(words), "answer": [answer, ""]})
    table = layouts.interpret(cells, "rows", DataSettings()).table
    task = fit_task("span", table, ModelSettings(max_length=window), DecodeSettings())
    windows = task.encode(table)
    assert windows.streams["text"].lengths.max() <= window
    assert set(windows.streams["text"].values["ids"]) >= {task.text.tokenizer.token_to_id(word) for word in words}
    logits = 9 * np.eye(window)[windows.columns["label"]]
    logits[:, :, 0] /= 2  # a window without the answer is less sure than the one with it
    assert task.read(table, windows, {"logits": logits})["prediction"].tolist() == [answer, ""]


@pytest.mark.parametrize(
    ("prediction", "answers", "scores"),
    [
        ("The Broncos!", ["Denver Broncos", "broncos"], (1, 1)),
        ("red red fox", ["a red hen"], (0, 0.4)),
        ("", [], (1, 1)),
        ("x", [], (0, 0)),
        ("", ["x"], (0, 0)),
    ],
)
def test_squad_scores(prediction, answers, scores):
    assert metrics.answer_scores(prediction, answers) == pytest.approx(scores)


def test_correlations_with_ties():
    x, y = np.random.default_rng(0).integers(5, size=(2, 40))
    assert metrics.pearson(x, y) == pytest.approx(scipy.stats.pearsonr(x, y).statistic)
    assert metrics.spearman(x, y) == pytest.approx(scipy.stats.spearmanr(x, y).statistic)


def scored(right, **columns):
    return SplitScorer(Accuracy(), pd.DataFrame(columns, range(len(right))), {}).scores(
        pd.DataFrame({"accuracy": right})
    )


def test_benchmarks_own_scores():
    assert scored([1, 1, 1, 0, 0, 0], pair_id=list("aabbcc"))["consistency"] == pytest.approx(1 / 3)
    assert scored([1, 1, 0, 1], variant_of=list("aaab"))["accuracy"] == 0.5
    civil = scored([1, 0, 1], label=["toxic"] * 3, identities=["male|black", "black", ""])
    assert civil["groups"] == {
        "toxic / black": {"count": 2, "accuracy": 0.5},
        "toxic / male": {"count": 1, "accuracy": 1},
    }
    reviewers = pd.Series(np.repeat(np.arange(11), 10))
    right = pd.DataFrame({"accuracy": np.tile(np.arange(10), 11) < reviewers})
    found = scoring.score_split(
        Accuracy(), pd.DataFrame({"reviewer": reviewers}), right, {"group": scoring.members(reviewers)}
    )
    assert found["percentile_10_accuracy"] == pytest.approx(0.1)


def test_the_bootstrap_agrees_with_the_normal_interval():
    inside, outside = scored([1] * 1800 + [0] * 200), scored([1] * 500 + [0] * 500)
    assert outside["bootstrap"]["interval"] == pytest.approx([0.5 - 0.031, 0.5 + 0.031], abs=0.004)
    assert scoring.gap("validation", inside, outside)["interval"] == pytest.approx(
        [0.4 - 0.0337, 0.4 + 0.0337], abs=0.003
    )
