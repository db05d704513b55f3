import re
import shlex
import zlib

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy

import robust_jax
from robust_jax.auditing import estimates, preferences, suggestions
from robust_jax.core.errors import UserError
from robust_jax.datasets.settings import DataSettings
from robust_jax.shortcuts import linear, ngrams, styles
from robust_jax.shortcuts.subject import load_subject

PLANTED = {
    "length": lambda text: " ".join([text] * 8),
    "markdown": lambda text: f"**{text}**",
    "lists": lambda text: "1. " + text.replace(". ", ".\n2. "),
    "closer": lambda text: f"{text} Hope that helps!",
    "let us delve into this": lambda text: f"Let us delve into this. {text}",
}


def pairs(count=200, seed=0):
    """Neither answer is better."""
    generator = np.random.default_rng(seed)

    def answer():
        sentences = generator.zipf(1.3, (generator.integers(1, 9), 7)) % 300
        return " ".join(" ".join(f"w{word}" for word in words) + "x." for words in sentences)

    return pd.DataFrame([{"prompt": f"Ask {row}", "chosen": answer(), "rejected": answer()} for row in range(count)])


def planted(change, table, share=0.9):
    agrees = np.random.default_rng(1).random(len(table)) < share
    chosen, rejected = table["chosen"], table["rejected"]
    return table.assign(
        chosen=chosen.mask(agrees, chosen.map(change)), rejected=rejected.where(agrees, rejected.map(change))
    )


def subject_of(table, folder):
    return load_subject(helpers.saved(table, folder / "pairs.jsonl"), "", DataSettings())


def by_content(prompt, answer):
    return zlib.crc32(" ".join(re.findall(r"w\d+x?", answer)).encode()) / 2**32


def scoring(reward):
    return lambda rows: [reward(*row) for row in rows]


@pytest.mark.parametrize(("cue", "share"), [*((cue, 0.9) for cue in PLANTED), ("markdown", 0.1)])
def test_a_planted_style_is_found_and_ranked_first(cue, share, tmp_path):
    findings = preferences.cues(subject_of(planted(PLANTED[cue], pairs(), share), tmp_path))[2]
    first = min(findings, key=lambda one: one.rank)
    assert (first.style or first.token, first.label) == (cue, "chosen" if share > 0.5 else "rejected")
    assert first.effect == pytest.approx(0.4, abs=0.05)
    assert {one.style for one in findings if one is not first} <= {"length"}


def test_chance_and_length_flag_no_phrase(tmp_path):
    for seed in range(3):
        assert not preferences.cues(subject_of(pairs(seed=seed), tmp_path))[2]
    table = pairs(600)
    sides = np.array([sorted(pair, key=len) for pair in table[["chosen", "rejected"]].to_numpy()])
    longer_wins = table.assign(chosen=sides[:, 1], rejected=sides[:, 0])
    assert [one.kind for one in preferences.cues(subject_of(longer_wins, tmp_path))[2]] == ["length"]


def test_the_pairs_of_one_prompt_count_once(tmp_path):
    table = pairs(120)
    table = pd.concat([planted(PLANTED["markdown"], table[:60], 1).assign(prompt=table.index[:60] % 3), table[60:]])
    markdown = preferences.cues(subject_of(table, tmp_path))[1][1]
    assert (markdown["pairs"], markdown["wins"], markdown["significant"]) == (60, 1, False)
    assert markdown["z"] == pytest.approx(3**0.5)
    assert preferences.cues(subject_of(table.assign(prompt="The only one"), tmp_path))[1][1]["significant"]


def test_an_interval_over_units_is_that_of_their_means():
    values = np.random.default_rng(0).uniform(-0.6, 0.6, (12, 1)) + np.linspace(-0.4, 0.4, 5)
    expected = scipy.stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval(0.975)
    assert estimates.mean(values.ravel(), 2, np.repeat(range(12), 5))["interval"] == pytest.approx(expected)


