"""Lines, spans, chats and options, as other programs write them."""

import json

import helpers
import pandas as pd
import pytest
from seqeval.metrics.sequence_labeling import get_entities
from small_files import cells, read, write

from robust_jax import UserError
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import layouts

TABLE = helpers.reviews(40).drop(columns="domain")
TEXTS, CSV = TABLE["text"].tolist(), TABLE.to_csv(index=False)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_lone_carriage_return_ends_a_line_only_where_all_do():
    write("a.de", "eins\nzwei\ndrei\rmal\n")
    assert cells(read("a.en", "one\rtime\ntwo\nthree\n"), "source", "target")[1] == [
        ["one time", "eins"],
        ["two", "zwei"],
        ["three", "drei mal"],
    ]
    assert read("a.tsv", "label\ttext\na\tone\rtime\nb\ttwo\n").table["text"].tolist() == ["one time", "two"]
    assert read("a.csv", CSV.replace("\n", "\r")).table["text"].tolist() == TEXTS


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("__label__0 , a b\n__label__1 c\n", [", a b", "c"]),
        ("__label__0 , a b\n__label__1 , c\n", ["a b", "c"]),
        ("__label__0, a b\n__label__1, c\n", ["a b", "c"]),
        ("a b __label__0\nc __label__1\n", ["a b", "c"]),
        ("0 a, b\n1 c\n" * 2, ["a, b", "c"] * 2),
        ("a, b 0\nc 1\n" * 2, ["a, b", "c"] * 2),
    ],
)
def test_a_label_on_the_line_of_its_text(content, texts):
    assert cells(read("a.txt", content), "text", "label")[1] == [[text, str(i % 2)] for i, text in enumerate(texts)]


def test_a_label_that_cannot_be_told_from_a_word_gets_advice_that_works():
    with pytest.raises(UserError, match="with a tab"):
        read("a.txt", "".join(f"{'ab'[place % 2]} {text}\n" for place, text in enumerate(TEXTS)))


TEXT, ENTITIES = "Ann Lee left New York.", [("PER", 0, 1), ("LOC", 3, 4)]
SPANS = [(0, 7, "PER"), (13, 21, "LOC")]
STUDIO = [{"start": start, "end": end, "text": TEXT[start:end], "labels": [kind]} for start, end, kind in SPANS]
OBJECTS = [{"start": start, "end": end, "label": kind} for start, end, kind in SPANS]


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "label": SPANS},
        {"text": TEXT, "label": str(SPANS)},
        {"text": TEXT, "label": [*SPANS, (0, 3, "NAME")]},
        {"text": TEXT, "label": STUDIO},
        {"text": TEXT, "spans": OBJECTS, "tokens": [{"text": "Ann"}], "answer": "accept"},
        {"text": TEXT, "entities": [{"start_offset": a, "end_offset": b, "label": kind} for a, b, kind in SPANS]},
        {"id": 1, "data": {"text": TEXT}, "annotations": [{"result": [{"value": one} for one in STUDIO]}]},
        [TEXT, {"entities": SPANS}],
        {"text": "Ann Lee left New York .", "labels": ["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O"]},
        {"text": "Ann Lee left New York .", "label": "B-PER I-PER O B-LOC I-LOC O"},
    ],
    ids=lambda record: str(record)[-25:],
)
def test_entities_as_labelling_tools_export_them(record):
    task, rows = cells(read("a.jsonl", [record] * 2), "text", "label")
    assert (task, rows[0][0], get_entities(rows[0][1].split())) == ("tagging", "Ann Lee left New York .", ENTITIES)


def test_spans_do_not_decide_where_words_end_and_must_fit_their_text():
    assert cells(read("a.jsonl", [{"text": "我在北京", "label": [[2, 4, "LOC"]]}]), "text", "label")[1] == [
        ["我 在 北 京", "O O B-LOC I-LOC"]
    ]
    for spans, cause in (([[0, 99, "PER"]], "does not fit"), ([[1, 6, "PER"]], "inside a word")):
        with pytest.raises(UserError, match=cause):
            read("a.jsonl", [{"text": TEXT, "label": spans}] * 3)


def test_only_what_an_annotator_accepted_is_a_label():
    answers = ["accept", "reject", "ignore"]
    one = [{"text": answer, "label": "SPAM", "answer": answer} for answer in answers]
    assert cells(read("a.jsonl", one), "text", "label")[1] == [["accept", "SPAM"], ["reject", "not SPAM"]]
    assert read("a.jsonl", [*one, {**one[0], "label": "HAM"}]).table["label"].tolist() == ["SPAM", "HAM"]
    tasks = [{"data": {"text": x}, "annotations": [{"result": [{"value": {"choices": [x]}}]}]} for x in "ab"]
    rows = read("a.json", json.dumps([*tasks, {"data": {"text": "c"}, "annotations": []}]))
    assert cells(rows, "text", "label") == ("classification", [["a", "a"], ["b", "b"]])


