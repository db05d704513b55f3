"""Every layout of preference data gives the same rows, and a file that lacks something gets a message."""

import helpers
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_files import read, write

from robust_jax import UserError
from robust_jax.datasets import description, loading
from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import dialogues
from robust_jax.readers.preferences import answers_of
from robust_jax.readers.schema import SCHEMAS

pytestmark = pytest.mark.usefixtures("in_a_folder")

ASKED = "Human: Hi\n\nAssistant: Hello\n\nHuman: Name a fruit."
TURNS = [("user", "Hi"), ("assistant", "Hello"), ("user", "Name a fruit.")]
GOOD, BAD = "A pear.", "A potato, I think."


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def messages(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def sides(form):
    return {"chosen": form(GOOD), "rejected": form(BAD)}


def triples(rows):
    assert rows.schema.name == "preference"
    return list(zip(rows.table["text"], *answers_of(rows.table), strict=True))


WHOLE = sides(lambda answer: messages(*TURNS, ("assistant", answer)))
LAYOUTS = {
    "strings": {"prompt": ASKED, **sides(str)},
    "strings with a cue": {"prompt": f"\n\n{ASKED}\n\nAssistant:", **sides(" {}".format)},
    "HH-RLHF": sides(f"\n\n{ASKED}\n\nAssistant: {{}}".format),
    "HH-RLHF from Windows": sides(lambda answer: f"{ASKED}\n\nAssistant: {answer}".replace("\n", "\r\n")),
    "messages": {"prompt": messages(*TURNS), **sides(lambda answer: messages(("assistant", answer)))},
    "messages and strings": {"prompt": messages(*TURNS), **sides(str)},
    "one message": {"conversations": messages(*TURNS), **sides(lambda answer: {"from": "gpt", "value": answer})},
    "whole dialogues": WHOLE,
    "UltraFeedback": {"prompt": "Name a fruit.", **WHOLE, "messages": WHOLE["chosen"], "score_chosen": 2},
    "our export": {"text": ASKED, "options": [BAD, GOOD], "label": GOOD, "longer": "chosen"},
    "a winner": {"question": ASKED, "response_a": BAD, "response_b": GOOD, "winner": "model_b"},
    "a winner's number": {"prompt": ASKED, "response_0": BAD, "response_1": GOOD, "better_response_id": 1},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_row(layout):
    rows = [LAYOUTS[layout]] * 2
    for name, content in (("rows.jsonl", rows), ("rows.csv", pd.DataFrame(rows).to_csv(index=False))):
        assert triples(found := read(name, content)) == [(ASKED, GOOD, BAD)] * 2
        assert found.table["longer"].tolist() == ["rejected"] * 2


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"chosen": "The sky is blue.", "rejected": "The sky is black."}, ("The sky is", "blue.", "black.")),
        ({"chosen": "天是蓝的", "rejected": "天是绿的"}, ("天是", "蓝的", "绿的")),
        ({"system": "Be brief.", "question": "Q?", **sides(str)}, ("System: Be brief.\n\nHuman: Q?", GOOD, BAD)),
        ({"prompt": "", **sides(str)}, ("", GOOD, BAD)),
        ({"instruction": "Add.", "input": "1 2", **sides(str)}, ("Add.\n1 2", GOOD, BAD)),
        (
            sides("Human: Q?\n\nAssistant: {}\n\nHuman: Sure?\n\nAssistant: Yes.".format),
            ("Human: Q?", *sides("{}\n\nHuman: Sure?\n\nAssistant: Yes.".format).values()),
        ),
    ],
)
def test_a_prompt_is_put_together_or_parted_from_its_answers(row, expected):
    assert triples(read("rows.jsonl", [row, LAYOUTS["strings"]][: 1 + ("prompt" in row)]))[0] == expected


