"""Reward models and DPO cut rows safely, score beside length, and keep their results over devices and restarts."""

import json

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy.special
import tiny_models
import transformers
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax import UserError
from robust_jax.experiment.stage_runner import StageRunner
from robust_jax.input_pipeline import workers
from robust_jax.readers.preferences import with_answers
from robust_jax.tasks.answer_tokens import AnswerText, cut
from robust_jax.tasks.preference import read_rewards
from robust_jax.training import reference_scores


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """The chosen answer begins with `fine`, and is as often the longer as the shorter."""
    words = helpers.reviews()["text"].str[4:]
    table = pd.DataFrame({"prompt": words.index, "chosen": "fine" + words, "rejected": "poor" + words[::-1].array})
    return helpers.saved(table, tmp_path_factory.mktemp("rows") / "rows.csv")


@pytest.fixture(scope="module")
def dpo(rows, tmp_path_factory):
    name = tiny_models.save("gpt2", "language_modeling", tmp_path_factory.mktemp("model"))
    return {"data.train": rows, "model.name": name, "method": "dpo", "batch_size": 8, "model.dtype": "float32"}


_TOKENS = st.lists(st.integers(0, 1), max_size=40)


@given(_TOKENS, _TOKENS, _TOKENS, _TOKENS, st.integers(4, 60))
def test_a_cut_row_fits_and_its_answers_still_differ(prompt, common, first, second, room):
    answers = [common + first, common + second]
    kept, short = cut(prompt, answers, room)
    assert len(kept) + max(map(len, short)) == min(room, len(prompt) + max(map(len, answers)))
    assert kept == prompt[len(prompt) - len(kept) :]
    assert (short[0] == short[1]) == (first == second)
    assert short == answers or len(kept) <= room // 4


def test_long_rows_lose_the_start_of_the_prompt_and_special_tokens_stay_text(rows, tmp_path):
    keys = {"data.train": rows, "model.name": tiny_models.save("bert", "base", tmp_path), "model.max_length": 11}
    task = helpers.experiment(keys).prepared.task
    table = pd.DataFrame({"text": ["a b c d e f g h", "a b c", "a"]})
    long = "d " * 10_000
    encoded = task.encode(with_answers(table, ["x y", f"{long} x", "[SEP]"], ["z", f"{long} y", "b"]))
    texts = [task.text.tokenizer.decode(encoded.inputs.sequence(index).tolist(), False) for index in range(5)]
    assert texts[:2] == ["[CLS] c d e f g h [SEP] x y [SEP]", "[CLS] c d e f g h [SEP] z [SEP]"]
    assert texts[2:4] == ["[CLS] b c [SEP] d d d d d x [SEP]", "[CLS] b c [SEP] d d d d d y [SEP]"]
    assert (texts[4].count("[SEP]"), encoded.truncated) == (2, 2)
    assert encoded.inputs.sequence(0, "types").tolist() == [0] * 8 + [1] * 3


def test_a_template_s_refusal_in_a_tokenizing_process_reaches_the_user(dpo, monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: 2)
    monkeypatch.setattr(workers, "_FEWEST_PIECES", 1)
    tokenizer = transformers.AutoTokenizer.from_pretrained(dpo["model.name"]).backend_tokenizer
    text = AnswerText(tokenizer, 50, special={"chat_template": "{{ raise_exception('no system turn') }}"})
    with pytest.raises(UserError, match=r"chat template refuses this prompt \(no system turn\)"):
        text.examples(with_answers(pd.DataFrame({"text": ["a"]}), ["b"], ["c"]))


def test_equal_rewards_and_equal_lengths_count_half():
    table = pd.DataFrame({"options": [json.dumps(pair) for pair in (["aa", "b"], ["aa", "b"], ["a", "b"])]})
    read = read_rewards(table.assign(label=["aa", "b", "b"]), np.array([[1.0, 1], [0, 2], [3, 1]]))
    assert read[["accuracy", "longer_wins", "chosen_reward"]].to_numpy().tolist() == [
        [0.5, 1, 1],
        [1, 0, 2],
        [0, 0.5, 1],
    ]
    assert read["confidence"].tolist() == pytest.approx(scipy.special.expit([0, 2, 2]))


