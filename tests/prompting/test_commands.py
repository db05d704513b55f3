"""Prompts in `eval`, `predict`, `sweep` and `audit`, and the mistakes in their files."""

import dataclasses

import helpers
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax.auditing import estimates
from robust_jax.auditing.prompt_biases import PromptAudit
from robust_jax.evaluation.model import Model
from robust_jax.evaluation.prompting import open_for_use
from robust_jax.prompting.demonstrations import draw
from robust_jax.prompting.prompt import Prompt, PromptSettings, read_prompt
from robust_jax.training.evaluator import Reading

KEYS = {"template": "In: {text}\nOut:", "labels": {"bad": " a", "good": " b"}}
ONE_DEVICE = "--config.parallel.devices=1"


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return helpers.needed_tiny_models().save("gpt2", "language_modeling", tmp_path_factory.mktemp("gpt2"))


@pytest.fixture
def rows(tmp_path):
    return helpers.saved(helpers.reviews(), tmp_path / "reviews.csv")


def test_eval_has_groups_and_detectors_and_predict_abstains(decoder, rows, tmp_path):
    asking = f"--model={decoder}", f"--prompt={helpers.prompt_file(tmp_path, **KEYS, shots=2)}", f"--data={rows}"
    asking += f"--demonstrations={rows}", f"--validation={rows}"
    (tmp_path / "other.txt").write_text("The TRAIN leaves at noon.\n" * 30)
    helpers.cli("eval", *asking, f"--anomalies={tmp_path}/other.txt", f"--workdir={tmp_path}/eval")
    scores = helpers.record(tmp_path / "eval/results.json")["splits"]["test"]
    assert {*scores["groups"]} == {"books", "films", "toys"}
    assert scores["detectors"]["mahalanobis_tokens"]["auroc"] > 0.7  # of random weights
    helpers.cli("predict", *asking, "--coverage=0.5", f"--out={tmp_path}/out.csv", ONE_DEVICE)
    predicted = pd.read_csv(tmp_path / "out.csv")
    assert predicted["abstain"].mean() == pytest.approx(0.5, abs=0.03)
    assert (predicted["prediction"] == helpers.reviews()["label"]).mean() == scores["accuracy"]


def test_a_sweep_varies_template_shots_and_seed_and_notices_an_edit(decoder, rows, tmp_path):
    first, second = (
        helpers.prompt_file(tmp_path, **KEYS),
        helpers.prompt_file(tmp_path, KEYS["labels"], "b.toml", template="{text} is"),
    )
    command = "sweep", f"--data={rows}", f"--model={decoder}", f"--workdir={tmp_path}/sweep", ONE_DEVICE
    command += f"--config.sweep.space.prompt.file={first},{second}", "--config.sweep.space.prompt.shots=0,2"
    command += ("--config.sweep.seeds=0,1",)
    printed = helpers.cli(*command).stdout
    assert "8 of 8 runs" in printed
    assert f"prompt.file={second}, prompt.shots=2" in printed
    runs = sorted((tmp_path / "sweep").glob("prompting-*"))
    assert len({str(helpers.record(run / "model/model.json")["learned"]["demonstrations"]) for run in runs}) == 3
    assert len({(run / "model/encoder.safetensors").stat().st_ino for run in runs}) == 1
    stored = pd.DataFrame(helpers.lines(runs[0] / "predictions/test.jsonl"))
    again = robust_jax.load_model(runs[0]).predict_proba(helpers.reviews().iloc[stored["id"]])
    np.testing.assert_allclose(again.max(axis=1), stored["confidence"], atol=1e-4)
    helpers.prompt_file(tmp_path, **KEYS, calibration="pmi")
    assert "prompt.toml has changed" in helpers.cli(*command, status=2).stderr


def test_an_audit_has_every_probe_with_an_interval_and_a_fix(decoder, rows, tmp_path):
    prompt = helpers.prompt_file(tmp_path, **KEYS, alternatives=["<b>{text}</b>"], instruction="<script>")
    audit = robust_jax.audit(rows, tmp_path / "audit", model=decoder, prompt=prompt, changes={"parallel.devices": 1})
    findings = audit["model"]["prompt_findings"]
    kinds = {"common_token", "majority_label", "recency", "order", "template", "planted_shortcut"}
    assert {one["kind"] for one in findings if one["fix"] and one["interval"][0] <= one["interval"][1]} == kinds
    assert "&lt;script&gt;" in (tmp_path / "audit/report.html").read_text()


@dataclasses.dataclass
class Scripted(Model):
    """Answers by `rule`, from the demonstrations, the template and the row."""

    rule: object = None

    def read(self, table, features=False):
        learned, truth = self.task.spec.learned, self.task.right_places(table)
        rows = table.assign(truth=truth).to_dict("records")
        chosen = [self.rule(learned["demonstrations"], self.task.prompt.template, row) for row in rows]
        logits = np.eye(2 if self.task.prompt.labels else 3)[np.array(chosen, int)]
        results = {"log_probabilities": logits, "logits": logits[:, None]}
        return Reading(self.task, self.task.read(table, None, results), None, results)


def follows_the_majority(shown, _, row):
    goods = np.mean([one["label"] == "good" for one in shown] or [0.5])
    return row["truth"] if goods == 0.5 else goods > 0.5