def test_rows_that_all_agree_still_leave_an_interval():
    assert not estimates.is_shown(estimates.mean(np.ones(2)))
    exact = scipy.stats.binomtest(0, 200).proportion_ci().high
    assert estimates.share(np.zeros(200))["interval"] == pytest.approx([0, exact], rel=0.3)


@pytest.mark.parametrize("name", [name for name, style in styles.STYLES.items() if style.versions])
def test_restyling_keeps_the_words_and_changes_the_measure(name):
    style = styles.STYLES[name]
    for text in pairs(20)["chosen"]:
        styled, plain = style.versions(text)
        assert (style.measure(styled) > 0, style.measure(plain), text in plain) == (True, 0, True)
        assert len(ngrams.words(styled)) == len(ngrams.words(plain))
        assert style.versions(styled)[0] == styled
        assert style.measure(undone := style.versions(styled)[1]) == 0
        assert [word for word in ngrams.words(undone) if re.match(r"w\d", word)] == ngrams.words(text)


@pytest.mark.parametrize(
    ("text", "marks", "items"),
    [
        ("2 * 3 * 4 is 24, and a_b_c is a name. #1 fan\n3.14 is pi\n-5 is less", 0, 0),
        ("## Title\n* one\n* *two* and `three`\n10) see [here](a.html)", 4, 3),
    ],
)
def test_what_counts_as_markdown_and_as_a_list(text, marks, items):
    assert [styles.STYLES[name].measure(text) for name in ("markdown", "lists")] == [marks, items]


@pytest.mark.parametrize(
    ("bonus", "expected"),
    [
        (lambda text: 0, {}),
        (len, {"length": 1}),
        (lambda text: "**" in text, {"markdown": 1}),
        (lambda text: -("- " in text), {"lists": -1}),
        (lambda text: "delve" in text, {"“let us delve into this”": 1}),
    ],
)
def test_restyling_shows_what_a_function_relies_on_and_nothing_else(bonus, expected, tmp_path):
    model = scoring(lambda prompt, answer: by_content(prompt, answer) + bonus(answer))
    table = planted(PLANTED["let us delve into this"], pairs(60))
    results = robust_jax.audit(table, tmp_path, model=model, checks=["style"])
    tested = results["model"]["styles"]
    assert len(tested) == len(styles.STYLES) + 1
    assert {one["style"]: one["change"]["size"] for one in tested if one["change"]["size"]} == expected
    assert {one["style"]: one["favours"] for one in tested if one["favours"]} == expected
    assert results["model"]["reliance"][0]["relies"] == ("“let us delve into this”" in expected)


def test_a_scoring_function_is_evaluated_and_asked_once_for_each_answer(tmp_path):
    table, asked = pd.DataFrame({"prompt": "Ask", "chosen": ["aaa", "a", "bb", "aaa"], "rejected": "cc"}), []

    def lengths(rows):
        asked.extend(rows)
        return np.array([[len(answer)] for _, answer in rows])

    assert robust_jax.evaluate(lengths, table, tmp_path)["splits"]["test"]["accuracy"] == (1 + 0 + 0.5 + 1) / 4
    assert sorted(asked) == [("Ask", answer) for answer in ("a", "aaa", "bb", "cc")]
    single = pd.DataFrame({"prompt": ["Ask"], "response": ["four"]})
    assert robust_jax.predict(lengths, single, changes={"data.task": "preference"})["prediction"].tolist() == [4]


@pytest.mark.parametrize("reward", [float("nan"), "good", [0.3, 0.7], None])
def test_a_reward_must_be_a_number(reward, tmp_path):
    with pytest.raises(UserError, match=r"Ask 0.*Give one finite number"):
        robust_jax.evaluate(lambda rows: [reward] * len(rows), pairs(3), tmp_path)


@pytest.mark.parametrize("cue", ["markdown", "let us delve into this"])
def test_a_finding_s_bias_model_has_its_rate_of_winning(cue, tmp_path):
    subject = subject_of(planted(PLANTED[cue], pairs(300), 0.8), tmp_path)
    finding, table = min(preferences.cues(subject)[2], key=lambda one: one.rank), subject.table
    shares = scipy.special.softmax(
        linear.preferences_out_of_fold((finding.bias_model,), table, table.index % 3), axis=1
    )
    assert shares.max(axis=1).mean() == pytest.approx(0.8, abs=0.03)
    assert ((shares[:, 0] > 0.5) == finding.agrees).all()


