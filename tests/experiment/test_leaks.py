"""No test label steers a prediction, and no score or threshold comes from rows that were fitted on."""

import helpers
import numpy as np
import pandas as pd
import pytest

import robust_jax
from robust_jax.evaluation.model import open_model
from robust_jax.experiment.stage_runner import StageRunner
from robust_jax.methods.shared.algorithm import Algorithm
from robust_jax.methods.shared.criterion import Criterion
from robust_jax.methods.shared.registry import METHODS

ANSWERS = {"classification": "label", "regression": "score", "span": "answer", "choice": "label", "seq2seq": "target"}


def scrambled(kind, rows):
    """With other answers. For spans some have none, and sequences get one far longer than any in training."""
    answers = rows[ANSWERS[kind]].to_numpy()[::-1].copy()
    if kind == "span":
        answers = np.where(np.arange(len(rows)) % 2, rows["context"].str[:4], "")
    answers[0] = "A " * 200 if kind == "seq2seq" else answers[0]
    return rows.assign(**{ANSWERS[kind]: answers})


def files_of_tests(kind, folder):
    rows = helpers.task_rows(kind, 120)[90:]
    return [
        helpers.saved(table, folder / f"{name}.csv") for name, table in {"a": rows, "b": scrambled(kind, rows)}.items()
    ]


@pytest.mark.parametrize("kind", ANSWERS)
def test_predictions_are_the_same_with_other_test_answers_and_with_none(kind, tmp_path):
    changes, tests = helpers.for_method("erm", tmp_path, kind), files_of_tests(kind, tmp_path)
    for name, test in zip("ab", tests, strict=True):
        helpers.train({**changes, "data.test": test, "select": "last"}, tmp_path / name)
    first, second = (pd.DataFrame(helpers.lines(tmp_path / name / "predictions/test.jsonl")) for name in "ab")
    assert not first["target"].equals(second["target"])
    assert first.filter(["prediction", "confidence"]).equals(second.filter(["prediction", "confidence"]))
    bare = pd.read_csv(tests[0]).drop(columns=ANSWERS[kind])
    predicted = robust_jax.predict(tmp_path / "b", bare, changes={"parallel.devices": 1})["prediction"]
    assert predicted.tolist() == pytest.approx(first["prediction"].tolist(), abs=1e-5)
    assert kind != "seq2seq" or "decode.max_length=200" in helpers.record(tmp_path / "b/results.json")["limitations"][0]


def has_stages(method):
    return METHODS[method].helpers or not issubclass(METHODS[method], Algorithm | Criterion)


@pytest.mark.parametrize(
    "method", [method for method in METHODS if has_stages(method) and method not in helpers.TESTED_APART]
)
def test_no_stage_sees_a_test_answer(method, tmp_path):
    """All that training gets from the stages is the same, and so is what a last stage makes of some weights."""
    changes, given = helpers.for_method(method, tmp_path), []
    kind = "seq2seq" if "model.name" in changes else "classification"
    for place, test in enumerate(files_of_tests(kind, tmp_path)):
        experiment = helpers.experiment({**changes, "data.test": test, "steps": 2})
        stages = StageRunner(experiment, tmp_path / f"stages{place}")
        plan = stages.before(experiment.plan())
        arrays = [plan.examples, plan.counts, plan.groups, plan.environments, plan.partners, plan.start]
        if method in ("dfr", "afr", "leace"):
            arrays.append(stages.after(stages.fit(plan, 2), plan))
        given.append(helpers.as_bytes(arrays))
    assert given[0] == given[1]


def test_a_published_reader_refuses_only_if_it_is_told_that_it_may(tmp_path):
    folder = helpers.needed_tiny_models().save("bert", "span", tmp_path / "model")
    answered = helpers.task_rows("span", 30)
    predictions = {}
    for name, rows, may in (("a", answered, False), ("b", scrambled("span", answered), False), ("c", answered, True)):
        model = open_model(folder, {"decode.may_refuse": may, "parallel.devices": 1})
        dataset = model.rows(helpers.saved(rows, tmp_path / f"{name}.csv"))
        assert ("decode.may_refuse" in " ".join(dataset.notes)) == (name == "b")
        reading = model.read(dataset.splits["test"])
        reading.results["logits"][:, :, 0] += 100  # as from a model that has learned to refuse
        predictions[name] = model.task.read(dataset.splits["test"], reading.inputs, reading.results)["prediction"]
    assert predictions["a"].equals(predictions["b"])
    assert (predictions["a"] != "").all()
    assert (predictions["c"] == "").all()


def test_dfr_is_scored_and_calibrated_on_rows_that_its_head_has_not_seen(tmp_path):
    rows = helpers.reviews(400).assign(label=helpers.reviews(400, 1)["label"])  # noise, which a head can only memorise
    changes = {"data.train": helpers.saved(rows, tmp_path / "noise.csv"), "method": "dfr", "dfr.fits": 2}
    results = helpers.train(changes, tmp_path / "run")
    whole = helpers.record(tmp_path / "run/config.json")["data"]["rows"]["validation"]
    assert results["stages"]["dfr"]["validation_rows"] + results["splits"]["validation"]["count"] == whole
    model = open_model(str(tmp_path / "run"), {})
    assert len(model.validation()) == results["splits"]["validation"]["count"] > 5
    unseen = results["splits"]["validation"]["count"] + results["splits"]["test"]["count"]
    assert len(model.validation(changes["data.train"])) == unseen