def test_rows_that_prefer_nothing_are_counted_and_left_out():
    pairs = [("x", "y", 2), ("x", "x ", 2), ("x", "", 2), ("x", "z", 1), ("x", "w", 1.0)]
    rows = [{"prompt": "Q", "chosen": a, "rejected": b, "chosen_score": s, "rejected_score": 1} for a, b, s in pairs]
    assert triples(found := read("rows.jsonl", rows)) == [("Q", "x", "y")]
    counts = (
        "1 with an empty answer (as on line 3), 1 with identical answers (as on line 2), 2 with a tie (as on line 4)"
    )
    assert found.notes == (f"Left out rows of rows.jsonl: {counts}.",)
    votes = "input,output_1,output_2,label\nQ,x,y,1\nQ,x,y,2\nQ,x,y,0\nQ,x,y,Tie\n"
    assert triples(read("rows.csv", votes, task="preference")) == [("Q", "x", "y"), ("Q", "y", "x")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("prompt,chosen\nQ,x\n", "needs two answers in each row"),
        ("ask,chosen,rejected\nQ,x,y\nR,a b,c d\n", "no prompt column.*data.columns.text"),
        ([{"prompt": "Q", "options": ["x", "y", "z"], "label": "x"}], "line 1: `options` must list two"),
        (
            [{"ask": f"Who is the best, {n}?", "chosen": "I am", "rejected": "I was"} for n in range(9)],
            "no prompt column",
        ),
        ("prompt,chosen,rejected\nQ,x,x\n", "No row .* 1 with identical answers"),
        ("prompt,response_a,response_b\nQ,x,y\n", "does not say whether response_a or response_b wins"),
        ("prompt,response_a,response_b,label\nQ,x,y,a\nQ,x,y,1\n", "line 3: the winner '1' names neither"),
        ("prompt,response_1,response_2,label\nQ,x,y,1\nQ,x,y,0\n", "line 3: the winner '0' names neither"),
        ([{"prompt": "Q", "chosen": ["x", "y"], "rejected": ["z"]}], "lists several answers"),
        ([sides(lambda text: messages(("user", text), ("assistant", "x")))], "line 1: .* a turn of the assistant"),
        ([{"chosen": WHOLE["chosen"], "rejected": "x"}], "line 1: 'x' is no list of messages"),
    ],
)
def test_a_file_that_lacks_something_is_refused(rows, message):
    with pytest.raises(UserError, match=message):
        read("rows.csv" if isinstance(rows, str) else "rows.jsonl", rows, task="preference")


@given(st.lists(st.tuples(st.sampled_from(["user", "assistant"]), st.text("ab :\n").map(str.strip)), max_size=4))
def test_a_written_dialogue_reads_back(later):
    for first in ("user", "assistant", "system"):
        turns = [(first, "Hi"), *later, ("user", "Well?")]
        assert dialogues.turns_in(dialogues.written(turns)) == turns


def test_rows_with_one_prompt_stay_in_one_split():
    prompts = np.random.default_rng(0).integers(40, size=200)
    rows = [{"prompt": f"Q{prompt}", "good": f"a {row}", "bad": f"b {row}"} for row, prompt in enumerate(prompts)]
    splits = helpers.dataset(
        train=str(write("rows.jsonl", rows)), columns__chosen="good", columns__rejected="bad"
    ).splits
    assert sorted(splits) == ["test", "train", "validation"]
    assert sum(table["text"].nunique() for table in splits.values()) == len({*prompts})


@pytest.mark.parametrize(
    ("name", "rows", "longer_wins"),
    [
        ("hh_harmless", 2150, 0.442),
        ("pandalm", 826, 0.648),
        ("llmbar:adversarial", 316, 0.182),
        ("rm_bench:hard", 381, 0.026),
    ],
)
def test_the_catalogue_has_the_published_rows(name, rows, longer_wins, real_data):
    splits = loading.load_given_splits(DataSettings(name, str(real_data))).splits
    table = pd.concat(splits.values())
    chosen, rejected = (np.array([*map(len, side)]) for side in answers_of(table))
    assert (len(table), np.heaviside(chosen - rejected, 0.5).mean()) == (rows, pytest.approx(longer_wins, abs=1e-3))
    assert sum(own["text"].nunique() for own in splits.values()) == table["text"].nunique()


@pytest.mark.parametrize(
    ("row", "labelled", "shown"),
    [
        ({"rejected": "No.", "chosen": "Yes."}, True, "chosen='Yes.', rejected='No.'"),
        ({"chosen": "Yes.", "rejected": "No."}, False, "chosen='Yes.', rejected='No.'"),
        ({"answer_1": "No.", "answer_2": "Yes.", "winner": 2}, True, "chosen='Yes.', rejected='No.'"),
        ({"answer_1": "No.", "answer_2": "Yes."}, False, "answer_1='No.', answer_2='Yes.'"),
        ({"response": "Yes."}, False, "response='Yes.'"),
    ],
)
def test_the_example_shows_each_answer(row, labelled, shown):
    path = write("a.jsonl", [{"prompt": "Well?", **row}])
    dataset = loading.load_rows(str(path), DataSettings(), SCHEMAS["preference"], labelled)
    assert description.lines(dataset, labelled)[-1] == f"  Example: text='Well?', {shown}"
