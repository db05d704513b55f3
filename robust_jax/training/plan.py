"""What a training run starts from. A method's stages change it."""

import dataclasses
import functools
from typing import Any

import numpy as np

from robust_jax.input_pipeline.encoded import Encoded


@dataclasses.dataclass(frozen=True)
class Plan:
    examples: Encoded  # with a `group` column
    counts: np.ndarray  # how often an epoch holds each example: 0 leaves it out
    partners: np.ndarray | None = None  # the example that follows each one into a batch
    start: dict[str, np.ndarray] | None = None  # weights by path, in place of the task's
    tuning: str = ""  # in place of `model.tuning`

    def replace(self, **changes: Any) -> "Plan":
        return dataclasses.replace(self, **changes)

    def with_columns(self, **columns: np.ndarray) -> "Plan":
        return self.replace(examples=self.examples.with_columns(**columns))

    @property
    def groups(self) -> np.ndarray:
        return self.examples.columns["group"]

    @functools.cached_property
    def members(self) -> np.ndarray:
        """An epoch's examples."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)

    def without_empty_groups(self) -> "Plan":
        present = np.bincount(self.groups, self.counts) > 0
        numbers = np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)
        return self if present.all() else self.with_columns(group=numbers[self.groups])
