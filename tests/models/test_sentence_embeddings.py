"""sentence-transformers' modules, against transformers' states of one text at a time, pooled in NumPy."""

import json
import pathlib

import helpers
import numpy as np
import pandas as pd
import pytest
import transformers
from safetensors.numpy import save_file

import robust_jax
from robust_jax.models.pretrained.sentence import POOLINGS

tiny_models = helpers.needed_tiny_models()

TEXTS = ["A Fine day", "poor", "fine " * 30]
KERNEL, BIAS = np.random.default_rng(0).normal(0, 0.1, (12, 96)).astype(np.float32), np.ones(12, np.float32) / 4
FILES = {
    "sentence_bert_config.json": {"max_seq_length": 20, "do_lower_case": True},
    "config_sentence_transformers.json": {"prompts": {"query": "Q a ", "text": ""}, "default_prompt_name": "query"},
    "1_Pooling/config.json": {**dict.fromkeys(POOLINGS, True), "include_prompt": False},
    "2_Dense/config.json": {"out_features": 12, "activation_function": "torch.nn.modules.activation.Tanh"},
}


@pytest.fixture
def folder(tmp_path):
    folder = pathlib.Path(tiny_models.save("roberta", "base", tmp_path / "model"))
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Dense": "2_Dense", "Normalize": "3_Normalize"}
    modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in paths.items()]
    for name, content in {**FILES, "modules.json": modules}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save_file({"linear.weight": KERNEL, "linear.bias": BIAS}, folder / "2_Dense/model.safetensors")
    return folder


def embeddings(folder, prompt):
    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(folder), []
    network = transformers.AutoModel.from_pretrained(folder).requires_grad_(False)
    skipped = len(tokenizer.encode(prompt.lower())) - 1 if prompt else 0
    for text in TEXTS:
        inputs = tokenizer((prompt + text.strip()).lower(), truncation=True, max_length=20, return_tensors="pt")
        x = network(**inputs).last_hidden_state[0, skipped:].numpy()
        weighted = np.average(x, axis=0, weights=skipped + 1 + np.arange(len(x)))
        pooled = np.concatenate([x[0], x.max(axis=0), x.mean(axis=0), x.sum(axis=0) / len(x) ** 0.5, weighted, x[-1]])
        rows.append(np.tanh(KERNEL @ pooled + BIAS))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_features_are_the_embeddings(folder):
    for chosen, prompt in (("auto", "Q a "), ("text", ""), ("b c ", "b c ")):
        model = robust_jax.load_model(folder, changes={"model.sentence_prompt": chosen, "parallel.devices": 1})
        np.testing.assert_allclose(model.features(TEXTS), embeddings(folder, prompt), atol=1e-5)
    with pytest.raises(robust_jax.UserError, match="has no head"):
        model.predict(TEXTS)


@pytest.mark.parametrize("tuning", ["linear_probe", "head"])
def test_a_frozen_model_trains_on_its_embeddings_and_keeps_them(tuning, folder, tmp_path):
    rows = helpers.saved(helpers.reviews(), tmp_path / "rows.csv")
    changes, expected = {"model.name": str(folder), "model.tuning": tuning}, embeddings(folder, "Q a ")
    helpers.train({**changes, "data.train": rows}, tmp_path / "run")
    (folder / "1_Pooling/config.json").write_text("{}")
    with pytest.raises(robust_jax.UserError, match=r"1_Pooling.config\.json has changed"):
        helpers.train({**changes, "data.train": rows}, tmp_path / "run")
    if tuning == "head":
        expected = (expected - expected.mean(axis=1, keepdims=True)) / expected.std(axis=1, keepdims=True)
    features = robust_jax.load_model(tmp_path / "run", changes={"parallel.devices": 1}).features(TEXTS)
    np.testing.assert_allclose(features[:, :12], expected, atol=1e-4)
    without = helpers.experiment({**changes, "data.train": rows, "model.sentence_modules": False})
    assert without.prepared.task.encoder.sentence is None


def test_a_prompt_does_not_shift_the_characters_of_tokens(folder):
    text = robust_jax.load_model(folder).predictor.task.text
    ((fields, begins, ends),) = text.characters(pd.DataFrame({"text": ["ab"]}))
    assert list(zip(begins[fields == 0], ends[fields == 0], strict=True)) == [(0, 1), (1, 2)]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("modules.json", "models.Normalize", "models.LSTM", "lists .*LSTM"),
        ("modules.json", "sentence_transformers.models.Dense", "own.Dense", "own.Dense"),
        ("modules.json", "2_Dense", "../2_Dense", "outside"),
        ("2_Dense/config.json", "Tanh", "Mish", "activation_function"),
        ("2_Dense/config.json", "12", '12, "use_residual": true', "use_residual"),
        ("2_Dense/config.json", "12", '12, "bias": false', "linear.bias"),
        ("1_Pooling/config.json", '"include_prompt": false', '"pooling_mode": "median"', "median"),
        ("config_sentence_transformers.json", ': "query"', ': "other"', "default_prompt_name"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(file, old, new, message, folder):
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(robust_jax.UserError, match=message):
        robust_jax.load_model(folder)


def test_a_prompt_that_cannot_be_used_is_refused(folder):
    with pytest.raises(robust_jax.UserError, match="no prompt named 'qery'"):
        robust_jax.load_model(folder, changes={"model.sentence_prompt": "qery"})
    with pytest.raises(robust_jax.UserError, match="sentence_prompt is for"):
        helpers.trainer({"data.name": "shortcut", "model.sentence_prompt": "query"})
