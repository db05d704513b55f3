import itertools

import helpers
import jax
import numpy as np
import pandas as pd
import pytest

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Tokens, nested
from robust_jax.input_pipeline.packing import Packer, Shape
from robust_jax.models import decoding
from robust_jax.models.decoding import Decoder
from robust_jax.models.seq2seq import END, START
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.tasks.registry import fit_task
from robust_jax.training import predict, refilling
from robust_jax.training.devices import Devices, initial_weights
from robust_jax.training.settings import ParallelSettings

LENGTH = 5


def untrained(table, **model):
    task = fit_task(
        "seq2seq", table, ModelSettings(**{"dtype": "float32", "width": 8, "heads": 2, **model}), DecodeSettings()
    )
    rows = np.arange(len(table))
    batch = Packer(task.encode(table), "padded").pack(rows, rows, Shape(len(table), (12, 12)))
    params = nested(initial_weights(task.network, 0, batch, {}))
    return task, jax.tree.map(lambda x: 2 * x, params), batch


def uncached(network, params, batch, tokens):
    """Log-probabilities [row, position, class] from one pass over whole outputs."""
    rows, length = tokens.shape
    segments, positions = np.indices(tokens.shape)
    ids = np.hstack([np.full((rows, 1), START), tokens[:, :-1]])
    target = Tokens(ids, positions, segments, np.arange(rows) * length, np.full(rows, length), {"next": tokens})
    batch = batch.replace(targets=target)
    logits = jax.jit(network.apply)({"params": params}, batch, DropoutRng()).logits
    return np.asarray(jax.nn.log_softmax(logits)).reshape(rows, length, -1)


def total(log_probabilities, tokens):
    before_end = np.cumsum(tokens == END, axis=1) - (tokens == END) == 0
    return (np.take_along_axis(log_probabilities, tokens[..., None], 2)[..., 0] * before_end).sum(axis=1), before_end


@pytest.mark.parametrize(
    "model",
    [
        {"name": "transformer"},
        {"name": "transformer", "positions": "relative", "shared_layers": True, "norm": "post", "tie_output": True},
        {"name": "transformer", "positions": "rotary", "output": "copy", "embedding_scale": "positions_down"},
        {"name": "gru", "output": "lexicon", "pointers": True},
        {"name": "lstm"},
        {"name": "syntactic_attention"},
    ],
    ids=lambda model: "-".join(map(str, model.values())),
)
def test_cached_decoding_equals_uncached(model, monkeypatch):
    monkeypatch.setattr(decoding, "_FIRST_ROOM", 2)
    task, params, batch = untrained(helpers.reversals(12), **model)
    decoded = jax.device_get(jax.jit(Decoder(task.network, LENGTH))(params, batch))
    log_probabilities = uncached(task.network, params, batch, decoded["tokens"])
    scores, counted = total(log_probabilities, decoded["tokens"])
    assert counted.sum() > 2 * len(counted)
    np.testing.assert_array_equal(log_probabilities.argmax(-1)[counted], decoded["tokens"][counted])
    np.testing.assert_allclose(decoded["log_probability"], scores, atol=1e-4)


def test_a_wide_beam_finds_the_likeliest_output(monkeypatch):
    monkeypatch.setattr(decoding, "_FIRST_ROOM", 2)
    table = pd.DataFrame({"source": ["a b", "b", "b a a"], "target": ["A B", "B", "A"]})
    task, params, batch = untrained(table, name="transformer")
    every = np.array(list(itertools.product(range(5), repeat=3)))
    decoded = jax.jit(Decoder(task.network, 3, beam=25))(params, batch)
    for row in range(3):
        copies = Packer(task.encode(table), "padded").pack(np.full(125, row), np.arange(125), Shape(125, (4, 4)))
        best = total(uncached(task.network, params, copies, every), every)[0].max()
        assert decoded["log_probability"][row] == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(("name", "beam", "shards"), [("transformer", 2, 2), ("gru", 1, 1)])
def test_rows_that_take_finished_ones_places_decode_as_they_would_alone(name, beam, shards, monkeypatch):
    monkeypatch.setattr(refilling, "_FIRST_STAGE", 2)
    monkeypatch.setattr(predict, "_MOST_DECODED", 4)
    table = helpers.reversals(75)
    task, params, batch = untrained(table, name=name)
    params["output"]["bias"] = params["output"]["bias"].at[END].set(0.8 if name == "gru" else 1.5)
    decoder, devices = Decoder(task.network, 7, beam), Devices(ParallelSettings(devices=shards))
    expected = jax.device_get(jax.jit(decoder)(params, batch))
    assert len({*(expected["tokens"] != END).sum(axis=1) // 2}) > 2
    decoded = predict.Predictor(task.inference(table)._replace(function=decoder), devices)(devices.replicate(params))
    np.testing.assert_array_equal(decoded["tokens"], expected["tokens"])
    np.testing.assert_allclose(decoded["log_probability"], expected["log_probability"], atol=1e-4)


def test_an_unseen_token_or_an_unended_output_never_matches():
    task = fit_task(
        "seq2seq",
        pd.DataFrame({"source": ["a"], "target": ["A"]}),
        ModelSettings("gru", dtype="float32"),
        DecodeSettings(),
    )
    table = pd.DataFrame({"source": ["a"] * 4, "target": ["NEW", "<unk>", "A A", "A"]})
    read = task.read(
        table, None, {"tokens": np.array([[0, END], [0, END], [3, 3], [3, END]]), "log_probability": np.zeros(4)}
    )
    assert read["exact_match"].tolist() == read["order_free_match"].tolist() == [False, False, False, True]


def test_the_longest_test_row_has_room(real_data):
    splits = helpers.dataset("cogs", dir=str(real_data)).splits
    inference = fit_task("seq2seq", splits["train"], ModelSettings("gru", dtype="float32"), DecodeSettings()).inference(
        splits["gen"]
    )
    assert inference.function.length >= 481
    assert inference.inputs.inputs.lengths.tolist() == [len(s.split()) + 1 for s in splits["gen"]["source"]]
