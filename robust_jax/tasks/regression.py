"""A score for a text or for a pair of texts."""

from typing import Any

import numpy as np
import pandas as pd

from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.heads import Classifier
from robust_jax.tasks import metrics
from robust_jax.tasks.base import Columns, Spec
from robust_jax.tasks.encoder_task import EncoderTask


class Regression(EncoderTask):
    metrics = ("pearson", "spearman")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.network = Classifier(self.encoder, 1)
        self.start_weights["head/bias"] = np.array([spec.learned.get("mean", 0)], np.float32)

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        return {**super().learn(train, spec), "mean": float(train["label"].mean())}

    def encode(self, table: pd.DataFrame) -> Encoded:
        tokens, cut = self.text.encode(table)
        scores = pd.to_numeric(table["label"], errors="coerce").fillna(0).to_numpy(np.float32)  # blank if unlabelled
        return Encoded({"text": tokens}, {"label": scores}, np.arange(len(table)), int(cut.sum()))

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Columns) -> pd.DataFrame:
        return pd.DataFrame({"prediction": results["logits"][:, 0, 0].astype(float), "target": table["label"].array})

    def score(self, predictions: Columns) -> dict[str, float]:
        pair = predictions["prediction"], predictions["target"]
        return {"pearson": metrics.pearson(*pair), "spearman": metrics.spearman(*pair)}
