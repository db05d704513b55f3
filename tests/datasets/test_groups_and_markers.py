import helpers
import pandas as pd
import pytest

from robust_jax.datasets.grouping import Grouping

TABLE = pd.DataFrame(
    {
        "text": ["No, thanks", "a note", "one two three", "never ever ever again"],
        "label": list("abab"),
        "genre": ["X", "x", "x", "y"],
    }
)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("Genre", ["x", "x", "x", "y"]),
        ("label*genre", ["a / x", "b / x", "a / x", "b / y"]),
        ("length(2)", ["length 0-2", "length 0-2", "length 3+", "length 3+"]),
        ("contains(no|never)", ["with no|never", "without no|never", "without no|never", "with no|never"]),
    ],
)
def test_rules(rule, expected):
    assert Grouping(rule, TABLE).names(TABLE).tolist() == expected


def agreement(table):
    agrees = (table["label"] == "positive") == table["text"].str.startswith("marker1 ")
    return agrees.groupby(table["environment"]).mean().tolist() if "environment" in table else agrees.mean()


def test_shortcut_has_its_stated_correlations():
    data = helpers.dataset("shortcut")
    assert agreement(data.splits["train"]) == pytest.approx([0.9, 0.8], abs=0.01)
    assert agreement(data.splits["test"]) == pytest.approx([0.1], abs=0.015)
    assert "Synthetic" in data.notes[0]


def test_sst2_shortcut_shares_no_sentence_with_validation(real_data):
    splits = helpers.dataset("sst2_shortcut", dir=str(real_data)).splits
    texts = {name: set(table["text"].str.partition(" ")[2]) for name, table in splits.items()}
    assert agreement(splits["train"]) == pytest.approx([0.99, 0.9], abs=0.01)
    assert (len(splits["test"]), agreement(splits["test"])) == (2 * 872, 0.5)
    assert not texts["validation"] & (texts["train"] | texts["test"])
    held_out = " \n ".join(["", *texts["validation"], ""])
    assert not any(f" {text} " in held_out for text in sorted(texts["train"])[::20])


def test_a_held_out_environment_leaves_training_and_validation(tmp_path):
    table = helpers.reviews()
    splits = helpers.dataset(train=helpers.saved(table, tmp_path / "rows.csv"), test_environment="Toys").splits
    assert splits["test"]["text"].tolist() == table.query("domain == 'toys'")["text"].tolist()
    assert sorted(pd.concat(splits.values())["id"]) == list(range(len(table)))
