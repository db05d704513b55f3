"""Uses a sentence-transformers model as it is published, for the features of texts."""

import flax.linen as nn
import numpy as np
import pandas as pd

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Array, Batch
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.encoder import Encoder
from robust_jax.tasks.base import Inference, NetworkMethod, Results, Spec, without_head
from robust_jax.tasks.classification import Classification
from robust_jax.tasks.encoder_task import EncoderTask


class _Embedder(nn.Module):
    encoder: Encoder

    def __call__(self, batch: Batch) -> dict[str, Array]:
        return {"features": self.encoder(batch.inputs, DropoutRng())}


class Embedding(EncoderTask):
    """Reads texts as a classifier does. It has no head, so it predicts nothing."""

    schema = Classification.schema
    metrics = Classification.metrics

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.network = _Embedder(self.encoder)

    def encode(self, table: pd.DataFrame) -> Encoded:
        return self.one_example_each(table, np.zeros(len(table), np.int32))

    def inference(self, table: pd.DataFrame) -> Inference:
        raise without_head(self.spec.model.name)

    def inference_with_features(self, table: pd.DataFrame) -> Inference:
        return Inference(NetworkMethod(self.network, "__call__"), self.encode(table), self.layout)

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Results) -> pd.DataFrame:
        return pd.DataFrame(index=range(len(table)))
