"""Other programs' predictions are scored for every task, however they were saved, and compared in pairs."""

import json
import math
import pathlib

import helpers
import numpy as np
import pandas as pd
import pytest
import sacrebleu
import scipy.stats
import seqeval.metrics
import sklearn.metrics

import robust_jax
from robust_jax import UserError
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation.outside.prediction_files import PredictionFile
from robust_jax.readers.in_memory import as_predictions, as_source

ROWS = helpers.reviews(120)
GUESSES = ROWS["label"].where(ROWS.index % 4 > 0, "good")
RIGHT = (ROWS["label"] == GUESSES).mean()
TABLE = pd.DataFrame({"id": ROWS.index, "prediction": GUESSES})


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def score(file, rows=ROWS, **keys):
    """The headline metric, without a command around it."""
    model = PredictionFile(as_predictions(file), DataSettings(**keys))
    table = model.rows(as_source(rows, "test")).splits["test"]
    model.announce(0)
    return model.metrics[0]({name: cells.to_numpy() for name, cells in model.score(table).predictions.items()})


def written(name, content):
    pathlib.Path(name).write_text(content)
    return name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n".join(GUESSES)),
        ("header.txt", "\r\n".join(["Prediction", *GUESSES.str.upper(), "", ""])),
        ("a.csv", "\n".join(GUESSES)),
        ("any_header.csv", "\n".join(["mine", *GUESSES])),
        ("shuffled.csv", TABLE[::-1].to_csv(index=False, sep=";")),
        ("no_header.tsv", TABLE[::-1].to_csv(index=False, header=False, sep="\t")),
        ("index.csv", TABLE[["prediction"]].to_csv()),
        ("beside_the_labels.csv", ROWS.assign(pred=GUESSES).to_csv(index=False)),
        ("list.json", json.dumps(GUESSES.tolist(), indent=1)),
        ("by_id.json", json.dumps(GUESSES[::-1].to_dict())),
        ("values.jsonl", "\n".join(map(json.dumps, GUESSES))),
        ("pipeline.jsonl", "\n".join(json.dumps({"label": label, "score": 0.9}) for label in GUESSES)),
        ("shares.csv", pd.get_dummies(GUESSES, prefix="probability", dtype=float).join(ROWS).to_csv(index=False)),
    ],
    ids=lambda value: value[:12],
)
def test_labels_however_they_are_saved(name, content):
    assert score(written(name, content)) == RIGHT < 1


