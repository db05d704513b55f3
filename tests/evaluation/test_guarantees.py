"""Sets and bounds on risk keep their promise, and none is given where it would be void."""

import json
import math
import pathlib

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax import UserError
from robust_jax.evaluation import guarantees


def drawn(count, seed, domain="films", good=0.5, noise=0.0):
    """Each text states the chance that it is good, as the model reads it. Under `noise`, that says nothing."""
    generator = np.random.default_rng(seed)
    is_good = generator.random(count) < good
    chances = scipy.special.expit(generator.normal(np.where(is_good ^ (generator.random(count) < noise), 2, -2), 2))
    words = generator.integers(30, size=(count, 3))
    texts = [f"{p:.6f} " + " ".join(f"{domain}{word}" for word in own) for p, own in zip(chances, words, strict=True)]
    return pd.DataFrame({"text": texts, "label": np.where(is_good, "good", "bad"), "domain": domain})


def model(texts):
    return [{"good": (p := float(text.split()[0])), "bad": 1 - p} for text in texts]


def covered(answers, rows):
    return pd.Series([label in own for own, label in zip(answers["set"], rows["label"], strict=True)])


@given(st.integers(9, 60), st.sampled_from([0.5, 0.8, 0.9]))
def test_leaving_each_row_out_covers_just_as_often_as_is_promised(count, coverage):
    scores = np.random.default_rng(count).random(count + 1)
    hits = sum(
        scores[row] <= guarantees.conformal_threshold(np.delete(scores, row), coverage) for row in range(count + 1)
    )
    assert coverage * (count + 1) - 1e-9 <= hits < coverage * (count + 1) + 1


def test_nonconformity_ranks_as_one_less_the_probability_and_keeps_sure_rows_apart():
    logits = np.random.default_rng(0).normal(size=(50, 4)) * 3
    expected = scipy.special.logit(1 - scipy.special.softmax(logits, axis=1))
    np.testing.assert_allclose(guarantees.nonconformity(logits), expected, atol=1e-6)
    assert guarantees.nonconformity(np.array([[0, 50.0], [0, 60.0]]))[:, 1].tolist() == [-50, -60]


def test_the_risk_is_exceeded_at_most_a_tenth_of_the_time_where_a_plain_threshold_fails_often():
    """A row of confidence c, which is uniform from 0.5 to 1, is right that often. So 0.8 has a risk of 0.1."""
    generator, thresholds = np.random.default_rng(0), []
    for _ in range(300):
        confidence = generator.uniform(0.5, 1, 400)
        thresholds.append(guarantees.risk_threshold(confidence, generator.random(400) < confidence, 0.1))
    assert 0 < np.mean(np.array(thresholds) < 0.8) <= 0.1
    assert np.median(thresholds) < 0.9
    sure = np.linspace(0.6, 1, 22), np.ones(22, bool)
    assert guarantees.rows_for_risk(0.1) == 22
    assert guarantees.risk_threshold(*sure, 0.1) == -math.inf
    assert guarantees.risk_threshold(np.ones(99), np.arange(99) < 80, 0.1) == math.inf  # ties stand or fall together


def test_sets_cover_overall_by_class_and_by_group():
    known, new = (
        pd.concat([drawn(1200, seed, good=0.15), drawn(400, seed + 1, "toys", 0.15, 0.2)], ignore_index=True)
        for seed in (0, 2)
    )
    rates = {}
    for by in ("", "class", "domain"):
        rates[by] = covered(robust_jax.predict(model, new, sets=0.9, sets_by=by, validation=known), new)
    assert rates[""].mean() == pytest.approx(0.9, abs=0.025)
    assert rates[""].groupby(new["domain"]).mean().min() < 0.82
    assert rates["domain"].groupby(new["domain"]).mean().tolist() == pytest.approx([0.9, 0.9], abs=0.04)
    assert rates["class"].groupby(new["label"]).mean().tolist() == pytest.approx([0.9, 0.9], abs=0.05)


@pytest.mark.parametrize("promise", [{"sets": 0.9}, {"risk": 0.1}])
@pytest.mark.parametrize("shift", [{"good": 0.95}, {"domain": "toys", "noise": 0.1}])
def test_under_shift_it_stops_and_both_ways_forward_work(promise, shift):
    known, new = drawn(300, 0), drawn(900, 1, **shift)
    with pytest.raises(UserError, match=r"shifted.*--labelled.*--no_guarantee"):
        robust_jax.predict(model, new, validation=known, **promise)
    assert len(robust_jax.predict(model, new, validation=known, guarantee=False, **promise)) == 900
    answers = robust_jax.predict(model, new, validation=known, labelled=new.head(300), **promise)
    if "sets" in promise:
        assert covered(answers, new).mean() == pytest.approx(0.9, abs=0.04)
    else:
        assert (answers["prediction"] != new["label"])[~answers["abstain"]].sum() <= 0.1 * (~answers["abstain"]).sum()


@pytest.mark.parametrize(
    ("promise", "needed"),
    [
        ({"sets": 0.99}, "99 calibration rows,"),
        ({"risk": 0.01}, "230"),
        ({"sets": 0.96, "sets_by": "class"}, "24.* of '"),
    ],
)
def test_too_few_rows_get_the_number_that_is_needed(promise, needed):
    with pytest.raises(UserError, match=f"at least {needed}"):
        robust_jax.predict(model, drawn(50, 1), validation=pd.concat([drawn(40, 0)] * 9), **promise)


def test_rows_that_chose_the_checkpoint_calibrate_nothing(tmp_path):
    rows = helpers.reviews(300).assign(text=lambda table: table["text"] + " " + table.index.astype(str))
    keys = {"data.train": helpers.saved(rows, tmp_path / "rows.csv"), "select": "validation/accuracy"}
    helpers.train(keys, run := tmp_path / "run")
    flags = f"--model={run}", f"--data={helpers.saved(helpers.reviews(5, 1), tmp_path / 'new.csv')}"
    assert "there are 30." in helpers.cli("predict", *flags, "--sets=0.99", f"--out={tmp_path}/a.csv", status=2).stderr
    helpers.cli("predict", *flags, "--sets=0.9", f"--out={tmp_path}/a.csv")
    assert all({*json.loads(cell)} <= {"good", "bad"} for cell in pd.read_csv(tmp_path / "a.csv")["set"])
    with pytest.raises(UserError, match="trained or chosen on all 27"):
        robust_jax.predict(run, rows, sets=0.9, validation=pathlib.Path(run, "model/validation.parquet"))
