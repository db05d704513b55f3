"""Files that could be read without an error as something that they are not."""

import pathlib

import helpers
import pandas as pd
import pytest
from small_files import cells, read, write

from robust_jax import UserError
from robust_jax.datasets import description, loading
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import labels, layouts
from robust_jax.readers.in_memory import as_source

TABLE = helpers.reviews(40).drop(columns="domain").assign(label=["pos", "neg", "neg", "pos"] * 10)
TEXTS, LABELS = TABLE["text"].tolist(), TABLE["label"].tolist()
CSV = TABLE.to_csv(index=False)
OTHER = TABLE.assign(text=TABLE["text"] + " too")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_labels(*given, key="label"):
    return [{"text": f"text {place}", key: label} for place, label in enumerate(given)]


@pytest.mark.parametrize(
    ("given", "task", "expected"),
    [
        (([1, 0, 1], [0, 0, 0]), "multilabel", ['["0", "2"]', "[]"]),
        (([1.0, 1.0], [0.0, 1.0]), "multilabel", ['["0", "1"]', '["1"]']),
        (([True, False, True], [False] * 3), "multilabel", ['["0", "2"]', "[]"]),
        (("1,0,1", "0,0,0"), "multilabel", ['["0", "2"]', "[]"]),
        (("[1 0 1]", "[0 0 0]"), "multilabel", ['["0", "2"]', "[]"]),
        (([0, 1], [1]), "multilabel", ['["0", "1"]', '["1"]']),  # lists of numbered labels
        (([0, 0, 1], [1, 0, 0]), "classification", ["2", "0"]),
        ((["pos"], ["neg"]), "classification", ["pos", "neg"]),
        (("[POS]", "[NEG]"), "classification", ["[POS]", "[NEG]"]),
        (({"neg": 1.0, "pos": 0.0}, {"neg": False, "pos": True}), "classification", ["neg", "pos"]),
        (("{'a': 1, 'b': 1}", "{'a': 0, 'b': 0}"), "multilabel", ['["a", "b"]', "[]"]),
        (("{'b', 'a'}", "{'b'}"), "multilabel", ['["a", "b"]', '["b"]']),
    ],
)
def test_a_structure_gives_the_labels_that_it_marks(given, task, expected):
    assert cells(read("a.jsonl", with_labels(*given)), "label") == (task, [[label] for label in expected])


def test_the_places_of_a_vector_take_the_users_names():
    rows = read("a.jsonl", with_labels([1, 0, 1], [0, 1, 0]), label_names=("x", "y", "z"))
    assert rows.table["label"].tolist() == ['["x", "z"]', '["y"]']


@pytest.mark.parametrize(
    "given",
    [
        ([0.2, 0.8], [0.9, 0.1]),
        ({"neg": 0.3, "pos": 0.7}, {"neg": 1, "pos": 0}),
        (["pos", "pos", "neg"], ["neg"]),
        ({"name": "pos"}, {"name": "neg"}),
        ([{"name": "pos"}], [{"name": "neg"}]),
        ([1, 0, 1], [1, 0]),
    ],
)
def test_probabilities_votes_and_other_structures_are_refused(given):
    with pytest.raises(UserError, match="line 1: the label"):
        read("a.jsonl", with_labels(*given))


@pytest.mark.parametrize("key", ["labels", "topics"])
def test_a_row_without_its_list_is_named(key):
    with pytest.raises(UserError, match="line 3: no labels"):
        read("a.jsonl", [*with_labels(["a", "b"], ["b"], key=key), {"text": "x"}])


def test_a_stored_model_s_classes_may_be_structures_or_numbers():
    table = pd.DataFrame({"label": ["pos", "neg"]})
    objects = ['{"neg": 0.0, "pos": 1.0}', '{"neg": 1.0, "pos": 0.0}']
    assert labels.match_labels(table, objects, "")["label"].tolist() == objects
    assert labels.match_labels(table, ["0", "1"], "", ("pos", "neg"))["label"].tolist() == ["0", "1"]
    stars = pd.DataFrame({"label": ["1", "2"]})
    assert labels.match_labels(stars, ["1", "2", "3"], "", ("1", "2", "3"))["label"].tolist() == ["1", "2"]


