"""A label for a text or for a pair of texts."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from robust_jax.data import tokenization
from robust_jax.data.encoded import Encoded
from robust_jax.models.encoder import Encoder
from robust_jax.models.registry import ENCODERS
from robust_jax.models.settings import ModelSettings
from robust_jax.rng import Noise
from robust_jax.tasks.base import Columns, Inference, Task
from robust_jax.types import Array, Batch, Outputs, Tree


class Classifier(nn.Module):
    encoder: Encoder
    classes: int

    @nn.compact
    def __call__(self, batch: Batch, noise: Noise) -> Outputs:
        features = self.encoder(batch.streams["text"], noise.fold(0))
        features = features.astype(jnp.result_type(features, jnp.float32))
        logits = nn.Dense(self.classes, name="head")(noise.drop(features, 0))
        return Outputs(logits, batch.columns["label"], jnp.arange(len(logits)), jnp.ones(len(logits)), features)


@dataclasses.dataclass(frozen=True)
class _Probabilities:
    network: nn.Module

    def __call__(self, params: Tree, batch: Batch) -> dict[str, Array]:
        outputs: Outputs = self.network.apply({"params": params}, batch, Noise())  # type: ignore[assignment]
        return {"probabilities": jax.nn.softmax(outputs.logits)}


class Classification(Task):
    metrics = ("accuracy",)

    def __init__(self, train: pd.DataFrame, model: ModelSettings) -> None:
        encoder = ENCODERS["bag" if model.name == "auto" else model.name]
        self.labels = sorted(train["label"].unique())
        self.tokenizer = tokenization.train_word_tokenizer(
            train, model.vocabulary_size, model.min_count, encoder.special_tokens
        )
        self.max_length = model.max_length or encoder.max_length
        self.network = Classifier(encoder(model, self.tokenizer.get_vocab_size()), len(self.labels))
        self.layout = encoder.layout

    def encode(self, table: pd.DataFrame) -> Encoded:
        tokens, truncated = tokenization.tokenize(self.tokenizer, table, self.max_length)
        labels = pd.Index(self.labels).get_indexer(pd.Index(table["label"])).astype(np.int32)
        return Encoded({"text": tokens}, {"label": labels}, np.arange(len(table)), truncated)

    def inference(self, table: pd.DataFrame) -> Inference:
        return Inference(_Probabilities(self.network), self.encode(table), self.layout)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Columns) -> pd.DataFrame:
        chosen = results["probabilities"].argmax(axis=-1)
        return pd.DataFrame(
            {
                "prediction": pd.Index(self.labels)[chosen],
                "target": table["label"].array,
                "confidence": results["probabilities"].max(axis=-1).astype(float).round(6),
                "accuracy": chosen == inputs.columns["label"],
            }
        )
