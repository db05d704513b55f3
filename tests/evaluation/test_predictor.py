"""Models that are not our networks go through evaluation, abstention and the audit."""

import dataclasses

import helpers
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import robust_jax
from robust_jax import UserError
from robust_jax.auditing import report
from robust_jax.evaluation import evaluate
from robust_jax.evaluation.opening import Choice
from robust_jax.evaluation.predictor import Predictor, Scores


class WithFeatures(Predictor):
    name = "with features"

    def __init__(self, pipeline):
        self.pipeline, self.labels = pipeline, list(pipeline.classes_)

    def score(self, table):
        scores = Scores.from_probabilities(self.labels, table, self.pipeline.predict_proba(table["text"]))
        return dataclasses.replace(scores, features=self.pipeline[0].transform(table["text"]).toarray())


def rows(seed):
    """The first word gives the label, except in the rows where it is `unsure`."""
    table = helpers.reviews(300, seed)
    return table.assign(text=table["text"].where(table.index % 4 > 0, "unsure " + table["text"].str[5:]))


@pytest.fixture(scope="module")
def pipeline():
    """It is regularised so strongly that it is underconfident."""
    return make_pipeline(CountVectorizer(), LogisticRegression(C=0.03)).fit(rows(0)["text"], rows(0)["label"])


@pytest.fixture
def files(tmp_path):
    tables = {"train": rows(0), "validation": rows(1), "test": rows(2), "odd": pd.DataFrame({"text": ["zzz"] * 30})}
    return {name: helpers.saved(table, tmp_path / f"{name}.csv") for name, table in tables.items()}


def evaluated(model, files, folder, **flags):
    results = robust_jax.evaluate(model, files["test"], folder / "eval", **flags)
    return results, results["splits"]["test"], " ".join(results["data"]["test"]["notes"])


def audited(model, files, folder, **flags):
    request = report.Request(files["train"], files["test"], **flags)
    return report.audit(request, Choice(model), folder / "audit", {})


def test_its_scores_are_its_own_and_are_calibrated(pipeline, files, tmp_path):
    results, scores, _ = evaluated(pipeline, files, tmp_path, validation=files["validation"])
    assert scores["accuracy"] == pipeline.score(rows(2)["text"], rows(2)["label"])
    assert scores["groups"].keys() == {"books", "films", "toys"}
    assert results["temperature"] < 0.5
    assert scores["scaled_calibration_error"] < scores["calibration_error"] / 2
    given = robust_jax.load_model(pipeline).predict_proba(rows(2)["text"])
    np.testing.assert_allclose(given, pipeline.predict_proba(rows(2)["text"]))


def test_it_abstains_where_the_text_says_nothing(pipeline, files):
    answers = robust_jax.predict(pipeline, files["test"], risk=0.01, validation=files["validation"], guarantee=False)
    assert answers["prediction"].tolist() == pipeline.predict(rows(2)["text"]).tolist()
    assert answers["abstain"].tolist() == answers["text"].str.startswith("unsure").tolist()


def test_detectors_follow_its_abilities(pipeline, files, tmp_path):
    _, scores, notes = evaluated(pipeline, files, tmp_path / "plain", anomalies=files["odd"])
    assert scores["detectors"].keys() == {"max_softmax", "entropy"}
    assert scores["auroc"] > 0.7
    assert all(f"`{name}`" in notes for name in ("energy", "mahalanobis", "nearest_neighbours"))
    _, scores, notes = evaluated(WithFeatures(pipeline), files, tmp_path / "features", anomalies=files["odd"])
    assert scores["detectors"]["nearest_neighbours"]["auroc"] == 1
    assert "mahalanobis" not in notes
    with pytest.raises(UserError, match="--dropout_samples needs"):
        request = evaluate.Request([files["test"]], anomalies=files["odd"], dropout_samples=2)
        evaluate.evaluate(request, Choice(pipeline), tmp_path / "dropout", {})


def test_the_audit_measures_its_reliance_and_names_what_it_skips(pipeline, files, tmp_path):
    audit = audited(pipeline, files, tmp_path)
    finding, model = audit["findings"][0], audit["model"]
    assert "model.name" not in finding["command"]
    assert model["right"] == pipeline.score(rows(2)["text"], rows(2)["label"])
    test, label = rows(2), {"fine": "good", "poor": "bad"}[finding["token"]]
    agreeing = test[test["text"].str.startswith(finding["token"]) == (test["label"] == label)]
    assert model["reliance"][0]["right_where_it_agrees"] == pipeline.score(agreeing["text"], agreeing["label"])
    assert next(one for one in model["perturbations"] if one["edit"] == "shuffled words")["changed"] == 0
    assert model["behaviour"]
    assert not model.keys() & {"attributions", "influences", "triggers"}
    assert "skipped `attributions`, `influences`, `triggers`" in audit["notes"][-1]
    page = (tmp_path / "audit/report.html").read_text()
    assert "offers no gradients" in page
    assert "offers no features" in page


def test_labels_alone_are_scored_and_audited_and_the_rest_is_refused(pipeline, files, tmp_path):
    model = pipeline.predict
    _, scores, notes = evaluated(model, files, tmp_path, validation=files["validation"])
    assert scores["accuracy"] == pipeline.score(rows(2)["text"], rows(2)["label"])
    assert "Calibration was skipped" in notes
    with pytest.raises(UserError, match="cannot abstain"):
        robust_jax.predict(model, files["test"], risk=0.1, validation=files["validation"])
    with pytest.raises(UserError, match="probabilities or features"):
        evaluated(model, files, tmp_path / "odd", anomalies=files["odd"])
    (tmp_path / "synonyms.txt").write_text("fine, poor\n")
    (tmp_path / "suite.toml").write_text(
        '[[test]]\nname = "praise"\nkind = "direction"\ntext = "a"\nchanged = {text = "fine a"}\n'
        'label = "good"\nexpect = "up"\n'
    )
    flags = {"synonyms": f"{tmp_path}/synonyms.txt", "suite": f"{tmp_path}/suite.toml"}
    audit = audited(model, files, tmp_path, checks="edits,behaviour,prompt", **flags)
    assert audit["model"]["attack"]["broken"] > 10
    assert "praise" not in [one["name"] for one in audit["model"]["behaviour"]]
    assert all(part in " ".join(audit["notes"]) for part in ("tests of direction", "`prompt`"))


def test_the_audit_tells_a_word_that_the_model_relies_on_from_one_that_it_ignores(tmp_path):
    """Both words go with the label, so accuracy with and against `ignored` may well differ."""
    generator, table = np.random.default_rng(0), rows(0)
    is_good, is_hard = table["label"] == "good", table["text"].str.startswith("unsure")
    table["text"] = table["text"].str.split(n=1).str[1]
    used = np.where(is_good ^ (generator.random(300) < 0.1), "[Used] ", "")
    ignored = np.where(is_good ^ (is_hard & (generator.random(300) < 0.6)), " ignored", "")
    table["text"] = used.astype(object) + table["text"] + ignored.astype(object)
    model = make_pipeline(CountVectorizer(stop_words=["ignored"]), LogisticRegression()).fit(
        table["text"], table["label"]
    )
    audit = robust_jax.audit(table, tmp_path, model=model, checks=["prompt"])
    tested = {one["token"]: own for one, own in zip(audit["findings"], audit["model"]["reliance"], strict=True)}
    assert (tested["used"]["relies"], tested["ignored"]["relies"]) == (True, False)
    assert tested["ignored"]["change"]["size"] == 0
    assert "The model relies on it" in (tmp_path / "report.html").read_text()