def test_a_blank_token_stays_and_a_stray_tag_is_refused():
    for content in ("a\tO\n \tO\nb\tB-X\n", "a O\n\u3000 O\nb B-X\n", "a O\n  O\nb B-X\n"):
        assert cells(read("a.conll", content), "text", "label")[1] == [["a \u00a0 b", "O O B-X"]]
    with pytest.raises(UserError, match="'LOC' is not O"):
        read("a.conll", "a O\nb B-PER\nc I-PER\nd O\ne LOC\n")
    words = layouts.read_file(write("a.conll", "a\n,\nb\n\nc\n"), DataSettings(task="tagging"), labelled=False)
    assert words.table["text"].tolist() == ["a , b", "c"]


def test_cogs_as_a_spreadsheet_saves_it():
    rows = [
        ("A cat ran .", "cat ( x _ 1 ) AND run . agent ( x _ 2 , x _ 1 )", "in_distribution"),
        ("run", "run ( a )", "primitive"),
    ]
    for line in ("{}\t{}\t{}\n", '"{}"\t"{}"\t"{}"\n', "{2}\t{1}\t{0}\n"):
        for ordered in (rows, rows[::-1]):
            content = "".join(line.format(*row) for row in ordered)
            assert cells(read("a.tsv", content), "source", "target", "case")[1] == [*map(list, ordered)]


def turns(*said, keys=("role", "content")):
    return [dict(zip(keys, turn, strict=True)) for turn in said]


@pytest.mark.parametrize(
    ("record", "source"),
    [
        ({"instruction": "Do.", "input": "this", "output": "done", "text": "Do. this done"}, "Do.\nthis"),
        ({"instruction": "Do.", "input": "", "output": "done"}, "Do."),
        ({"Instruction": "Do.", "context": "this", "response": "done"}, "Do.\nthis"),
        ({"system": "Be brief.", "prompt": "Do.", "completion": "done"}, "Be brief.\nDo."),
        ({"question": "Why?", "answer": "done"}, "Why?"),
        ({"prompt": turns(("user", "Do.")), "completion": turns(("assistant", "done"))}, "Do."),
        ({"messages": turns(("user", "Do."), ("assistant", "done"), ("user", "Thanks"))}, "Do."),
        (
            {
                "conversations": turns(
                    ("human", "a"), ("gpt", "b"), ("human", "c"), ("gpt", "done"), keys=("from", "value")
                )
            },
            "user: a\nassistant: b\nuser: c",
        ),
    ],
)
def test_the_model_sees_all_that_comes_before_the_answer(record, source):
    assert cells(read("a.jsonl", [record]), "source", "target") == ("seq2seq", [[source, "done"]])


def test_a_chat_to_predict_has_the_source_that_it_had_in_training():
    path = write("a.jsonl", [{"messages": turns(("user", "a"), ("assistant", "b"))[:count]} for count in (1, 2)])
    assert layouts.read_file(path, DataSettings(task="seq2seq"), labelled=False).table["source"].tolist() == ["a", "a"]


@pytest.mark.parametrize(
    ("options", "marks"),
    [
        ({"choice1": "x", "choice2": "y"}, (0, 1)),
        ({"choice1": "x", "choice2": "y"}, (1, 2)),
        ({"sol1": "x", "sol2": "y"}, (0, 1)),
        ({"A": "x", "B": "y"}, ("A", "(b)")),
        ({"answerA": "x", "answerB": "y"}, (1, 2)),
        ({"options": ["x", "y"]}, (1, 2)),
        ({"options": {"A": "x", "B": "y"}}, "AB"),
        ({"choices": {"text": ["x", "y"], "label": ["1", "2"]}}, "12"),
        ({"choices": [{"label": "A", "text": "x"}, {"label": "B", "text": "y"}]}, "AB"),
    ],
)
def test_options_and_the_ways_to_mark_one(options, marks):
    rows = read("a.jsonl", [{"question": "Which?", **options, "answer": mark} for mark in marks])
    assert cells(rows, "options", "label") == ("choice", [['["x", "y"]', "x"], ['["x", "y"]', "y"]])


def test_options_are_never_read_without_their_question():
    rows = [{"sentence": text + " _", "option1": "x", "option2": "y", "answer": "1"} for text in TEXTS]
    assert read("a.jsonl", rows).table["text"].iloc[0] == TEXTS[0] + " _"
    with pytest.raises(UserError, match=r"data\.columns\.text=item"):
        read("a.jsonl", pd.DataFrame(rows).rename(columns={"sentence": "item"}))


@pytest.mark.parametrize(
    ("name", "task", "count"),
    [
        *((name, "tagging", 40) for name in ("blank_token.conll", "tag_first.conll", "tags_without_type.conll")),
        *((name, "tagging", 40) for name in ("word_per_row.csv", "character_spans.jsonl")),
        *((name, "classification", 60) for name in ("label_objects.jsonl", "label_then_text.txt", "total_row.csv")),
        *(("multi_hot.jsonl", "multilabel", 60), ("two_choices.jsonl", "choice", 40)),
        *(("instruction.jsonl", "seq2seq", 40), ("messages.jsonl", "seq2seq", 60)),
    ],
)
def test_whole_files_of_each_kind(name, task, count):
    rows = layouts.read_file(helpers.FAULTY / name, DataSettings())
    assert (rows.schema.name, len(rows.table)) == (task, count)
    assert task != "tagging" or len(get_entities([tags.split() for tags in rows.table["label"]])) == 40
