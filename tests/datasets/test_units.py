"""Rows that belong together are never parted, and a left-out row is never trained on."""

import helpers
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax.datasets import units
from robust_jax.shortcuts import linear, views
from robust_jax.tasks import metrics
from robust_jax.tasks.classification import Classification
from robust_jax.tasks.scoring import Scorer

SCHEMA = Classification.schema


def domains(**texts):
    rows = [(f"text {n}", "ab"[n % 2], name) for name, numbers in texts.items() for n in numbers]
    return pd.DataFrame(rows, columns=["text", "label", "domain"])


@given(
    st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from(["", "", "1", "2", "3"])), min_size=1, max_size=12)
)
def test_a_unit_is_the_rows_that_share_a_text_or_a_pair_directly_or_not(rows):
    linked = np.array([[a[0] == b[0] or a[1] == b[1] != "" for b in rows] for a in rows])
    numbers = units.of(pd.DataFrame(rows, columns=["text", "pair_id"]), SCHEMA)
    assert ((numbers[:, None] == numbers) == np.linalg.matrix_power(linked, len(rows))).all()


@pytest.mark.parametrize("source", ["file", "registered"])
def test_a_left_out_row_is_in_no_other_split(source, tmp_path, registries):
    rows = domains(books=range(500), films=range(450), toys=range(600, 700))
    robust_jax.register_dataset("shop", lambda: {"train": rows}, groups="domain")
    keys = {"train": helpers.saved(rows, tmp_path / "rows.csv")} if source == "file" else {"name": "shop"}
    splits = helpers.dataset(**keys, test_environment="films", validation_fraction=0.1).splits
    assert len(splits["test"]) == 450
    assert sorted([*splits["train"]["text"], *splits["validation"]["text"]]) == sorted(
        {*rows["text"]} - {*splits["test"]["text"]}
    )


def test_a_domain_that_holds_all_other_rows_is_not_left_out(tmp_path):
    rows = helpers.saved(domains(books=range(500), films=range(450)), tmp_path / "rows.csv")
    with pytest.raises(robust_jax.UserError, match="450 of the 450 rows of `train` are also in the left-out"):
        helpers.dataset(train=rows, test_environment="books")


def test_validation_rows_of_no_known_domain_choose_nothing(tmp_path):
    rows = helpers.saved(domains(books=range(100), films=range(100, 200), toys=range(200, 300)), tmp_path / "rows.csv")
    unnamed = helpers.saved(domains(books=range(300, 340)).drop(columns="domain"), tmp_path / "other.csv")
    dataset = helpers.dataset(train=rows, validation=unnamed, test_environment="books")
    assert {*dataset.splits["validation"]["domain"]} == {"films", "toys"}
    assert any(note.startswith("The given validation rows name no environment") for note in dataset.notes)


def test_copies_tell_a_bias_model_nothing_where_pair_ids_are_blank():
    labels = np.repeat(np.random.default_rng(0).integers(2, size=300), 6)
    table = pd.DataFrame({"text": [f"word{row // 6}" for row in range(1800)], "pair_id": ""})
    predicted = linear.out_of_fold(views.features("text", table), labels, linear.folds_of(table, SCHEMA))
    assert (predicted.argmax(axis=1) == labels).mean() < 0.6


def test_near_copies_do_not_narrow_an_interval():
    right = np.random.default_rng(0).random(100) < 0.7
    table = pd.DataFrame({"text": map(str, range(2000)), "pair_id": np.repeat(np.arange(100), 20), "label": "a"})
    predictions = pd.DataFrame({"prediction": np.where(right, "a", "b").repeat(20), "target": "a"})
    scorer = Scorer(Classification.metrics, units.added_to(table, SCHEMA), {})
    scores = scorer.scores(predictions.assign(accuracy=right.repeat(20)))
    assert scores["bootstrap"]["standard_error"] == pytest.approx(right.std() / 10, rel=0.1)
    draws = metrics.draw_units(table["pair_id"].to_numpy(), right.repeat(20) * 1, np.random.default_rng(0))
    assert (np.concatenate(list(draws))[:, 1] / 2000).std() == pytest.approx(right.std() / 10, rel=0.1)


def test_a_shared_model_and_exported_rows_hold_no_more_than_they_need(tmp_path):
    rows = helpers.saved(helpers.reviews().assign(email="someone@example.com"), tmp_path / "rows.csv")
    helpers.train({"data.train": rows}, tmp_path / "run")
    for name in ("train", "validation"):
        assert {*pd.read_parquet(tmp_path / f"run/model/{name}.parquet")} == {"text", "label", "group"}
    helpers.cli("data", "export", rows, f"--out={tmp_path}/out")
    assert units.COLUMN not in helpers.lines(tmp_path / "out/train.jsonl")[0]
