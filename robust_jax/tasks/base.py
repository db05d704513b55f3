"""The interface of a task."""

import abc
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import flax.linen as nn
import numpy as np
import pandas as pd

from robust_jax.data.encoded import Encoded
from robust_jax.data.packing import Layout
from robust_jax.types import Array, Batch, Tree

Columns = Mapping[str, np.ndarray]


class Inference(NamedTuple):
    """How to run a split. `function` returns arrays that lead with the example, and is a key to its program."""

    function: Callable[[Tree, Batch], dict[str, Array]]
    inputs: Encoded
    layout: Layout


class Task(abc.ABC):
    """A task fitted to a training set: it knows the vocabulary and the labels."""

    metrics: ClassVar[tuple[str, ...]]  # the first is the headline
    network: nn.Module  # called with a Batch and a Noise, it returns Outputs
    layout: Layout = "packed"
    artifacts: Mapping[str, Mapping[str, object]] = {}  # what it learned from the data that users may want to read

    @abc.abstractmethod
    def encode(self, table: pd.DataFrame) -> Encoded:
        """Training examples."""

    @abc.abstractmethod
    def inference(self, table: pd.DataFrame) -> Inference: ...

    @abc.abstractmethod
    def read(self, table: pd.DataFrame, inputs: Encoded, results: Columns) -> pd.DataFrame:
        """For each row: `prediction`, `target`, and its score under each metric that is a mean over rows."""

    def score(self, predictions: Columns) -> dict[str, float]:
        return {metric: float(predictions[metric].mean()) for metric in self.metrics}
