"""Prompts against transformers, which reads each whole text by itself."""

import pathlib

import helpers
import numpy as np
import pandas as pd
import pytest
import scipy.special
import tiny_models
from hypothesis import given
from hypothesis import strategies as st

import robust_jax
from robust_jax.evaluation.prompting import open_for_use
from robust_jax.input_pipeline.blocks import plan_usual_blocks
from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.input_pipeline.packing import Packer

SENTIMENT = """
template = "Review: {text}\\nSentiment:"
%s
[labels]
negative = " Negative"
positive = " Positive"
"""
LABELS = {"bad": " poor", "good": " fine one"}
ROWS = helpers.reviews(9)
QUESTIONS = pd.DataFrame(
    {"question": ["a b?", "fine?", "c?"], "options": [["x", "fine y", "z"], ["a", "poor"], ["p q", "r", "s"]]}
).assign(answer=["z", "a", "r"])


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny_models.save("llama", "language_modeling", tmp_path_factory.mktemp("llama"))


def read(folder, tmp_path, rows=ROWS, **keys):
    model = open_for_use(
        folder,
        {},
        prompt=helpers.prompt_file(tmp_path, **keys),
        demonstrations=helpers.saved(rows, tmp_path / "a.jsonl"),
    )
    table = model.rows(str(tmp_path / "a.jsonl")).splits["test"]
    return model.read(table).results, model.task.spec.learned["demonstrations"]


def expected(folder, texts, endings, special=True):
    theirs, tokenizer = tiny_models.loaded(folder)

    def score(text, ending):
        before, whole = (tokenizer.encode(one, add_special_tokens=special) for one in (text, text + ending))
        return tiny_models.log_probability(theirs, whole, len(before))

    return np.array([[score(text, ending) for ending in endings] for text in texts])


@pytest.mark.parametrize("family", ["gpt2", "qwen2"])
def test_labels_of_several_tokens_after_shared_demonstrations(family, tmp_path):
    folder = tiny_models.save(family, "language_modeling", tmp_path / "model")
    keys = {"template": "{{In}}: {text}\nOut:", "instruction": "Say.", "shots": 3, "calibration": "contextual"}
    results, shown = read(folder, tmp_path, labels=LABELS, **keys)
    start = "Say.\n\n" + "".join(f"{{In}}: {row['text']}\nOut:{LABELS[row['label']]}\n\n" for row in shown)
    rows, free = (
        expected(folder, [f"{start}{{In}}: {text}\nOut:" for text in texts], LABELS.values())
        for texts in (ROWS["text"], ["N/A", "", "[MASK]"])
    )
    assert len(shown) == 3
    np.testing.assert_allclose(results["log_probabilities"], rows, atol=2e-4)
    prior = np.exp(free).mean(axis=0)
    np.testing.assert_allclose(results["logits"][:, 0], rows - np.log(prior / prior.sum()), atol=3e-4)


def test_the_demonstrations_are_read_once(llama, tmp_path):
    lengths = []
    for shots in (1, 8):
        prompt = helpers.prompt_file(tmp_path, template="In: {text}\nOut:", labels=LABELS, shots=shots)
        task = open_for_use(llama, {}, prompt=prompt, demonstrations=helpers.saved(ROWS, tmp_path / "a.csv")).task
        lengths.append(task.inference(ROWS).inputs.inputs.lengths.tolist())
    assert lengths[0] == lengths[1]


def test_a_chat_is_as_transformers_writes_it(llama, tmp_path):
    results, (shot,) = read(llama, tmp_path, template="{text}?", labels=LABELS, chat=True, instruction="Say.", shots=1)
    turns = [("system", "Say."), ("user", f"{shot['text']}?"), ("assistant", LABELS[shot["label"]].strip())]
    chats = [[{"role": role, "content": text} for role, text in (*turns, ("user", f"{row}?"))] for row in ROWS["text"]]
    texts = tiny_models.loaded(llama)[1].apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    scores = expected(llama, texts, ["poor", "fine one"], special=False)
    np.testing.assert_allclose(results["logits"][:, 0], scores, atol=2e-4)


def test_acc_and_acc_norm_are_the_harness_s(llama, tmp_path):
    """It divides by an option's characters, without the space before it, and calibrates nothing."""
    prompt = helpers.prompt_file(tmp_path, template="A question: {question}\nSo:", options="text", calibration="pmi")
    model = open_for_use(llama, {}, prompt=prompt)
    table = model.rows(helpers.saved(QUESTIONS.assign(answer=["fine y", "poor", "r"]), tmp_path / "a.jsonl"))
    rows = model.read(table.splits["test"]).predictions
    for row, (question, options, _) in zip(rows.itertuples(), QUESTIONS.to_numpy(), strict=True):
        (summed,) = expected(llama, [f"A question: {question}\nSo:"], [f" {one}" for one in options])
        assert row.acc == (options[summed.argmax()] == row.target)
        assert row.acc_norm == (options[(summed / [*map(len, options)]).argmax()] == row.target)
    assert (rows["acc"] != rows["acc_norm"]).any()


def test_options_by_text_under_domain_pmi(llama, tmp_path):
    results, _ = read(
        llama, tmp_path, QUESTIONS, template="A question: {question}\nSo:", options="text", calibration="pmi"
    )
    for logits, (question, options, _) in zip(results["logits"][:, 0], QUESTIONS.to_numpy(), strict=True):
        asked, cue = expected(llama, [f"A question: {question}\nSo:", "So:"], [f" {one}" for one in options])
        np.testing.assert_allclose(logits[: len(options)], asked - cue, atol=3e-4)
        assert (logits[len(options) :] < -1e8).all()