def test_a_reward_model_learns_and_is_scored_by_which_answer_is_longer(rows, tmp_path):
    keys = {"data.train": rows, "data.test": rows, "steps": 40, "optimizer.learning_rate": 0.03}
    test = helpers.train(keys, tmp_path)["splits"]["test"]
    file = pd.read_csv(rows)
    gaps = file["chosen"].str.len() - file["rejected"].str.len()
    assert (test["accuracy"], test["longer_wins"]) == (1, pytest.approx(np.heaviside(gaps, 0.5).mean()))
    counts = {side: own["count"] for side, own in test["breakdowns"]["longer"].items()}
    assert counts == {"chosen": (gaps > 0).sum(), "rejected": (gaps <= 0).sum()}
    model = robust_jax.load_model(tmp_path)
    assert model.predict([("a", "poor b", "fine b")]).tolist() == ["fine b"]
    alone = model.predict([("a", "poor b"), ("a", "fine b")])
    np.testing.assert_allclose(alone, model.logits([("a", "poor b", "fine b")])[0], atol=1e-5)


def test_another_programs_choices_are_scored(rows, tmp_path):
    choices = (["chosen", "rejected", "A"] * 30)[: len(pd.read_csv(rows))]
    test = robust_jax.evaluate(data=rows, predictions=choices, workdir=tmp_path)["splits"]["test"]
    assert test["accuracy"] == pytest.approx(2 / 3)


def test_the_length_term_is_the_whole_first_loss(dpo, rows, tmp_path):
    experiment = helpers.experiment(
        {
            **dpo,
            "dpo.length": 0.2,
            "batch_size": 90,
            "data.test": rows,
            "data.validation": rows,
            "model.tuning": "adapters",
        }
    )
    trainer = experiment.trainer(StageRunner(experiment, tmp_path).before(experiment.plan()))
    (chunk,) = trainer.advance(trainer.initial_state(), 0, 1)
    tokenizer, table = tiny_models.loaded(dpo["model.name"])[1], experiment.prepared.train
    counts = np.array([[len(tokenizer(f" {one}").input_ids) for one in json.loads(both)] for both in table["options"]])
    expected = np.logaddexp(0, -0.2 * (counts[:, 0] - counts[:, 1])).mean()
    assert chunk.logs.values[0, chunk.logs.names.index("loss")] == pytest.approx(expected, abs=1e-5)


def test_group_robust_dpo_on_four_devices_is_that_on_one(dpo):
    keys = {**dpo, "method": "dpo+group_dro", "data.groups": "longer", "group_dro.step_size": 1.0, "steps": 2}
    helpers.assert_same_training(keys, [{"parallel.devices": 4}])


def test_dpo_resumes_exactly_and_scores_its_reference_once(dpo, tmp_path, monkeypatch):
    monkeypatch.setenv("ROBUST_JAX_CACHE", str(tmp_path / "cache"))
    scored, predictor = [], reference_scores.Predictor
    monkeypatch.setattr(reference_scores, "Predictor", lambda *own: scored.append(own[0].inputs) or predictor(*own))
    helpers.assert_it_resumes({**dpo, "model.tuning": "lora"}, tmp_path, monkeypatch)
    assert sum(map(len, scored)) == 90


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.name": "ngrams"}, "dpo trains a decoder that writes text, and ngrams is none"),
        ({"model.tuning": "prompt"}, "dpo takes model.tuning=full, lora or adapters"),
        ({"model.max_length": 401}, "takes at most 400"),
    ],
)
def test_dpo_refuses_what_it_cannot_train(dpo, keys, message):
    with pytest.raises(UserError, match=message):
        helpers.experiment(dpo | keys).plan()


def test_sets_are_refused_before_any_advice_on_calibration_rows(rows, tmp_path):
    helpers.train({"data.train": rows}, tmp_path)
    with pytest.raises(UserError, match=r"is for preference\. .*--coverage"):
        robust_jax.predict(tmp_path, rows, sets=0.99)
    assert robust_jax.predict(tmp_path, rows, coverage=0.5)["abstain"].any()
