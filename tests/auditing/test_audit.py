import dataclasses
import json
import pathlib
import re
import shlex
import sys

import helpers
import numpy as np
import pandas as pd
import pytest

import robust_jax
from robust_jax.auditing import data, gradients
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation.model import open_model
from robust_jax.shortcuts import correlations
from robust_jax.shortcuts.subject import load_subject
from robust_jax.sweeps import manifest


def published(name, folder):
    return load_subject(name, "", DataSettings(dir=str(folder)))


def findings(table, tmp_path):
    return data.audit_data(load_subject(helpers.saved(table, tmp_path / "rows.jsonl"), "", DataSettings())).findings


@pytest.fixture(scope="module")
def snli(real_data):
    return published("snli", real_data)


def test_snli_s_published_artifacts(snli):
    summary = data.audit_data(snli).summary
    significant = {row["token"]: row for row in summary["tokens"] if row["field"] == "text_pair" and row["significant"]}
    expected = {"sleeping": ("contradiction", 23.4), "nobody": ("contradiction", 16.7), "tall": ("neutral", 12.3)}
    for token, (label, z) in {**expected, "outdoors": ("entailment", 17.3)}.items():
        assert (significant[token]["label"], significant[token]["z"]) == (label, pytest.approx(z, abs=0.06))
    assert summary["partial_input"]["text_pair"] >= 0.60
    assert summary["partial_input"]["text"] < 0.36


def test_negation_in_multinli_and_leaks_in_the_sentiment_domains(real_data):
    mnli = published("mnli", real_data)
    assert "Negation: text_pair is negated" in [one.title for one in correlations.measures(mnli)[1]]
    assert data._repeats(published("fdu_mtl", real_data))["leaked_test_rows"] == 539


@pytest.mark.parametrize("kind", ["token", "length", "overlap"])
def test_a_planted_shortcut_is_ranked_first(kind, snli, tmp_path):
    generator = np.random.default_rng(0)
    table = snli.table[snli.counted][["text", "text_pair", "label"]].sample(1500, random_state=0)
    chosen = (table["label"] == "contradiction") == (generator.random(len(table)) < 0.93)
    words = table["text_pair"].str.split()
    planted = {
        "token": words.map(lambda own: " ".join([*own[:-2], "zebra", own[-1]])),
        "length": words.map(lambda own: " ".join(own * 4)),
        "overlap": [
            " ".join(generator.permutation(a.split())[: len(b)]) for a, b in zip(table["text"], words, strict=True)
        ],
    }
    assert (
        findings(table.assign(text_pair=np.where(chosen, planted[kind], table["text_pair"])), tmp_path)[0].kind == kind
    )


def test_a_planted_position_is_ranked_first(real_data, tmp_path):
    choices = published("dream", real_data).table.head(800)
    options = [sorted(json.loads(row.options), key=row.label.__eq__) for row in choices.itertuples()]
    moved = choices.assign(options=np.where(choices.index % 4 > 0, list(map(json.dumps, options)), choices["options"]))
    assert findings(moved[["text", "text_pair", "options", "label"]], tmp_path)[0].kind == "position"
    spans = published("squad", real_data).table.query("answer_sentence == 'first'").head(500)
    columns = {"text": "question", "text_pair": "context", "label": "answer", "answer_start": "answer_start"}
    assert findings(spans[list(columns)].rename(columns=columns), tmp_path)[0].kind == "position"


def test_shuffled_labels_are_not_flagged(snli):
    table, flagged = snli.table[snli.counted].head(1500).reset_index(drop=True), 0
    for seed in range(6):
        shuffled = table.assign(label=np.random.default_rng(seed).permutation(table["label"]))
        everything = np.ones(len(table), bool)
        audited = data.audit_data(dataclasses.replace(snli, table=shuffled, is_test=~everything, counted=everything))
        flagged += bool(audited.findings or audited.tokens["significant"].any())
    assert flagged <= 1