def test_pride_takes_the_letters_prior_from_one_row_in_every_order(llama, tmp_path):
    rows = QUESTIONS.iloc[[0, 2]]

    def by_letter(question, options):
        listed = "\n".join(f"{letter}. {one}" for letter, one in zip("ABC", options, strict=True))
        return scipy.special.softmax(expected(llama, [f"{question}\n{listed}\nSo:"], [" A", " B", " C"])[0])

    def answers(estimated, other):
        shifts = np.array([by_letter(estimated[0], np.roll(estimated[1], shift)) for shift in range(3)])
        rest = by_letter(*other[:2]) / scipy.special.softmax(np.log(shifts).mean(axis=0))
        return np.array([[np.mean([shifts[s, (i + s) % 3] for s in range(3)]) for i in range(3)], rest / rest.sum()])

    results, _ = read(llama, tmp_path, rows, template="{question}\n{options}\nSo:", calibration="pride")
    ours = scipy.special.softmax(results["logits"][:, 0], axis=1)
    either = answers(*rows.to_numpy()), answers(*rows.to_numpy()[::-1])[::-1]
    assert sum(np.allclose(ours, one, atol=1e-4) for one in either) == 1


def test_a_space_at_the_template_s_end_belongs_to_the_label(llama, tmp_path):
    usual, _ = read(llama, tmp_path, template="In: {text}\nOut:", labels=LABELS)
    spaced, _ = read(llama, tmp_path, template="In: {text}\nOut: ", labels={"bad": "poor", "good": "fine one"})
    np.testing.assert_array_equal(spaced["logits"], usual["logits"])


def test_braces_and_special_tokens_in_a_row_stay_text(llama, tmp_path):
    text = "{text} {0} {{a}} {% if %} </s><s> \\1"
    prompt = helpers.prompt_file(tmp_path, template="{text}", labels=LABELS, chat=True)
    task, row = open_for_use(llama, {}, prompt=prompt).task, pd.DataFrame({"text": [text], "label": "good"})
    inference, tokenizer = task.inference(row), tiny_models.loaded(llama)[1]
    tokens = inference.inputs.inputs.values
    ids = [*inference.prefix.ids[: tokens["first"][0]], *tokens["ids"][tokens["branches"] == 0]]
    assert tokenizer.decode(ids) == task.described(row)["example"] == f"<s>user\n{text}</s>\n<s>assistant\n"
    assert ids.count(tokenizer.eos_token_id) == 1


def test_generation_ends_at_a_stop_string(llama, tmp_path):
    def written(**keys):
        prompt = helpers.prompt_file(tmp_path, template="{source}", max_tokens=12, **keys)
        return robust_jax.predict(llama, pd.DataFrame({"source": ["fine a b"]}), prompt=prompt).iloc[0]

    whole = written(stop=[])["prediction"]
    stop = next(
        whole[i : i + 2] for i in range(2, 9) if whole.find(whole[i : i + 2]) == i and whole[i : i + 2].isascii()
    )
    stopped = written(stop=stop)
    assert stopped["prediction"] == whole.partition(stop)[0].strip() != whole


@pytest.mark.parametrize(
    ("name", "right"), [("distilbert/distilgpt2", (558, 562)), ("HuggingFaceTB/SmolLM2-135M-Instruct", (624, 636))]
)
def test_sst2_has_the_recorded_log_probabilities(name, right, hub, real_data, tmp_path):
    """On every fortieth row. All rows' recorded values, under our own calibration, give the recorded counts."""
    recorded = np.loadtxt(pathlib.Path(__file__).parent / f"reference/{name.partition('/')[2]}.sst2_logprobs.tsv")
    (tmp_path / "prompt.toml").write_text(SENTIMENT % 'calibration = "contextual"')
    model = open_for_use(name, {"parallel.devices": 1}, prompt=str(tmp_path / "prompt.toml"))
    table = model.rows(str(real_data / "sst2/dev.tsv")).splits["test"]
    results = model.read(table[::40]).results
    np.testing.assert_allclose(results["log_probabilities"], recorded[:872:40], atol=5e-4)
    calibrated = recorded[:872] + results["logits"][0, 0] - results["log_probabilities"][0]
    counts = [
        (scores.argmax(axis=1) == (table["label"] == "positive")).sum() for scores in (recorded[:872], calibrated)
    ]
    assert tuple(counts) == right


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(1, 40)), min_size=1, max_size=400), st.integers(1, 3))
def test_blocks_hold_every_example_once_in_their_shape(lengths, shards):
    inputs, targets = (Ragged.of(ids=[[0] * n for n in side]) for side in zip(*lengths, strict=True))
    packer = Packer(Encoded(inputs, np.arange(len(lengths)), targets), "packed")
    planned = plan_usual_blocks(packer, shards, 512)
    assert sorted(i for one in planned for i in one.examples.ravel() if i >= 0) == list(range(len(lengths)))
    for examples, shape in planned:
        assert (packer.needed_widths(examples) <= shape.widths).all()
        assert packer.needed_rows(examples, shape.widths).max() <= shape.rows
