"""Public data sets against the counts that their sources give."""

import helpers
import pandas as pd
import pytest

from robust_jax.datasets import loading
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import features, layouts
from robust_jax.readers.schema import SCHEMAS


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("snli", {"train": 33_071, "validation": 9842, "test": 9824}),
        ("mnli", {"train": 12_988, "test": 9815, "mismatched": 3912}),
        ("rte", {"train": 2490, "test": 277}),
        ("stsb", {"train": 5749, "validation": 1500, "test": 1379}),
        ("nli_stress:antonym_matched", {"test": 1561}),
        ("nli_stress:quant_hard", {"test": 7596}),
        ("fdu_mtl", {"test": 6400}),
        ("cad", {"train": 1707, "test_id": 488, "test": 488, "pairs": 976}),
        ("cad_nli:both", {"train": 1666 + 6664, "validation": 1000}),
        ("imdb_contrast", {"test": 976}),
        ("squad", {"train": 11_877, "test": 10_570}),
        ("addsent", {"test": 3560}),
        ("squadshifts", {"test": 7938}),
        ("dream", {"train": 6116, "validation": 2040, "test": 2041}),
        ("fever", {"test_id": 6666, "test": 717}),
        ("crossner", {"train": 700, "validation": 2121, "test": 2506}),
        ("wnut17", {"train": 3394, "validation": 1009, "test": 1287}),
        ("uner", {"train": 2001, "test_id": 2077, "test": 1000}),
        ("multi30k", {"train": 29_000, "validation": 1014, "test": 1000}),
        ("ntrex", {"test": 1997}),
        ("hatexplain", {"validation": 1922, "test": 1924}),
        ("hatecheck", {"test": 3728}),
        ("identity_templates", {"test": 76_564}),
        ("fomc", {"train": 1244, "test": 1076}),
        ("huffpost", {"train": 3829, "test": 4474}),
        ("adult", {"train": 32_561, "test": 16_281}),
    ],
)
def test_counts(name, counts, real_data):
    splits = loading.load_given_splits(DataSettings(name, str(real_data))).splits
    assert {split: len(splits[split]) for split in counts} == counts


@pytest.mark.parametrize(
    ("file", "task", "count"),
    [
        ("hotpotqa/hotpot_train_sample.json.gz", "span", 100),
        ("musique/musique_train_sample.json.gz", "span", 100),
        ("wnut17/emerging.test.annotated.gz", "tagging", 1287),
        ("multi30k/test_2017_mscoco.en", "translation", 461),
        ("squad/dev-v2.0.half.json.gz", "span", 6078),
        ("fixtures/allennlp/swag.csv", "choice", 11),
        ("fixtures/glue/MNLI/train.tsv", "classification", 3),
        ("fixtures/glue/MNLI/dev_matched.tsv", "classification", 2),
        ("fixtures/multinli_1.0/multinli_1.0_train.txt", "classification", 4),
        ("fixtures/snli_1.0/snli_1.0_train.txt", "classification", 3),
    ],
)
def test_layouts_need_no_flags(file, task, count, real_data):
    rows = layouts.read_file(real_data / file, DataSettings())
    assert (rows.schema.name, len(rows.table)) == (task, count)


@pytest.mark.parametrize(
    "file", ["fixtures/allennlp/record.json", "fixtures/RACE/train", "mrqa/SQuAD.first40.jsonl.gz"]
)
def test_answers_lie_in_their_options_or_passages(file, real_data):
    table = layouts.read_file(real_data / file, DataSettings()).table
    assert len(table) > 1
    assert all(
        label and label in where
        for label, where in zip(table["label"], table.get("options", table["text_pair"]), strict=True)
    )


def test_hatexplain_s_majority_labels_and_targets(real_data):
    test = loading.load_given_splits(DataSettings("hatexplain:three", str(real_data))).splits["test"]
    assert test["label"].value_counts().to_dict() == {"hatespeech": 594, "offensive": 548, "normal": 782}
    assert (test["label"][test["identities"].str.contains("african")] == "normal").value_counts().tolist() == [294, 21]


