"""`eval` applies a run's rules as they were fitted, and scores other programs' predictions."""

import helpers
import pandas as pd
import pytest

import robust_jax


@pytest.fixture(autouse=True)
def among_the_inputs(monkeypatch):
    monkeypatch.chdir(helpers.FAULTY)


def group_sizes(scores):
    return {name: group["count"] for name, group in scores["groups"].items()}


def test_bins_belong_to_the_run(tmp_path):
    helpers.train({"data.train": "lengths_train.csv", "data.groups": "length(3)"}, run := tmp_path / "run")
    for place, changes in enumerate([{}, {"data.groups": "length(3)"}]):
        results = robust_jax.evaluate(run, "lengths_test_long.csv", tmp_path / str(place), changes=changes)
        assert group_sizes(results["splits"]["test"]) == {"length 7+": 24}


def test_a_run_s_column_names_give_way_to_the_usual_ones_and_its_training_rows_are_counted(tmp_path):
    names = {"data.columns.text": "remark", "data.columns.label": "verdict"}
    helpers.train({"data.train": "columns_own_names.csv", **names}, tmp_path / "run")
    results = robust_jax.evaluate(tmp_path / "run", "clean.csv", tmp_path / "out")
    assert results["splits"]["test"]["count"] == 120
    trained_on = {
        *helpers.dataset(train="columns_own_names.csv", columns__text="remark", columns__label="verdict").splits[
            "train"
        ]["text"]
    }
    shared = pd.read_csv("clean.csv")["text"].isin(trained_on).sum()
    assert f"{shared} of its 120 rows have an input that the model was trained on." in results["data"]["test"]["notes"]


def test_a_prediction_that_no_row_has_is_wrong_and_counted(tmp_path):
    results = robust_jax.evaluate(None, "gold_two_labels.csv", tmp_path, predictions="predictions_extra_label.csv")
    assert results["splits"]["test"]["accuracy"] == 0.75
    assert results["data"]["test"]["notes"][0].startswith("1 prediction is of a label that no row has")


def test_numbered_predictions_need_names(tmp_path):
    given = {"data": "gold_topics.csv", "workdir": tmp_path, "predictions": "predictions_label_n.csv"}
    with pytest.raises(robust_jax.UserError, match=r"data\.label_names"):
        robust_jax.evaluate(**given)
    assert (
        robust_jax.evaluate(**given, changes={"data.label_names": "buy,return"})["splits"]["test"]["accuracy"] == 0.75
    )


def test_a_model_s_numbered_labels_take_names_as_its_refusal_says(tmp_path):
    rows = helpers.reviews()
    numbered = helpers.saved(rows.replace({"bad": "0", "good": "1"}), tmp_path / "numbered.csv")
    helpers.train({"data.train": numbered}, run := tmp_path / "run")
    with pytest.raises(robust_jax.UserError, match=r"data\.label_names"):
        robust_jax.evaluate(run, rows, tmp_path / "named")
    named = robust_jax.evaluate(run, rows, tmp_path / "named", changes={"data.label_names": "bad,good"})
    assert named["splits"] == robust_jax.evaluate(run, numbered, tmp_path / "plain")["splits"]


def test_notes_call_the_column_of_groups_as_the_file_does(tmp_path):
    keys = {"data.train": helpers.saved(helpers.reviews(), tmp_path / "a.csv")}
    keys["data.test"] = helpers.saved(helpers.reviews(20, 1).drop(columns="domain"), tmp_path / "b.csv")
    helpers.train(keys, run := tmp_path / "run")
    assert "of the groups 'domain'" in " ".join(helpers.record(run / "config.json")["data"]["notes"])
    notes = robust_jax.evaluate(run, keys["data.test"], tmp_path / "out")["data"]["test"]["notes"]
    assert "It lacks a column of the run's groups, 'domain'." in notes
