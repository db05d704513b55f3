"""Dates as people type them, the split by time, and scores by period."""

import helpers
import pandas as pd
import pytest

import robust_jax
from robust_jax import UserError
from robust_jax.datasets.grouping import Grouping
from robust_jax.readers import dates


def read(*cells, order="auto"):
    return dates.read(pd.Series(cells, range(2, 2 + len(cells))), lambda line: f"line {line}", order).tolist()


def test_every_spelling_of_a_day_gives_that_day():
    spellings = [
        *("2021-03-04", "2021/3/4", "2021.03.04", "20210304", "2021-03-04T23:59:01.5-08:00", "2021-03-04 00:00:00"),
        *("4 March 2021", "March 4th, 2021", "04-Mar-21", "Thu Mar 04 18:30:00 +0000 2021", "2021年3月4日"),
        *("44259", "44259.75", "1614859200", "1614859200000", " Thu, 4 Mar 2021 6:30 PM "),
    ]
    assert read(*spellings) == ["2021-03-04"] * len(spellings)
    assert read("2021", "2021.0", "2021-03", "March 2021", "03/2021") == ["2021"] * 2 + ["2021-03"] * 3


def test_one_row_settles_the_order_of_all():
    assert read("04/03/2021", "25.3.2021 9:15") == read("3/4/21", "3/25/21") == ["2021-03-04", "2021-03-25"]
    assert read("04/03/21", "25/03/21") == ["2021-03-04", "2021-03-25"]
    assert read("04/03/2021", order="dmy") == read("21-03-04", order="ymd") == ["2021-03-04"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["3/3/2021", "4/3/2021"], "line 3: '4/3/2021' could be 4 March 2021 or 3 April 2021. Set data.date_order"),
        (["21-03-04", "21-03-25"], "line 2: .* could be 21 March 2004 or 4 March 2021"),
        (["25/3/2021", "1/1/2021", "3/25/2021"], "line 4: '3/25/2021' has its day and month in another order"),
        *(([*["2021", "2020"], cell], "line 4: .* is not a date") for cell in ("", "soon", "4 March", "7", "202103")),
        *((["1/1/2021", cell], "line 3: .* is not a date") for cell in ("31/02/2021", "2021-02-30", "2021-13-01")),
    ],
)
def test_a_doubtful_date_is_refused_with_its_line(cells, message):
    with pytest.raises(UserError, match=message):
        read(*cells)


@pytest.fixture
def dated(tmp_path):
    """Ten rows for each month of 2020."""
    rows = helpers.reviews(120)[["text", "label"]]
    rows = rows.assign(text=rows["text"] + [f" n{row}" for row in rows.index])
    return helpers.saved(
        rows.assign(Posted=[f"{20 + row % 9}/{1 + row // 10}/2020" for row in rows.index]), tmp_path / "a.csv"
    )


@pytest.mark.parametrize("last", ["2020-09", "30 Sep 2020", "28/09/2020"])
def test_later_rows_are_the_test_and_nothing_else(last, dated):
    dataset = helpers.dataset(train=dated, time="Posted", test_after=last)
    splits = dataset.splits
    assert sorted(splits["test"]["id"]) == [*range(90, 120)]
    assert sorted([*splits["train"]["id"], *splits["validation"]["id"]]) == [*range(90)]
    periods = Grouping(dataset.environments, splits["train"])
    assert {*periods.names(splits["train"])} == {"2020Q1", "2020Q2", "2020Q3"}
    assert dataset.groups == dataset.environments


def test_given_validation_rows_are_not_later_than_the_test(dated, tmp_path):
    rows = pd.DataFrame({"text": [*"abcd"], "label": [*pd.read_csv(dated)["label"].unique()[:2]] * 2})
    given = helpers.saved(rows.assign(posted=["2020-01", "2020-02", "2020-11", "2021"]), tmp_path / "b.csv")
    splits = helpers.dataset(train=dated, validation=given, time="posted", test_after="2020-09").splits
    assert (splits["validation"]["text"].tolist(), len(splits["test"])) == (["a", "b"], 32)
    with pytest.raises(UserError, match="Rows dated 2020-02 could lie on either side"):
        helpers.dataset(train=dated, validation=given, time="posted", test_after="2020-02-25")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"test_after": "2020"}, "Set data.time"),
        ({"time": "when"}, "no column 'when'.*posted"),
        ({"time": "posted", "test_after": "2020"}, "no rows to test on. The dates run from 2020-01-20 to 2020-12-28"),
        ({"time": "posted", "test_after": "2019"}, "no rows to train on"),
        ({"time": "posted", "test_after": "1/9/2020"}, "data.test_after: '1/9/2020' could be"),
    ],
)
def test_a_split_that_cannot_work_is_refused(keys, message, dated):
    with pytest.raises(UserError, match=message):
        helpers.dataset(train=dated, **keys)


def test_an_evaluation_scores_and_plots_each_period(dated, tmp_path):
    rows = pd.read_csv(dated)
    answers = dict(zip(rows["text"], rows["label"].where(rows.index < 90, rows["label"][0]), strict=True))
    results = robust_jax.evaluate(
        lambda texts: [answers[text] for text in texts], dated, tmp_path / "out", changes={"data.time": "posted"}
    )
    scores = {name: one["accuracy"] for name, one in results["splits"]["test"]["breakdowns"]["period"].items()}
    assert scores == {"2020Q1": 1, "2020Q2": 1, "2020Q3": 1, "2020Q4": (rows["label"][90:] == rows["label"][0]).mean()}
    assert "Over time" in (tmp_path / "out/report.html").read_text()
