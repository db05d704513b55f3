import itertools

import helpers
import jax
import numpy as np
import pandas as pd
import pytest

import robust_jax
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Tokens, nested
from robust_jax.input_pipeline.packing import Packer, Shape
from robust_jax.models import decoding
from robust_jax.models.decoding import Decoder
from robust_jax.models.seq2seq import END, START
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.tasks.registry import fit_task
from robust_jax.training.devices import initial_weights

LENGTH = 5


def untrained(table, **model):
    task = fit_task("seq2seq", table, ModelSettings(**{"width": 8, "heads": 2, **model}), DecodeSettings())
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
    batch = batch.replace(streams={**batch.streams, "target": target})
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
    monkeypatch.setattr(decoding, "_SHORTEST_CACHE", 2)
    task, params, batch = untrained(helpers.reversals(12), **model)
    found = jax.device_get(jax.jit(Decoder(task.network, LENGTH))(params, batch))
    log_probabilities = uncached(task.network, params, batch, found["tokens"])
    scores, counted = total(log_probabilities, found["tokens"])
    assert counted.sum() > 2 * len(counted)
    np.testing.assert_array_equal(log_probabilities.argmax(-1)[counted], found["tokens"][counted])
    np.testing.assert_allclose(found["log_probability"], scores, atol=1e-4)


def test_a_wide_beam_finds_the_likeliest_output(monkeypatch):
    monkeypatch.setattr(decoding, "_SHORTEST_CACHE", 2)
    table = pd.DataFrame({"source": ["a b", "b", "b a a"], "target": ["A B", "B", "A"]})
    task, params, batch = untrained(table, name="transformer")
    every = np.array(list(itertools.product(range(5), repeat=3)))
    found = jax.jit(Decoder(task.network, 3, beam=25))(params, batch)
    for row in range(3):
        copies = Packer(task.encode(table), "padded").pack(np.full(125, row), np.arange(125), Shape(125, (4, 4)))
        best = total(uncached(task.network, params, copies, every), every)[0].max()
        assert found["log_probability"][row] == pytest.approx(best, abs=1e-4)


def test_an_unseen_token_or_an_unended_output_never_matches():
    task = fit_task("seq2seq", pd.DataFrame({"source": ["a"], "target": ["A"]}), ModelSettings(), DecodeSettings())
    table = pd.DataFrame({"source": ["a"] * 4, "target": ["NEW", "<unk>", "A A", "A"]})
    read = task.read(
        table, None, {"tokens": np.array([[0, END], [0, END], [3, 3], [3, END]]), "log_probability": np.zeros(4)}
    )
    assert read["exact_match"].tolist() == read["order_free_match"].tolist() == [False, False, False, True]


def test_the_longest_test_row_has_room(real_data):
    splits = helpers.dataset("cogs", dir=str(real_data)).splits
    inference = fit_task("seq2seq", splits["train"], ModelSettings(), DecodeSettings()).inference(splits["gen"])
    assert inference.function.length >= 481
    assert inference.inputs.streams["source"].lengths.tolist() == [len(s.split()) + 1 for s in splits["gen"]["source"]]


@pytest.mark.parametrize("method", ["erm", "balanced_erm", "group_dro", "irm", "vrex", "fish", "idgm"])
def test_scan_trains_with_every_method(method):
    config = {"data.name": "scan:addprim_jump", "model.name": "gru", "method": method, "optimizer.learning_rate": 0.03}
    trainer = helpers.trainer({**config, "steps": 12})
    (chunk,) = trainer.advance(trainer.initial_state(), 0, 12)
    losses = chunk.logs.values[:12, chunk.logs.names.index("loss")]
    assert losses[-1] < 0.95 * losses[0]


def test_lexicon_swaps_teach_an_unseen_use(tmp_path):
    verbs, forms = ["walk", "run", "look", "jump"], {"{}": "{0}", "{} twice": "{0} {0}", "{} left": "L {0}"}
    table = pd.DataFrame(
        [(s.format(v), t.format(v.upper())) for v in verbs for s, t in forms.items()], columns=["source", "target"]
    )
    files = {"train": table[:10], "validation": table[:2], "test": table[10:]}
    config = {f"data.{name}": helpers.saved(rows, tmp_path / f"{name}.csv") for name, rows in files.items()}
    config |= {
        "model.name": "gru",
        "model.width": 16,
        "steps": 200,
        "optimizer.learning_rate": 0.02,
        "augment.ratio": 9,
    }
    results = robust_jax.train(
        robust_jax.default_config({**helpers.TINY, **config, "method": "lexicon_swap"}), tmp_path / "run"
    )
    assert results["splits"]["test"]["exact_match"] == 1
    assert results["augmentation"]["recreated_inputs"]["test"] == 2
    assert '"jump": "JUMP"' in (tmp_path / "run/augmentation.json").read_text()


def test_the_graph_parser_learns_cogs(real_data, tmp_path):
    splits = helpers.dataset("cogs", dir=str(real_data)).splits
    files = {"train": splits["train"][::4], "validation": splits["test"][:100], "test": splits["validation"][:100]}
    config = {f"data.{name}": helpers.saved(rows, tmp_path / f"{name}.csv") for name, rows in files.items()}
    config |= {
        "steps": 300,
        "batch_size": 16,
        "model.width": 32,
        "parallel.devices": 1,
        "optimizer.learning_rate": 0.02,
    }
    assert (
        robust_jax.train(robust_jax.load_config("cogs_graph", config), tmp_path / "run")["splits"]["test"][
            "exact_match"
        ]
        > 0.6
    )
