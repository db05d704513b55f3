"""A label for a text or for a pair of texts."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.heads import Classifier
from robust_jax.models.pretrained import weights
from robust_jax.readers import labels
from robust_jax.tasks.base import Columns, Spec
from robust_jax.tasks.encoder_task import EncoderTask


def likeliest(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class and its probability, from logits [example, 1, class]."""
    probabilities = scipy.special.softmax(logits[:, 0].astype(float), axis=-1)
    return probabilities.argmax(axis=-1), probabilities.max(axis=-1)


class Classification(EncoderTask):
    metrics = ("accuracy",)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.labels: list[str] = spec.learned["labels"]
        self.network = Classifier(self.encoder, len(self.labels))

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        """A published head for the same labels is kept, and with it their order."""
        names, config = sorted(train["label"].unique()), spec.learned.get("config")
        has_head = config and weights.task_of(config) == "classification"
        ordered = labels.in_order_of(weights.labels_of(config), names) if config and has_head else None
        return {**super().learn(train, spec), "labels": ordered or names, "new_head": not ordered}

    def encode(self, table: pd.DataFrame) -> Encoded:
        tokens, cut = self.text.encode(table)
        classes = pd.Index(self.labels).get_indexer(pd.Index(table["label"])).astype(np.int32)
        return Encoded({"text": tokens}, {"label": classes}, np.arange(len(table)), int(cut.sum()))

    def read(self, table: pd.DataFrame, inputs: Encoded, results: Columns) -> pd.DataFrame:
        chosen, confidence = likeliest(results["logits"])
        targets = table["label"].reset_index(drop=True)
        predictions = labels.as_scored(pd.Series(pd.Index(self.labels)[chosen]), targets)
        return pd.DataFrame(
            {"prediction": predictions, "target": targets, "confidence": confidence, "accuracy": predictions == targets}
        )