def test_class_names_come_from_hugging_face_s_metadata():
    datasets = helpers.needed("datasets")
    named = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["pos", "neg"]))
    numbers = [int(label == "neg") for label in LABELS]
    datasets.Dataset.from_dict({"text": TEXTS, "label": numbers}, named).to_parquet("train.parquet")
    write("test.jsonl", OTHER.assign(label=numbers))
    dataset = loading.load_given_splits(DataSettings(train="train.parquet", test="test.jsonl"))
    assert [table["label"].tolist() for table in dataset.splits.values()] == [LABELS, LABELS]
    tags = datasets.Sequence(datasets.ClassLabel(names=["O", "B-X", "I-X"]))
    rows = datasets.Dataset.from_dict({"tokens": [["a", "b", "c"]], "tags": [[1, 2, 0]]}).cast_column("tags", tags)
    rows.to_parquet("tags.parquet")
    for path in ("tags.parquet", as_source(rows, "train")):
        assert layouts.read_file(pathlib.Path(path), DataSettings()).table["label"].tolist() == ["B-X I-X O"]


NUMBERED = TABLE.assign(label=(TABLE["label"] == "pos").astype(int))
SCORES = TABLE.rename(columns={"label": "score"}).assign(score=[place / 8 for place in range(40)])
CHOICES = pd.DataFrame({"question": TEXTS, "options": [["x", "y"]] * 40, "label": NUMBERED["label"]})
TAGS = pd.DataFrame({"tokens": [["a", str(place)] for place in range(40)], "tags": [["B-X", "O"]] * 40})
PAIRS = TABLE.set_axis(["source", "target"], axis=1)


@pytest.mark.parametrize(
    ("train", "hidden"),
    [
        *((NUMBERED, placeholder) for placeholder in (-1, "", None, "?", "no column")),
        *((table, -1) for table in (TABLE, SCORES, CHOICES)),
        (CHOICES, ""),
        (TAGS, [-1, -1]),
        (TAGS, ["_", "_"]),
        (PAIRS, ""),
    ],
)
@pytest.mark.parametrize("keys", [{"train": "d"}, {"train": "d/train.jsonl", "test": "d/test.jsonl"}])
def test_hidden_test_labels_are_never_scored(train, hidden, keys):
    answer = train.columns[-1]
    write("d/train.jsonl", train)
    write(
        "d/test.jsonl", train.drop(columns=answer) if hidden == "no column" else train.assign(**{answer: [hidden] * 40})
    )
    dataset = helpers.dataset(**keys)
    assert (sorted(dataset.splits), dataset.reported) == (["test_id", "train", "validation"], "test_id")
    assert len(dataset.unlabelled_tests["test"]) == 40


def test_a_test_whose_labels_may_have_another_name_is_refused():
    write("test.jsonl", OTHER.rename(columns={"label": "gold"}))
    with pytest.raises(UserError, match="no label column"):
        helpers.dataset(train=str(write("train.jsonl", TABLE)), test="test.jsonl")


@pytest.mark.parametrize(("train", "only"), [(NUMBERED, 0), (SCORES, 0), (CHOICES, 0), (TAGS, ["O", "O"])])
def test_one_answer_in_all_of_a_test_is_refused_and_its_advice_works(train, only):
    write("train.jsonl", train)
    write("other.jsonl", train.assign(**{train.columns[-1]: [only] * 40}))
    with pytest.raises(UserError, match=r"placeholder.*data\.tests"):
        helpers.dataset(train="train.jsonl", test="other.jsonl")
    assert "other" in helpers.dataset(train="train.jsonl", tests=("other.jsonl",)).splits


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (OTHER.assign(text=LABELS, label=[f"text {place}" for place in range(40)]), "do not look like classes"),
        (TABLE.assign(label=[-1, 0, 1, 2] * 10), "-1 may be a class"),
        (TABLE.assign(label=["(stars)", *[1, 2, 3] * 13]), "line 1: the label '.stars.' is unlike"),
        (TABLE.assign(label=["C", "c", "d", "e"] * 10), "'C' and 'c'"),
    ],
)
def test_labels_that_cannot_be_meant_are_refused(table, cause):
    with pytest.raises(UserError, match=cause):
        helpers.dataset(train=str(write("a.jsonl", table)))


