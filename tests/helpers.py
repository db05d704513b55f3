"""Tiny data and short cuts that tests share."""

import json
import subprocess
import sys

import jax
import numpy as np
import pandas as pd

from robust_jax.config import schema, values
from robust_jax.data.loading import load_dataset
from robust_jax.experiment.setup import Workshop

TINY = {"model.width": 8, "model.heads": 2, "model.layers": 1, "batch_size": 22, "steps": 3, "parallel.devices": 1}


def reviews(count=90, seed=0):
    """Rows of uneven length in three domains of unequal size. The first word gives the label."""
    generator = np.random.default_rng(seed)
    labels = generator.choice(["bad", "good"], count)
    filler = [" ".join(generator.choice(list("abcdefghij"), generator.integers(1, 9))) for _ in labels]
    domains = generator.choice(["books", "films", "toys"], count, p=[0.6, 0.25, 0.15])
    texts = [f"{'fine' if label == 'good' else 'poor'} {words}" for label, words in zip(labels, filler, strict=True)]
    return pd.DataFrame({"text": texts, "label": labels, "domain": domains})


def reversals(count=90, seed=0):
    table = reviews(count, seed)
    targets = [" ".join(reversed(text.upper().split())) for text in table["text"]]
    return pd.DataFrame({"source": table["text"], "target": targets, "domain": table["domain"]})


def saved(table, path):
    table.to_json(path, orient="records", lines=True) if path.suffix == ".jsonl" else table.to_csv(path, index=False)
    return str(path)


def dataset(name="", **keys):
    changes = {f"data.{key.replace('__', '.')}": value for key, value in {"name": name, **keys}.items()}
    return load_dataset(schema.settings_of(values.checked(changes)).data)


def trainer(changes):
    return Workshop().trainer(values.checked({**TINY, **changes}))


def trained(changes):
    """The weights before and after training, each as one vector."""
    made = trainer(changes)
    learner = made.initial_learner()
    before = as_vector(learner.params)
    *_, last = made.advance(learner, 0, made.loop.steps)
    return before, as_vector(last.learner.params)


def as_vector(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def flags(changes):
    return [f"--config.{key}={value}" for key, value in changes.items()]


def command(*arguments):
    return [sys.executable, "-m", "robust_jax", *map(str, arguments)]


def cli(*arguments, status=0):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
