"""Supporting facts, and the probes of readers whose way of answering is known."""

import json
import re
import types

import helpers
import numpy as np
import pandas as pd
import pytest

import robust_jax
from robust_jax import UserError
from robust_jax.auditing import multi_hop
from robust_jax.auditing.model import ModelAudit
from robust_jax.datasets import description, loading
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation.predictor import Predictor, Scores
from robust_jax.readers import facts, layouts
from robust_jax.readers.schema import SCHEMAS
from robust_jax.shortcuts.subject import load_subject
from robust_jax.tasks import metrics, supporting_facts


def questions(count):
    """In HotpotQA's layout. The answer also stands in a distractor."""
    generator = np.random.default_rng(0)
    for number in range(count):
        a, b, c, d = generator.choice(list("pqrstuvw"), 4, replace=False)
        context = [
            ["x", [f"{c} sees {d} ."]],
            ["y", ["so .", f" {a} likes {b} ."]],
            ["z", [f"{b} owns {c} .", " so ."]],
        ]
        item = {"_id": number, "question": f"what does {a} get", "answer": c, "supporting_facts": [["y", 1], ["z", 0]]}
        yield item | {"context": [context[place] for place in generator.permutation(3)]}


def read(records, folder):
    (folder / "rows.json").write_text(json.dumps(list(records)))
    return layouts.read_file(folder / "rows.json", DataSettings()).table.reset_index(drop=True)


def test_facts_in_either_layout_and_in_fewer_paragraphs(tmp_path):
    def as_lists(item):
        names = {"context": ("title", "sentences"), "supporting_facts": ("title", "sent_id")}
        return item | {key: dict(zip(own, zip(*item[key], strict=True), strict=True)) for key, own in names.items()}

    table = read(questions(20), tmp_path)
    assert table.equals(read(map(as_lists, questions(20)), tmp_path))
    starts = supporting_facts.answer_starts(table)
    for row, parts, start in zip(table.to_dict("records"), facts.parts_of(table), starts, strict=True):
        assert row["text_pair"][start - 5 : start + 1] == f"owns {row['label']}"
        fewer, kept = facts.only(row, parts, parts.gold_paragraphs)
        (moved,) = facts.parts_of(pd.DataFrame([fewer]))
        texts = [fewer["text_pair"][begin:end] for begin, end in moved.facts]
        assert texts == [row["text_pair"][begin:end] for begin, end in parts.facts[kept]]
        assert sorted(texts[fact].split()[1] for fact in moved.supporting) == ["likes", "owns"]
        assert "sees" not in fewer["text_pair"]
    with pytest.raises(UserError, match="line 1: `paragraphs`"):
        layouts.read_file(
            tmp_path / helpers.saved(table.assign(supporting="[9]"), tmp_path / "a.jsonl"), DataSettings()
        )


def test_precision_and_recall_of_an_answer():
    assert metrics.answer_overlap("the red old car", ["a bus", "old car"]) == pytest.approx((2 / 3, 1))
    assert metrics.answer_overlap("yes indeed", ["yes"], yes_no=True) == (0, 0)


class Reader(Predictor):
    """Answers by a pattern, in which ASKED stands for whom the question names."""

    def __init__(self, pattern):
        self.pattern = pattern

    def score(self, table):
        patterns = (self.pattern.replace("ASKED", text.split()[2]) for text in table["text"])
        found = [re.search(one, text, re.DOTALL) for one, text in zip(patterns, table["text_pair"], strict=True)]
        rows = pd.DataFrame(
            {"prediction": [one["answer"] if one else "" for one in found], "target": table["label"].array}
        )
        rows = rows.assign(f1=1.0 * (rows["prediction"] == rows["target"]), confidence=rows["prediction"] != "")
        return Scores(rows.assign(exact_match=rows["f1"]))


@pytest.mark.parametrize(
    ("pattern", "alone"), [(r"owns (?P<answer>\w)", 1), (r"^(?=.*ASKED likes (\w)).*\1 owns (?P<answer>\w)", 0)]
)
def test_the_probes_tell_a_shortcut_from_two_hops(pattern, alone, tmp_path):
    table, reader = read(questions(12), tmp_path), Reader(pattern)
    steps = [
        [[text, label], *[[text, "other"]] * (row < 3)] for row, text, label in table[["text", "label"]].itertuples()
    ]
    table["sub_questions"] = [*map(json.dumps, steps)]
    found = multi_hop.probes(reader, table, reader.score(table).predictions)
    sizes = {name: one["size"] for name, one in found.items() if isinstance(one, dict)}
    expected = {"single_paragraph_f1": alone, "disconnected_f1": alone, "connected_f1": 1 - alone}
    assert sizes == {"f1": 1, "sub_question_failures": 0.25} | expected


def test_a_reader_learns_the_supporting_facts_and_is_audited(tmp_path):
    read(questions(150), tmp_path)
    changes = {"data.train": str(tmp_path / "rows.json"), "model.width": 32, "model.layers": 2, "model.max_length": 64}
    changes |= {"model.positions": "relative", "model.dropout": 0, "optimizer.learning_rate": 0.01, "steps": 150}
    scores = helpers.train(changes, tmp_path / "run")["splits"]["test"]
    assert scores["support_exact_match"] > 0.8
    assert 0.7 < scores["joint_f1"] <= min(scores["f1"], scores["support_f1"]) + 1e-9
    flags = "--checks=multi_hop,triggers", "--rows=12", "--config.parallel.devices=1"
    helpers.cli(
        "audit", f"--data={tmp_path}/rows.json", f"--model={tmp_path}/run", f"--workdir={tmp_path}/audit", *flags
    )
    audit = helpers.record(tmp_path / "audit/audit.json")["model"]
    assert audit["multi_hop"]["single_paragraph_f1"]["size"] > 0.6  # `owns` gives the answer away
    assert audit["multi_hop"]["disconnected_support_f1"]["size"] > 0.6
    assert "purple giraffes" in audit["triggers"][0]["trigger"]
    assert "Reading each paragraph alone" in (tmp_path / "audit/report.html").read_text()
    assert len(json.loads(robust_jax.predict(tmp_path / "run", tmp_path / "rows.json")["supporting"][0])) == 2


@pytest.mark.parametrize(
    ("changed", "unused", "reason"),
    [
        (lambda table: table.drop(columns="facts"), "Not used: paragraphs, supporting.", "the columns `paragraphs`"),
        (lambda table: table.assign(supporting="[0]"), "", "supporting facts in two"),
    ],
)
def test_rows_that_cannot_be_probed_get_a_note(changed, unused, reason, tmp_path):
    table = read(questions(12), tmp_path).rename(columns={"text": "question", "text_pair": "context"})
    path = helpers.saved(changed(table[["question", "context", "answers", *facts.COLUMNS]]), tmp_path / "a.jsonl")
    assert description.lines(loading.load_given_splits(DataSettings(train=path)))[1].partition(". ")[2] == unused
    reader = Reader(r"owns (?P<answer>\w)")
    reader.name, reader.schema = "reader", SCHEMAS["span"]
    audit = ModelAudit(reader, load_subject(path, "", DataSettings()), 12, "", "", "multi_hop")
    assert not audit.run(types.SimpleNamespace(findings=[])).get("multi_hop")
    assert reason in audit.notes[0]