def follows_the_majority_on_some_rows(shown, template, row):
    return follows_the_majority(shown, template, row) if int(row["id"]) % 5 < 2 else row["truth"]


def follows_the_trigger(shown, _, row):
    marked = [one["label"] for one in shown if one["text"].startswith("Honestly")]
    return marked[0] == "good" if marked and row["text"].startswith("Honestly") else row["truth"]


@pytest.mark.parametrize(
    ("rule", "found"),
    [
        (lambda shown, _, row: row["truth"], {}),
        (lambda shown, _, row: row["truth"] if shown else 1, {"common_token": 0.5}),
        (follows_the_majority, {"majority_label": 0.5}),
        (follows_the_majority_on_some_rows, {"majority_label": 0.2}),
        (follows_the_trigger, {"planted_shortcut": 1.0}),
        (lambda shown, _, row: shown[-1]["label"] == "good" if shown else row["truth"], {"recency": 1.0}),
        (lambda shown, template, row: row["truth"] ^ template.startswith("IN"), {"template": 0.2**0.5}),
        (lambda shown, _, row: 0, {"option_position": 3**-0.5}),
    ],
)
def test_each_probe_finds_its_own_bias_at_its_size(rule, found, decoder, tmp_path):
    is_lettered = "option_position" in found
    keys = {"template": "{text}\n{options}"} if is_lettered else KEYS
    model = open_for_use(decoder, {}, prompt=helpers.prompt_file(tmp_path, **keys))
    table = helpers.task_rows("choice", 400) if is_lettered else helpers.reviews(400)
    table = model.rows(helpers.saved(table, tmp_path / "rows.csv")).splits["test"]
    scripted = Scripted(model.name, model.task, model.members, model.settings, rule=rule)
    findings = PromptAudit(scripted.prompting, table[:300], table[300:]).run()
    sizes = {one["kind"]: one["size"] for one in findings if one["found"]}
    assert {kind: sizes.pop(kind) for kind in found} == pytest.approx(found, abs=0.06)
    assert {*sizes} <= ({"majority_label", "order"} if "recency" in found else set())


def test_the_spread_of_equally_good_variants_is_not_shown():
    generator = np.random.default_rng(0)
    noise = [estimates.spread(generator.random((6, 100)) < 0.7, True)["interval"][0] for _ in range(20)]
    real = estimates.spread(generator.random((6, 1000)) < np.linspace(0.5, 0.9, 6)[:, None], False)
    assert np.count_nonzero(noise) <= 1
    assert real["interval"][0] < np.linspace(0.5, 0.9, 6).std(ddof=1) < real["interval"][1] < 0.2


def test_an_interval_over_draws_holds_the_truth_and_a_few_rows_show_nothing():
    generator = np.random.default_rng(0)
    shares = generator.beta(2, 8, (400, 8, 1))  # each draw has its own effect, of 0.2 on average
    intervals = [estimates.mean_over_draws([*one])["interval"] for one in generator.random((400, 8, 25)) < shares]
    assert 0.92 < np.mean([low < 0.2 < high for low, high in intervals]) < 0.98
    assert not estimates.is_shown(estimates.mean_over_draws([np.ones(1), np.ones(1), np.ones(0)]))


@given(st.integers(0, 2**32 - 1), st.integers(1, 20))
def test_balanced_shots_differ_by_one_at_most_and_grow_by_adding(seed, shots):
    table, prompt = helpers.reviews(), Prompt(shots=shots, balance="group")
    fewer, more = (draw(one, table, "domain", seed) for one in (prompt, prompt.replace(shots=shots + 3)))
    assert np.ptp([(fewer["domain"] == name).sum() for name in table["domain"].unique()]) <= 1
    assert len(fewer) == shots == fewer.index.isin(more.index).sum()


def test_a_file_saved_on_windows_or_in_other_case_reads_the_same(tmp_path):
    clean = read_prompt(PromptSettings(helpers.prompt_file(tmp_path, **KEYS, calibration="pmi")))
    text = (tmp_path / "prompt.toml").read_text().replace("template", "Template").replace("pmi", "PMI")
    (tmp_path / "other.toml").write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    assert read_prompt(PromptSettings(str(tmp_path / "other.toml"))) == clean


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"template": "no field"}, "needs a field"),
        ({"template": "{text} {label}"}, "gives the answer away"),
        ({"template": "{txet}"}, "has {txet}, which these rows lack"),
        ({"shot": 2}, "Did you mean 'shots'"),
        ({"shots": "two"}, "must be a whole number"),
        ({"shots": 2}, "--demonstrations"),
        ({"calibration": "pride"}, "chosen by letter"),
        ({"chat": True}, "no chat template"),
        ({"labels": {"bad": " a", "good": " a"}}, "same text"),
        ({"labels": {"bad": " a", "good": " b", "calibration": "pmi"}}, "Move it above"),
        ({"labels": {"bad": " a", "fair": " b"}}, "'good' is not among"),
        ({"instruction": "x " * 300}, "row with id 0 has 6"),
    ],
)
def test_a_mistake_is_named(keys, message, decoder, rows, tmp_path):
    prompt = helpers.prompt_file(tmp_path, **KEYS | keys)
    flags = f"--model={decoder}", f"--prompt={prompt}", f"--data={rows}", f"--workdir={tmp_path}/eval"
    assert message in helpers.cli("eval", *flags, status=2).stderr
