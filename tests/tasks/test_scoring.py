import json

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from robust_jax.datasets.grouping import Grouping
from robust_jax.datasets.settings import DataSettings
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.readers import layouts
from robust_jax.reports import splits
from robust_jax.tasks import metrics, scoring
from robust_jax.tasks.registry import fit_task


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
    return scoring.Scorer([metrics.ACCURACY], pd.DataFrame(columns, range(len(right))), {}).scores(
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
    table = pd.DataFrame({"reviewer": reviewers.astype("str")})
    summary = scoring.Scorer([metrics.ACCURACY], table, {"group": Grouping("reviewer", table)}).summary(right)
    assert summary["percentile_10_accuracy"] == pytest.approx(0.1)


@pytest.mark.parametrize(("right", "rows"), [(20, 20), (0, 5), (9, 10), (700, 1000)])
@pytest.mark.parametrize("copies", [1, 7])
def test_the_interval_of_a_share_is_wilson_s_however_often_rows_are_copied(right, rows, copies):
    scores = scored((np.arange(rows) < right).repeat(copies), _unit=np.arange(rows).repeat(copies))
    expected = scipy.stats.binomtest(right, rows).proportion_ci(method="wilson")
    assert scores["bootstrap"]["interval"] == pytest.approx(expected)


def test_macro_f1_and_each_group_have_intervals_that_are_printed():
    table = pd.DataFrame({"domain": ["a"] * 10 + ["b"] * 30})
    rows = pd.DataFrame({"prediction": [*"xyxy" * 10], "target": [*"xxxy" * 8, *"x" * 8]})
    rows["accuracy"], both = rows["prediction"] == rows["target"], [metrics.ACCURACY, metrics.MACRO_F1]
    scores = scoring.Scorer(both, table, {"group": Grouping("domain", table)}).scores(rows)
    low, high = scores["bootstrap"]["intervals"]["macro_f1"]
    assert low < scores["macro_f1"] < high
    text = splits.as_text(scoring.described(both) | {"splits": {"test": scores}})
    assert f"({low:.3f} to {high:.3f})" in text
    assert "{:.3f} to {:.3f}".format(*scipy.stats.binomtest(7, 10).proportion_ci(method="wilson")) in text
    assert "the accuracy on test is below 0.800" in text


def test_many_units_are_resampled_in_blocks_with_the_same_spread():
    right = np.arange(30_000) < 20_000
    share = metrics.from_sums("share", ("right", "rows"), np.divide)
    scores = share.resampled({"right": right, "rows": np.ones(len(right))}, 500, np.random.default_rng(0))
    assert scores.std() == pytest.approx(scipy.stats.sem(right), rel=0.1)


def test_the_bootstrap_agrees_with_the_normal_interval():
    inside, outside = scored([1] * 1800 + [0] * 200), scored([1] * 500 + [0] * 500)
    assert outside["bootstrap"]["interval"] == pytest.approx([0.5 - 0.031, 0.5 + 0.031], abs=0.004)
    assert scoring.gap(metrics.ACCURACY, "validation", inside, outside)["interval"] == pytest.approx(
        [0.4 - 0.0337, 0.4 + 0.0337], abs=0.003
    )


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_the_worst_group_s_interval_is_that_of_a_clearly_worst_group(higher_is_better):
    table = pd.DataFrame({"domain": ["a"] * 400 + ["b"] * 400})
    good = np.r_[np.arange(400) < 200, np.arange(400) < 390]
    metric = metrics.Metric("score", higher_is_better=higher_is_better)
    scorer = scoring.Scorer([metric], table, {"group": Grouping("domain", table)})
    scores = scorer.scores(pd.DataFrame({"score": good == higher_is_better}))
    assert scores["worst_group_score"] == 0.5
    assert scores["bootstrap"]["worst_group_interval"] == pytest.approx([0.451, 0.549], abs=0.006)


def test_a_metric_that_is_no_mean_is_recomputed_on_resampled_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    metric = metrics.Metric("pearson", lambda rows: metrics.pearson(rows["x"], rows["y"]))
    scores = metric.resampled({"x": x, "y": x + noise}, 1000, np.random.default_rng(1))
    fisher = scipy.stats.pearsonr(x, x + noise).confidence_interval()
    assert np.percentile(scores, [2.5, 97.5]) == pytest.approx(fisher, abs=0.01)


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abc"), st.integers(0, 3)), min_size=1, max_size=30))
def test_macro_f1_is_scikit_learn_s_on_any_sample(rows):
    predicted, true, counts = map(np.array, zip(*rows, ("a", "a", 1), strict=True))
    columns = {"prediction": predicted, "target": true}
    assert metrics.MACRO_F1(columns) == pytest.approx(f1_score(true, predicted, average="macro"))
    expected = f1_score(true.repeat(counts), predicted.repeat(counts), average="macro")
    assert metrics.MACRO_F1.on_samples(columns, np.stack([counts, counts])) == pytest.approx([expected] * 2)


def test_a_weighted_correlation_is_that_of_repeated_rows():
    generator = np.random.default_rng(0)
    (x, y), counts = generator.normal(5, 1, (2, 30)), generator.integers(3, size=(1, 30))
    expected = scipy.stats.pearsonr(x.repeat(counts[0]), y.repeat(counts[0])).statistic
    assert metrics.weighted_pearson({"prediction": x, "target": y}, counts) == pytest.approx([expected])
    expected = scipy.stats.spearmanr(x.round().repeat(counts[0]), y.repeat(counts[0])).statistic
    assert metrics.weighted_spearman({"prediction": x.round(), "target": y}, counts) == pytest.approx([expected])


def test_groups_are_averaged_in_their_training_proportions():
    table, right = pd.DataFrame({"domain": list("aabb")}), pd.DataFrame({"accuracy": [1, 1, 1, 0]})

    def summary(shares):
        return scoring.Scorer([metrics.ACCURACY], table, {"group": Grouping("domain", table)}, shares).summary(right)

    assert summary({"a": 0.9, "b": 0.1})["train_weighted_accuracy"] == pytest.approx(0.95)
    assert "train_weighted_accuracy" not in summary({"a": 0.9, "unseen": 0.1})


def scores_by(rule, dataset):
    test = dataset.splits["test"]
    right = pd.DataFrame({"prediction": test["label"], "target": test["label"], "accuracy": True})
    return scoring.Scorer([metrics.ACCURACY], test, {"group": Grouping(rule, dataset.splits["train"])}).scores(right)


def test_a_column_called_identities_does_not_displace_the_groups():
    scores = scores_by("domain", helpers.dataset(train=str(helpers.FAULTY / "identities_column.csv")))
    assert [*scores["groups"]] == ["forum", "shop"]
    assert "neg / buyer" in scores["breakdowns"]["identities"]


def test_civil_comments_by_any_identity_has_four_groups_and_else_wilds_s():
    dataset = helpers.dataset("civil_comments", dir=str(helpers.FAULTY / "civil_comments"))
    assert len(scores_by("label*identity_any", dataset)["groups"]) == 4
    assert "toxic / white" in scores_by("label*black", dataset)["groups"]


def test_rows_without_a_pair_id_are_no_pair():
    table = pd.DataFrame({"pair_id": ["a", "a", "", ""]})
    rows = pd.DataFrame({"prediction": 0, "target": 0, "accuracy": [True, True, True, False]})
    assert scoring.Scorer([metrics.ACCURACY], table, {}).summary(rows)["consistency"] == 1


@pytest.mark.parametrize(
    ("prediction", "answer", "f1"),
    [("yes no", "yes", 0), ("no", "No Doubt", 0), ("Yes.", "yes", 1), ("b c", "b", 2 / 3)],
)
def test_hotpotqa_gives_no_partial_credit_for_yes_and_no(prediction, answer, f1):
    assert metrics.answer_scores(prediction, [answer], yes_no=True) == (f1 == 1, pytest.approx(f1))


def test_record_is_scored_without_case_punctuation_and_articles():
    options = ["The U.S.", "US", "US Navy"]
    row = {"context": "x", "question": "@placeholder won", "options": json.dumps(options), "answers": '["US"]'}
    table = layouts.interpret(pd.DataFrame([row] * 3), "record", DataSettings()).table
    task = fit_task("choice", table, ModelSettings("bag", dtype="float32"), DecodeSettings())
    rows = task.read(table, task.encode(table), {"logits": np.eye(3)[:, None]})
    summary = scoring.Scorer(task.metrics, table, {}).summary(rows)
    assert summary == pytest.approx({"accuracy": 2 / 3, "exact_match": 2 / 3, "f1": (1 + 1 + 2 / 3) / 3})


def test_a_quick_bootstrap_gives_the_scores_of_the_plain_one(monkeypatch):
    monkeypatch.setattr(metrics, "_COUNTS_AT_ONCE", 200)
    rows = dict(zip(("prediction", "target"), np.random.default_rng(0).choice(list("abc"), (2, 30)), strict=True))
    plain = metrics.Metric("macro_f1", metrics.MACRO_F1.function)
    quick, slow = (one.resampled(rows, 20, np.random.default_rng(1)) for one in (metrics.MACRO_F1, plain))
    assert quick == pytest.approx(slow)


@pytest.mark.parametrize(
    ("prediction", "answer", "exact", "f1"),
    [
        ("北京大学", "北京", False, 2 / 3),
        ("「北京」。", "北京", True, 1),
        ("1995年", "1995 年 3 月", False, 2 / 3),
        ("とうきょう", "きょう", False, 3 / 4),
        ("แมว", "แมวดำ", False, 3 / 4),
    ],
)
def test_answers_without_spaces_are_scored_by_character(prediction, answer, exact, f1):
    assert metrics.answer_scores(prediction, [answer]) == (exact, pytest.approx(f1))


def test_the_gap_stays_beside_the_score_when_only_validation_has_groups():
    table = pd.DataFrame({"domain": ["a"] * 10 + ["b"] * 30})
    rows = pd.DataFrame({"prediction": [*"xyxy" * 10], "target": [*"xxxy" * 10]})
    rows["accuracy"], both = rows["prediction"] == rows["target"], [metrics.ACCURACY, metrics.MACRO_F1]
    inside = scoring.Scorer(both, table, {"group": Grouping("domain", table)}, {"a": 0.5, "b": 0.5}).scores(rows)
    test = scoring.Scorer(both, table, {}).scores(rows)
    test["gap"] = scoring.gap(both[0], "validation", inside, test)
    text = splits.as_text(scoring.described(both) | {"splits": {"test": test, "validation": inside}})
    assert (
        " ".join(text.splitlines()[0].split()) == "split rows accuracy 95% interval gap macro f1 worst group accuracy"
    )
