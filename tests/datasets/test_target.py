"""Rows from where the model will be used: what is kept of them, and what never is."""

import helpers
import pandas as pd
import pytest

from robust_jax import UserError


def rows(name, count, **columns):
    texts = [f"{name} text {number}." for number in range(count)]
    return pd.DataFrame({"text": texts, "label": ["bad", "good"] * (count // 2), **columns})


@pytest.fixture
def load(tmp_path):
    def loaded(**keys):
        keys = {"train": rows("old", 40), "test": rows("test", 10), **keys}
        saved = {key: helpers.saved(x, tmp_path / f"{key}.csv") for key, x in keys.items() if hasattr(x, "columns")}
        return helpers.dataset(**keys | saved)

    return loaded


def test_only_the_inputs_are_kept_and_no_copy_of_a_test_text(load):
    new = rows("new", 20, note="secret").assign(label="no such label")
    copies = pd.DataFrame({"text": ["test text 0.", "TEST text 1 ."]})
    dataset = load(unlabelled=pd.concat([new, copies]))
    assert sorted(dataset.unlabelled["text"]) == sorted(new["text"])
    assert dataset.unlabelled.drop(columns="text").drop_duplicates().to_dict("records") == [{"label": ""}]
    assert "without 2 that are also in another split" in dataset.notes[-1]
    assert len(load(unlabelled=pd.concat([new, copies]), transductive=True).unlabelled) == 22
    assert len(load(unlabelled=new, unlabelled_rows=5).unlabelled) == 5
    assert load(unlabelled=new[1:]).hashes != load(unlabelled=new).hashes


def test_the_test_texts_need_asking_for(load):
    with pytest.raises(UserError, match=r"set data\.transductive=True"):
        load(unlabelled=rows("test", 10))
    assert sorted(load(transductive=True).unlabelled["text"]) == sorted(rows("test", 10)["text"])


def test_a_left_out_domain_gives_its_training_texts_or_else_half_of_its_rows(load):
    train = pd.concat([rows(name, 20, domain=name) for name in ("books", "films", "toys")])
    keys = {"train": train, "unlabelled": "left_out", "test_environment": "toys"}
    with_test = load(**keys, test=rows("test", 10, domain="toys"))
    assert (sorted(with_test.unlabelled["text"]), len(with_test.splits["test"])) == (sorted(train["text"][40:]), 10)
    halved = load(**keys, test="")
    assert len(halved.unlabelled) == len(halved.splits["test"]) == 10
    assert {*halved.unlabelled["text"], *halved.splits["test"]["text"]} == {*train["text"][40:]}
    others = pd.concat([rows("more books", 6, domain="books"), rows("more toys", 4, domain="toys")])
    assert load(**keys | {"unlabelled": others}, test="").unlabelled["text"].str.startswith("more toys").all()
    with pytest.raises(UserError, match="needs a left-out domain"):
        load(unlabelled="left_out")


def test_labelled_rows_end_the_training_rows_as_a_group_of_their_own(load):
    labelled = pd.concat([rows("new", 6).assign(label=["BAD", "Good"] * 3), rows("test", 2)])
    dataset = load(train=rows("old", 40, domain=["books", "films"] * 20), labelled=labelled)
    last = dataset.splits["train"][-dataset.labelled_rows :]
    assert last[["text", "label"]].to_numpy().tolist() == rows("new", 6).to_numpy().tolist()
    assert {*last["group"]} == {"target"}
    assert dataset.splits["train"]["_unit"].is_unique


def test_labelled_rows_without_dates_join_the_latest_period(load):
    train = rows("old", 40, day=["2020-01-05", "2021-03-04"] * 20)
    assert {*load(train=train, time="day", labelled=rows("new", 6)).splits["train"]["date"][-6:]} == {"2021-03-04"}


def test_single_texts_do_not_adapt_a_model_of_pairs(load):
    with pytest.raises(UserError, match="pairs of texts"):
        load(train=rows("old", 40, text_pair="so"), test="", unlabelled=rows("new", 6))
