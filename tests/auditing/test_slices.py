"""Slices with many errors: found where they are, and not where errors fall at random."""

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import robust_jax
from robust_jax.auditing import slices


def rows(count):
    generator = np.random.default_rng(0)
    texts = [
        " ".join(f"w{word}" for word in generator.integers(40, size=generator.integers(4, 9))) for _ in range(count)
    ]
    columns = {"label": generator.choice(["no", "yes"], count), "site": generator.choice([*"abcd"], count)}
    return pd.DataFrame({"text": [f"{text} n{row}" for row, text in enumerate(texts)], **columns})


def found(table, wrong):
    return slices.find(table, pd.DataFrame({"prediction": "no", "accuracy": ~np.asarray(wrong)}))


def test_planted_slices_are_found_and_measured_on_the_other_half():
    table = rows(2000)
    planted = {
        "the label is yes, and the text has “w7”": (table["label"] == "yes") & table["text"].str.contains("w7 "),
        "the site is c": table["site"] == "c",
    }
    wrong = np.random.default_rng(1).random(2000) < np.select(list(planted.values()), [0.9, 0.35], 0.1)
    results = {one["description"]: one for one in found(table, wrong)}
    assert results.keys() == planted.keys()
    for name, inside in planted.items():
        counts = pd.crosstab(inside[1::2], wrong[1::2]).to_numpy()
        assert (results[name]["rows"], results[name]["accuracy"]) == pytest.approx(
            (counts[1].sum(), counts[1, 0] / counts[1].sum())
        )
        correction = results[name]["p_value"] / scipy.stats.fisher_exact(counts, "greater").pvalue
        assert correction > 0.999 and results[name]["p_value"] < 1e-4


def test_shuffled_errors_seldom_give_a_slice(monkeypatch):
    table, generator = rows(400), np.random.default_rng(0)
    conditions = slices._conditions(table)
    monkeypatch.setattr(slices, "_conditions", lambda _: conditions)
    assert sum(bool(found(table, generator.random(400) < 0.3)) for _ in range(100)) <= 5
    assert found(table, np.zeros(400, bool)) == found(table, np.ones(400, bool)) == []


def test_a_function_s_slices_keep_to_its_budget(tmp_path):
    table, asked = rows(900), []
    truth = dict(zip(table["text"], table["label"], strict=True))

    def model(texts):
        asked.extend(texts)
        return ["no" if "w3 " in text else truth[text] for text in texts]

    path = helpers.saved(table, tmp_path / "rows.csv")
    results = robust_jax.audit(path, tmp_path / "out", model=model, checks=["slices"], budget=700)
    assert len(asked) == results["model"]["sliced_rows"] == 700
    assert [(one["description"], one["accuracy"]) for one in results["slices"]] == [
        ("the label is yes, and the text has “w3”", 0)
    ]
    assert "the text has “w3”" in (tmp_path / "out/report.html").read_text()
