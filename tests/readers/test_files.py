"""Users' files, as they really come."""

import csv
import gzip
import io
import re

import helpers
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_jax import UserError
from robust_jax.core import limits
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import layouts

ROWS = [
    ["NA", "good"],
    ["null", "bad"],
    ["007", "good"],
    ['a "b", c; d', "bad"],
    ["two\nlines", "good"],
    ["é 語", "bad"],
]
TABLE = pd.DataFrame(ROWS, columns=["text", "label"])


def as_csv(rows=ROWS, header=("text", "label"), **dialect):
    stream = io.StringIO()
    csv.writer(stream, **dialect).writerows([header, *rows])
    return stream.getvalue()


def read(path, **keys):
    train = helpers.dataset(train=str(path), test=str(path), validation=str(path), **keys).splits["train"]
    return train[["text", "label"]].to_numpy().tolist()


FORMS = {
    "plain.csv": as_csv(),
    "semicolons.csv": as_csv(delimiter=";"),
    "tabs.tsv": as_csv(delimiter="\t", lineterminator="\n"),
    "marked.CSV": "\ufeff" + as_csv(),
    "titled.csv": "Reviews, 2024\n\n" + as_csv(),
    "gaps.csv": as_csv([[], *ROWS[:2], ["", ""], *ROWS[2:], []]),
    "shouted.csv": as_csv(header=(" TEXT ", "Label")),
    "aliases.csv": as_csv(header=("sentence", "gold_label")),
    "indexed.csv": TABLE.to_csv(),
    "cases.csv": as_csv([[ROWS[0][0], " GOOD"], *ROWS[1:]]),
    "typed.csv": as_csv([[ROWS[0][0], "\uff47ood."], *ROWS[1:]]),
    "array.jsonl": TABLE.to_json(orient="records", indent=1),
    "lines.jsonl": TABLE.to_json(orient="records", lines=True),
    "array.json": TABLE.to_json(orient="records"),
    "columns.parquet": TABLE.to_parquet(),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(name, zipped, tmp_path):
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    path = tmp_path / (name + ".gz" * zipped)
    path.write_bytes(gzip.compress(content) if zipped else content)
    assert read(path) == ROWS


def test_a_workbook(tmp_path):
    TABLE.to_excel(tmp_path / "book.xlsx", startrow=2)
    assert read(tmp_path / "book.xlsx") == ROWS


def test_unbalanced_quotes_in_a_tsv_file_are_text(tmp_path):
    (tmp_path / "glue.tsv").write_text('sentence\tlabel\n"so far\t1\nsaid "no\t0\nend" now\t1\n')
    assert read(tmp_path / "glue.tsv") == [['"so far', "1"], ['said "no', "0"], ['end" now', "1"]]


@given(
    st.lists(st.text('ab ,;"\n\té', min_size=1).map(str.strip).filter(bool), min_size=2, max_size=8),
    st.sampled_from(",;"),
)
def test_whatever_csv_writes_is_read_back(tmp_path_factory, texts, separator):
    rows = [[text, "xy"[index % 2]] for index, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(as_csv(rows, delimiter=separator), newline="")
    assert read(path) == rows


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nx,a\né,b\n".encode("cp1252"), "line 3: not utf-8 text"),
        ("a.csv", b"text,label\nx,a\ny,\nz,b\n", "line 3: no label"),
        ("a.csv", b"text,label\nx,a\ny,z,b\n", "line 3: 3 fields"),
        ("a.csv", b'text,label\nx,a\n"y', "line 3: a quoted field does not end"),
        ("a.csv", b"review,comment,label\nx,y,a\n", "Set data.columns.text"),
        ("a.csv", b"essay,label\nx,a\n", "Its columns are: essay, label"),
        ("a.csv", b"age,hours,income\n30,40,low\n50,45,high\n", "Its columns are: age, hours, income. Set"),
        ("a.csv", b"text,labels\nx,a|b\ny,\nz,b\n", "or none, set data.task=multilabel"),
        ("a.csv", b"text,label\n,a\n,b\n", "every text is empty"),
        ("a.csv", b"text,score\nx,1.5\ny,2\nTotal,7\n", "line 4: this looks like a row of totals"),
        ("a.csv", b"", "is empty"),
        ("a.csv", b"text,label\n", "no rows"),
        ("a.jsonl", b'{"text": "x", "label": "a"}\n{"text": "y', "line 2: not JSON"),
        ("a.jsonl", b"[" * 100_000, "nested too deeply"),
        ("a.csv.gz", gzip.compress(as_csv().encode())[:-12], "cut off"),
        ("a.parquet", TABLE.to_parquet()[:-20], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{re.escape(message)}"):
        read(tmp_path / name)


def test_another_encoding_can_be_named(tmp_path):
    (tmp_path / "wide.csv").write_bytes(as_csv().encode("utf-16"))
    assert read(tmp_path / "wide.csv", encoding="utf-16") == ROWS


def test_a_label_unseen_in_training_is_refused(tmp_path):
    test = helpers.saved(TABLE.assign(label=["good", "meh", *["bad"] * 4]), tmp_path / "test.csv")
    with pytest.raises(UserError, match="line 3: the label 'meh'"):
        helpers.dataset(train=helpers.saved(TABLE, tmp_path / "train.csv"), test=test)


def test_a_file_that_unpacks_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_FILE_BYTES", 2**20)
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"\n" * 2**23))
    with pytest.raises(UserError, match="unpacks to more than"):
        read(tmp_path / "bomb.csv.gz")


def test_an_empty_text_stays_and_is_counted(tmp_path):
    path = helpers.saved(TABLE.assign(text=["", *TABLE["text"][1:]]), tmp_path / "gap.csv")
    assert read(path)[0] == ["", "good"]
    assert "1 rows of gap.csv have an empty text, as on line 2." in helpers.dataset(train=path).notes


def test_options_go_by_their_names_and_a_label_by_any_case(tmp_path):
    (tmp_path / "quiz.csv").write_text("option_b,question,option_a,label\nRome,Where?,Oslo,ROME\n")
    row = layouts.read_file(tmp_path / "quiz.csv", DataSettings()).table.iloc[0]
    assert (row["options"], row["label"]) == ('["Oslo", "Rome"]', "Rome")


def test_one_quoted_column(tmp_path):
    TABLE[["text"]].to_csv(tmp_path / "new.csv", index=False)
    assert layouts.read_file(tmp_path / "new.csv", DataSettings(), labelled=False).table["text"].tolist() == [
        *TABLE["text"]
    ]