def test_colored_mnist_s_colour_agrees_as_in_the_paper(real_data):
    table = pd.concat(helpers.dataset("colored_mnist", dir=str(real_data)).splits.values())
    agrees = ((table["colour"] == "green") == (table["label"] == "0 to 4")).groupby(table["environment"])
    assert agrees.size().to_dict() == {"10%": 10_000, "80%": 25_000, "90%": 25_000}
    assert agrees.mean().tolist() == pytest.approx([0.1, 0.8, 0.9], abs=0.01)
    channels = features.vectors_of(table["pixels"][:200]).reshape(200, 2, -1).any(axis=2)
    assert channels.tolist() == [[colour == "red", colour == "green"] for colour in table["colour"][:200]]


def test_revisions_belong_to_their_originals(real_data):
    pairs = helpers.dataset("cad_nli", dir=str(real_data)).splits["pairs"]
    first = pairs.groupby("pair_id").transform("first")
    assert ((pairs["text"] == first["text"]) | (pairs["text_pair"] == first["text_pair"])).mean() > 0.99
    assert (
        loading.load_rows("addsent", DataSettings(dir=str(real_data)), SCHEMAS["span"])
        .splits["test"]["variant_of"]
        .nunique()
        == 1000
    )


def test_rows_without_a_gold_label_are_counted(tmp_path):
    table = pd.DataFrame({"sentence1": "a", "sentence2": "b", "gold_label": ["entailment", "-", "neutral"]})
    helpers.saved(table, tmp_path / "snli.jsonl")
    rows = layouts.read_file(tmp_path / "snli.jsonl", DataSettings())
    assert len(rows.table) == 2
    assert "Left out 1 rows" in rows.notes[0]


def test_the_wilds_layouts(tmp_path):
    identities = dict.fromkeys(["male", "female", "LGBTQ", "christian", "muslim", "other_religions", "white"], 0.0)
    comments = {"comment_text": list("abcd"), "toxicity": [0.5, 0.49, 1, 0], "split": ["train", "train", "val", "test"]}
    pd.DataFrame({**comments, **identities, "black": [0.5, 0, 0, 1], "male": [1, 0, 0, 0]}).to_csv(
        tmp_path / "all_data_with_identities.csv"
    )
    train = helpers.dataset("civil_comments", dir=str(tmp_path)).splits["train"]
    assert train[["label", "identities"]].to_numpy().tolist() == [["toxic", "male|black"], ["not toxic", ""]]
    reviews = {
        "reviewerID": list("xxyzz"),
        "reviewText": ["NA", "b", "c", "d", "e"],
        "category": "Books",
        "overall": [1.0, 5, 5, 1, 1],
    }
    pd.DataFrame(reviews).to_csv(tmp_path / "reviews.csv", index=False, quoting=2)
    (tmp_path / "splits").mkdir()
    pd.DataFrame({"split": [0.0, 0, 2, 3, -1]}).to_csv(tmp_path / "splits/user.csv", index=False)
    splits = helpers.dataset("amazon", dir=str(tmp_path)).splits
    assert {name: table["text"].tolist() for name, table in splits.items()} == {
        "train": ["NA", "b"],
        "validation": ["c"],
        "test": ["d"],
    }


@pytest.mark.parametrize(
    ("scheme", "test_rows", "group"),
    [
        ("official", ["d"], "x"),
        ("time", ["d"], "2014"),
        ("books_generalization", ["d"], "Books"),
        ("category_subpopulation", ["c"], "Books"),
        ("time_baseline", ["c"], "2014"),
        ("a1cne_baseline", ["c"], "x"),
    ],
)
def test_each_amazon_scheme_has_wilds_s_splits_and_groups(scheme, test_rows, group, tmp_path):
    reviews = {"reviewerID": "x", "reviewText": [*"aabcd"], "category": "Books", "overall": [1, 5, 1, 1, 1]}
    pd.DataFrame({**reviews, "reviewYear": 2014}).to_csv(tmp_path / "reviews.csv", index=False)
    codes = pd.DataFrame({"split": [0, 0, 1, 2, 3 if test_rows == ["d"] else -1]})
    codes.to_csv(tmp_path / f"{scheme.replace('official', 'user')}.csv", index=False)
    dataset = helpers.dataset(f"amazon:{scheme}", dir=str(tmp_path))
    assert dataset.splits["test"][["text", dataset.groups]].to_numpy().tolist() == [[*test_rows, group]]
    assert dataset.in_distribution in dataset.splits


def test_few_shots(tmp_path):
    train = helpers.dataset(train=helpers.task_file("classification", tmp_path), shots=4).splits["train"]
    assert train["label"].value_counts().tolist() == [4, 4]
