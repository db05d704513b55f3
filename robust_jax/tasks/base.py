"""The interface of a task."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import numpy as np
import pandas as pd

from robust_jax.core.types import Array, Batch, PyTree
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.input_pipeline.packing import Layout
from robust_jax.models.settings import DecodeSettings, ModelSettings

Columns = Mapping[str, np.ndarray]
KINDS = ("classification", "regression", "span", "choice", "seq2seq")
CATEGORICAL = ("classification", "span", "choice", "seq2seq")
FIXED_CLASSES = ("classification", "span", "choice")  # their logits are [example, unit, class]


@dataclasses.dataclass(frozen=True)
class Spec:
    """All that a task is built from. A run stores it beside its weights."""

    kind: str
    model: ModelSettings
    decode: DecodeSettings
    learned: dict[str, Any]  # JSON: labels and vocabularies, or a published model's `config` and `tokenizer`


class Inference(NamedTuple):
    """How to run a split. `function` returns arrays that lead with the example, and is a key to its program."""

    function: Callable[[PyTree, Batch], dict[str, Array]]
    inputs: Encoded
    layout: Layout


class Scoring:
    metrics: ClassVar[tuple[str, ...]]  # the first is the headline

    def score(self, predictions: Columns) -> dict[str, float]:
        return {metric: float(predictions[metric].mean()) for metric in self.metrics}


class Task(Scoring, abc.ABC):
    network: nn.Module  # called with a Batch and a DropoutRng, it returns Outputs
    layout: Layout = "packed"
    artifacts: Mapping[str, Mapping[str, object]] = {}  # what it learned from the data that users may want to read

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.start_weights: dict[str, np.ndarray] = {}  # by path; the others start at random
        self.fingerprint = ""  # of published weights

    @classmethod
    def learn(cls, train: pd.DataFrame, spec: Spec) -> dict[str, Any]:
        """What to add to `spec.learned`."""
        return {}

    @abc.abstractmethod
    def encode(self, table: pd.DataFrame) -> Encoded:
        """Training examples."""

    @abc.abstractmethod
    def inference(self, table: pd.DataFrame) -> Inference: ...

    @abc.abstractmethod
    def read(self, table: pd.DataFrame, inputs: Encoded, results: Columns) -> pd.DataFrame:
        """For each row: `prediction`, `target`, and its score under each metric that is a mean over rows."""

    def deciding_examples(self, inputs: Encoded, results: Columns) -> np.ndarray:
        """For each row, the example that its prediction comes from."""
        return np.arange(len(inputs))