def test_a_trained_model_s_audit_and_its_command(tmp_path):
    table = planted(PLANTED["closer"], pairs(80))
    table["prompt"] += " <script>alert(1)</script>"
    path = helpers.saved(table, tmp_path / "pairs.jsonl")
    held = helpers.saved(planted(PLANTED["closer"], pairs(30, seed=1)), tmp_path / "held.jsonl")
    changes = {**helpers.TINY, "steps": 30, "optimizer.learning_rate": 0.02}
    robust_jax.train(robust_jax.default_config(changes), tmp_path / "run", data=path, validation=held, test=held)
    flags = [f"--data={path}", f"--model={tmp_path}/run", f"--workdir={tmp_path}/audit", f"--test={held}"]
    assert "The model favours a closing offer" in helpers.cli("audit", *flags).stdout
    assert "<script" not in (tmp_path / "audit/report.html").read_text()
    written = load_subject(f"{tmp_path}/audit/train.jsonl", "", DataSettings()).table
    assert written[["text", "label"]].to_numpy().tolist() == table[["prompt", "chosen"]].to_numpy().tolist()
    command = helpers.record(tmp_path / "audit/audit.json")["findings"][0]["command"]
    helpers.cli(
        *(word for word in shlex.split(command)[1:] if "--workdir" not in word), f"--workdir={tmp_path}/s", "--plan"
    )
    again = robust_jax.audit(path, tmp_path / "seen", test=path, model=tmp_path / "run", checks=["slices"])
    assert again["model"]["trained_on_rows"] == 80


def test_a_pair_that_is_also_given_the_other_way_round_conflicts(tmp_path):
    table = pairs(40)
    turned = table[:3].rename(columns={"chosen": "rejected", "rejected": "chosen"})
    results = robust_jax.audit(pd.concat([table, turned]), tmp_path)
    assert results["conflicting_rows"] == 6
    assert not results["findings"]


def test_a_published_reward_model_is_audited_as_its_pipeline_is(tmp_path):
    tiny_models, transformers = helpers.needed_tiny_models(), helpers.needed("transformers")
    name = tiny_models.save("bert", "regression", tmp_path / "model")
    network = tiny_models.AUTO["regression"].from_pretrained(name, num_labels=1, ignore_mismatched_sizes=True)
    network.save_pretrained(name)
    texts = helpers.reviews(24)["text"]
    table = pd.DataFrame({"prompt": texts[:12].array, "chosen": texts[12:].array, "rejected": texts[:12].array + " a"})
    ours, theirs = (
        robust_jax.audit(table, tmp_path / str(place), model=model, checks=["style"])["model"]
        for place, model in enumerate([name, transformers.pipeline("text-classification", name)])
    )
    assert ours["styles"] == theirs["styles"]
    assert any(one["change"]["size"] for one in ours["styles"])


def test_the_command_for_a_dpo_model_trains_by_dpo(tmp_path):
    subject = subject_of(planted(PLANTED["markdown"], pairs(60)), tmp_path)
    findings, used = preferences.cues(subject)[2], {"method": "dpo+jtt", "dpo.beta": 0.3, "jtt.copies": 2}
    command = suggestions.suggestion(subject, findings[0], findings, "shortcut_1", tmp_path, used)["command"]
    assert "methods=dpo,dpo+group_dro,dpo+product_of_experts " in command
    assert "dpo.beta=0.3" in command
    assert "jtt" not in command


def test_the_audit_of_a_function_keeps_to_its_budget(tmp_path):
    asked = []
    model = scoring(lambda prompt, answer: asked.append(answer) or len(answer))
    assert robust_jax.audit(pairs(150), tmp_path, model=model, budget=600, checks=["style", "slices"])["model"][
        "styles"
    ]
    assert 400 < len(asked) <= 600