def test_an_array_of_probabilities_takes_the_users_names():
    np.save("a.npy", shares := np.where(GUESSES.to_numpy()[:, None] == ["good", "bad"], 0.8, 0.2))
    assert score("a.npy", label_names=("good", "bad")) == score(shares, label_names=("good", "bad")) == RIGHT


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (GUESSES[1:], "119 predictions and no ids.*120 rows"),
        (TABLE[1:], "1 ids are in the data"),
        (TABLE.assign(id=TABLE["id"] // 2), "comes twice"),
        (pd.concat([TABLE, TABLE.head(1).assign(id=999)]), "not in the data, such as '999'"),
        (ROWS, "no column `prediction`"),
        (TABLE.assign(probability_good=0.7, probability_bad=0.7), "line 1: the probabilities.*sum to 1.4"),
        (TABLE.assign(prediction=GUESSES.mask(GUESSES.index == 4, "")), "line 5: it has no prediction"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(given, cause):
    with pytest.raises(UserError, match=cause):
        score(given)


def test_each_task_has_its_own_score():
    rows = helpers.task_rows("regression")
    numbers = rows["score"] + np.sin(rows.index)
    assert score(numbers, rows) == pytest.approx(scipy.stats.pearsonr(numbers, rows["score"])[0])
    rows = helpers.task_rows("span").assign(id=lambda table: "q" + table.index.astype(str))
    answers = {
        name: f"{answer} too" if answer != "a" else "" for name, answer in zip(rows["id"], rows["answer"], strict=True)
    }
    assert score(written("squad.json", json.dumps(answers)), rows) == pytest.approx(
        np.where(rows["answer"] == "a", 1, 2 / 3).mean()
    )
    rows = helpers.task_rows("choice")
    assert (
        score(["A"] * 90, rows)
        == score([0] * 90, rows)
        == score(["fine"] * 90, rows)
        == (rows["label"] == "fine").mean()
    )
    rows = helpers.task_rows("multilabel")
    truth = np.array([[name in json.loads(cell) for name in ("a", "b", "fine")] for cell in rows["label"]], int)
    guesses, names = truth * [1, 0, 1], {"label_names": ("a", "b", "fine")}
    assert score(guesses, rows, **names) == pytest.approx(sklearn.metrics.f1_score(truth, guesses, average="micro"))
    rows = helpers.reversals()
    assert score(written("out.txt", "\n".join(["", *rows["target"][1:]])), rows) == 89 / 90
    each = [[-1.0, -2.0], [-3.0]]
    assert score(each, ROWS.head(2), task="language_modeling") == pytest.approx(math.exp(2))


def test_tags_and_spans_score_as_in_seqeval():
    rows = [{"tokens": ["Ann", "Lee", "left", "Rome"], "tags": ["B-PER", "I-PER", "O", "B-LOC"]}] * 2
    guesses = [["B-PER", "O", "O", "B-LOC"], ["B-PER", "I-PER", "B-ORG", "O"]]
    expected = seqeval.metrics.f1_score([row["tags"] for row in rows], guesses)
    spans = [[[0, 3, "PER"], [13, 17, "LOC"]], [[0, 7, "PER"], [8, 12, "ORG"]]]
    lines = written("a.txt", "\n".join(map(" ".join, guesses)))
    words = written(
        "a.conll", "\n\n".join("\n".join(map(" ".join, zip(rows[0]["tokens"], own, strict=True))) for own in guesses)
    )
    assert [score(given, rows) for given in (guesses, spans, lines, words)] == [pytest.approx(expected)] * 4
    with pytest.raises(UserError, match="line 2: 1 tags for 4 words"):
        score([guesses[0], ["O"]], rows)


def test_chinese_is_scored_as_sacrebleu_scores_it():
    data, file = (helpers.FAULTY / f"chinese_translation{ending}.jsonl" for ending in ("", "_predictions"))
    results = robust_jax.evaluate(None, data, "out", predictions=file, changes={"data.languages": "en,zh"})
    guesses, truths = (
        [row["prediction"] for row in helpers.lines(file)],
        [row["translation"]["zh"] for row in helpers.lines(data)],
    )
    assert results["splits"]["test"]["bleu"] == pytest.approx(
        sacrebleu.BLEU(trg_lang="zh").corpus_score(guesses, [truths]).score
    )
    assert "tok:zh" in results["signatures"]["bleu"]


def with_shares(rows, seed):
    """Probabilities that are right, and far too timid."""
    logits = np.random.default_rng(seed).normal(np.where(rows["label"] == "good", 2, -2), 2)
    good = 1 / (1 + np.exp(-logits / 4))
    return pd.DataFrame({"probability_good": good, "probability_bad": 1 - good})


def test_probabilities_give_calibration_detection_and_abstention():
    other = helpers.reviews(300, 1)
    validation = helpers.saved(with_shares(other, 1).assign(label=other["label"]), pathlib.Path("validation.csv"))
    anomalies = pd.DataFrame({"probability_good": [0.5] * 30, "probability_bad": 0.5})
    given = helpers.saved(with_shares(ROWS, 0), pathlib.Path("test.csv"))
    results = robust_jax.evaluate(None, ROWS, "out", predictions=given, validation=validation, anomalies=anomalies)
    scores = results["splits"]["test"]
    assert results["temperature"] == pytest.approx(0.25, abs=0.06)
    assert scores["auroc"] == 1
    assert scores["scaled_calibration_error"] < scores["calibration_error"] / 2
    row = next(row for row in scores["abstention"] if row["validation_risk"] == 0.05)
    assert row["risk"] < 0.1 < 1 - scores["accuracy"]
    flags = (
        f"--data={helpers.saved(ROWS, pathlib.Path('rows.csv'))}",
        f"--validation={validation}",
        "--risk=0.05",
        "--no_guarantee",
    )
    helpers.cli("predict", f"--predictions={given}", *flags, "--out=out.csv")
    assert 1 - pd.read_csv("out.csv")["abstain"].mean() == pytest.approx(row["coverage"])


def test_systems_are_compared_in_pairs():
    rows = helpers.reviews(400).assign(text=lambda table: table["text"] + table.index.astype(str))
    flipped = rows["label"].map({"good": "bad", "bad": "good"})
    old = rows["label"].where(rows.index % 10 > 2, flipped)
    systems = {"old": old, "<b>new": old.where(rows.index % 20 > 0, rows["label"]), "same": old.copy()}
    flags = [
        f"--predictions={name}={written(f'{place}.txt', chr(10).join(own))}"
        for place, (name, own) in enumerate(systems.items())
    ]
    shown = helpers.cli(
        "eval", f"--data={helpers.saved(rows, pathlib.Path('rows.csv'))}", *flags, "--workdir=out"
    ).stdout
    summary = pd.read_csv("out/summary.csv").query("metric == 'accuracy'").set_index("method")
    assert summary["mean"].tolist() == [0.7, 0.75, 0.7]
    assert summary["verdict"].tolist()[1:] == ["better", "not shown"]
    assert summary.loc["<b>new", "delta_high"] - summary.loc["<b>new", "delta_low"] < 0.07  # unpaired, it is 0.12 wide
    assert "Better than old in test accuracy: <b>new +0.050" in shown
    assert "<b>new" not in pathlib.Path("out/report.html").read_text()
    assert pathlib.Path("out/systems/_b_new/report.html").exists()