def test_merged_labels_and_groups_get_a_note():
    table = TABLE.assign(label=["Pos", "pos", "1.000e+00", "1"] * 10, domain=["US", "us"] * 20)
    notes = " ".join(helpers.dataset(train=str(write("a.jsonl", table))).notes)
    assert "'Pos' and 'pos'" in notes
    assert "'1.000e+00' and '1'" in notes
    assert "'US' and 'us'" in notes


@pytest.mark.parametrize(
    ("table", "ending"),
    [
        (TABLE, "Total,40\n"),
        (TABLE, "Zusammen,40\n"),
        (TABLE, "TOTAL:,\n"),
        (TABLE.assign(source="shop"), "Total,40,all\n"),
        (NUMBERED, f"Sum,{NUMBERED['label'].sum()}\n"),
        (SCORES, ",97.5\n"),
        (SCORES, "Total,97.5\nAverage,2.44\n"),
        (SCORES.reset_index(names="id"), "Total,,97.5\n"),
    ],
)
def test_totals_are_left_out(table, ending):
    clean = read("a.csv", table.to_csv(index=False))
    totalled = read("a.csv", table.to_csv(index=False) + ending)
    assert totalled.table.equals(clean.table)
    assert "line 42" in totalled.notes[0]


def test_doubtful_totals_are_refused_and_rows_that_only_look_so_stay():
    for content in (CSV + "Total,17\n", CSV + "Subtotal,40\n" + CSV + "Total,81\n"):
        with pytest.raises(UserError, match="row of totals"):
            read("a.csv", content)
    assert len(read("a.csv", NUMBERED.to_csv(index=False) + "total,1\n").table) == 41
    assert len(read("a.csv", "text,score\ngood,0.8\nbad,0.1\nfine,0.6\ntotal,0.45\n").table) == 4
    assert len(read("a.csv", NUMBERED.to_csv(index_label="id") + "40,Average,1\n").table) == 41
    numbered = "id,text\n" + "".join(f"{place},good\n" for place in range(20))
    assert len(layouts.read_file(write("a.csv", numbered), DataSettings(), labelled=False).table) == 20


@pytest.mark.parametrize("name", ["devel", "Dev2", "validation_set", "eval", "held-out", "DevSet"])
def test_other_names_of_the_validation_split(name):
    write("d/train.csv", CSV)
    write(f"d/{name}.csv", OTHER.head(7).to_csv(index=False))
    assert len(helpers.dataset(train="d").splits["validation"]) == 7


@pytest.mark.parametrize("names", [("ood",), ("dev", "eval")])
def test_a_file_of_no_clear_split_is_never_trained_on(names):
    for name in ("train", *names):
        write(f"d/{name}.csv", CSV)
    with pytest.raises(UserError, match=rf"{names[-1]}\.csv"):
        helpers.dataset(train="d")


def test_files_about_the_data_are_passed_over_and_a_topic_is_no_split():
    for name, content in (("train.csv", CSV), ("classes.txt", "neg\npos\n"), ("stats.json", '{"rows": 40}')):
        write(f"d/{name}", content)
    dataset = loading.load_given_splits(DataSettings(train="d"))
    assert len(dataset.splits["train"]) == 40
    assert all(name in " ".join(dataset.notes) for name in ("classes.txt", "stats.json"))
    for name in ("development", "health"):
        write(f"topics/{name}.csv", CSV)
    assert list(loading.load_given_splits(DataSettings(train="topics")).splits) == ["train"]


def test_a_column_of_splits_may_have_any_name():
    write("a.jsonl", TABLE.assign(partition=["train"] * 30 + ["eval"] * 4 + ["test"] * 6))
    assert [len(table) for table in helpers.dataset(train="a.jsonl").splits.values()] == [30, 4, 6]


def test_the_description_has_what_was_read():
    table = TABLE.rename(columns={"text": "Review"}).assign(email="a@b.example")
    write("test.jsonl", table.assign(label=-1).head(5))
    dataset = loading.load_given_splits(DataSettings(train=str(write("a.jsonl", table)), test="test.jsonl"))
    assert description.lines(dataset) == [
        "Read a.jsonl for classification.",
        "  Columns: review as text, label. Not used: email.",
        "  Rows: 40 in train, 5 in test (no labels).",
        "  Classes in train: 'neg' 20, 'pos' 20.",
        f"  Example: text={TEXTS[0]!r}, label={LABELS[0]!r}",
    ]