@pytest.mark.parametrize("kind", ["classification", "choice", "span"])
def test_a_model_s_audit(kind, tmp_path):
    rows = helpers.task_rows(kind).drop(columns=["rationale", "pair_id"], errors="ignore")
    markup = rows.index.map(" <script>alert({})</script>".format)
    marked = {"choice": ["option_1", "option_2", "label"], "span": ["question"]}.get(kind, ["text"])
    rows = rows.assign(**{name: rows[name] + markup for name in marked})
    path = helpers.saved(rows, tmp_path / "rows.csv")
    held = helpers.saved(rows[:7], tmp_path / "held.csv")
    changes = {**helpers.TINY, "steps": 40, "optimizer.learning_rate": 0.02}
    robust_jax.train(robust_jax.default_config(changes), tmp_path / "run", data=path, validation=held)
    checks = {"checks": ["edits", "behaviour", "attributions", "influences"]} if kind == "span" else {}
    results = robust_jax.audit(path, tmp_path / "audit", test=path, model=tmp_path / "run", **checks)
    assert (results["leaked_test_rows"], results["validation_rows"]) == (len(rows), 7)
    assert results["model"]["attributions"]["largest_error"] < 0.02
    edits = {row["edit"] for row in results["model"]["perturbations"]}
    assert {"span": "a distractor sentence", "choice": "an irrelevant option"}.get(kind, "shuffled words") in edits
    page = (tmp_path / "audit/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_attributions_add_up_to_the_logit_and_find_the_word(tmp_path):
    changes = {**helpers.TINY, "steps": 60, "optimizer.learning_rate": 0.02, "model.name": "transformer"}
    robust_jax.train(robust_jax.default_config(changes), tmp_path / "run", data=helpers.reviews())
    model, table = open_model(str(tmp_path / "run"), {}), helpers.reviews(12)
    reading = model.read(table)
    attributions, weights = gradients.integrated_gradients(model.gradients, reading), model.members[0]
    blank = {
        **weights,
        "encoder": {**weights["encoder"], "words": {"embedding": 0 * weights["encoder"]["words"]["embedding"]}},
    }
    full, empty = (
        one.results["logits"][:, 0] for one in (reading, dataclasses.replace(model, members=[blank]).read(table))
    )
    change = (full - empty) - (full - empty).mean(axis=1, keepdims=True)
    np.testing.assert_allclose(attributions.values.sum(axis=(1, 2)), change[range(12), full.argmax(axis=1)], rtol=0.02)
    assert pd.Series(attributions.values[:, 0, 1:].argmax(axis=1)).mode()[0] == 0


@pytest.mark.parametrize(("name", "cues"), [("no_spaces_chinese.csv", "好|差"), ("no_spaces_thai.csv", "ดี|แย่")])
def test_a_cue_is_found_in_a_script_without_spaces(name, cues, tmp_path):
    title = robust_jax.audit(helpers.FAULTY / name, tmp_path)["findings"][0]["title"]
    assert any(cue in title for cue in cues.split("|"))


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Only good reviews have `zebra`. Of the test rows, 4 repeat a training row, and 3 do so with the other label."""
    folder, generator = tmp_path_factory.mktemp("audited"), np.random.default_rng(0)
    is_good, chance = generator.random(400) < 0.5, generator.random((2, 400))
    words = np.where(is_good == (chance[0] < 0.8), "fine", "poor"), np.where(is_good & (chance[1] < 0.5), "zebra", "")
    texts = [f"{first} v{row} {second} w{row}" for row, (first, second) in enumerate(zip(*words, strict=True))]
    rows = pd.DataFrame({"text": texts, "label": np.where(is_good, "good", "bad"), "difficulty": "mine"})
    flipped = rows[4:7].assign(label=np.where(is_good[4:7], "bad", "good"))
    splits = {"data": rows[:300], "validation": rows[300:340], "test": pd.concat([rows[340:], rows[:4], flipped])}
    flags = [f"--{name}={helpers.saved(own, folder / f'{name}.csv')}" for name, own in splits.items()]
    shown = helpers.cli("audit", *flags, f"--workdir={folder}/out").stdout
    return folder / "out", shown, helpers.record(folder / "out/audit.json")


def test_conflicting_labels_across_splits_are_a_finding_of_their_own(audited):
    folder, shown, results = audited
    assert (results["rows"], results["leaked_test_rows"], results["conflicting_test_rows"]) == (300, 7, 3)
    for text in (shown, (folder / "report.html").read_text()):
        assert "4 of the 67 test rows are also in the training data, with the same answer" in text
        assert "3 of the 67 test rows are in the training data with another answer" in text


def test_a_suggested_command_suits_its_finding_and_keeps_the_user_s_splits(audited, tmp_path):
    commands = {one["token"]: one["command"] for one in audited[2]["findings"]}
    assert "group_dro" in commands.get("fine", commands.get("poor"))
    assert "erm,masking,z_balance" in commands["zebra"]
    assert "masking.words=zebra" in commands["zebra"]
    assert "group" not in commands["zebra"]
    words = [word for word in shlex.split(commands["zebra"])[1:] if not word.startswith("--workdir")]
    helpers.cli(*words, f"--workdir={tmp_path}", "--plan")
    (benchmark,) = manifest.read(tmp_path)
    validation = helpers.lines(pathlib.Path(benchmark.config["data.validation"]))
    assert [row["text"].split()[-1] for row in validation] == [f"w{row}" for row in range(300, 340)]
    assert {row["own_difficulty"] for row in validation} == {"mine"}


def test_behavioural_tests_that_were_asked_for_are_printed(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (model := tmp_path / "always_good.py").write_text("def predict(texts):\n    return ['good'] * len(texts)\n")
    (suite := tmp_path / "suite.toml").write_text(
        '[fill]\nit = ["soup", "tea"]\n[[test]]\nname = "Blame"\nkind = "minimum"\ntext = "poor {it}"\nlabel = "bad"'
    )
    flags = f"--data={helpers.saved(helpers.reviews(40), tmp_path / 'a.csv')}", f"--model=python:{model}:predict"
    shown = helpers.cli("audit", *flags, f"--suite={suite}", "--checks=behaviour", f"--workdir={tmp_path}/out").stdout
    assert "The test 'Blame' fails in 2 of 2 cases." in shown
