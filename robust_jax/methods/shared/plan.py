"""The plan of a training run: its examples, their counts and groups, and its first weights. Stages change it."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jaxtyping import Int

from robust_jax.input_pipeline.encoded import Encoded


@dataclasses.dataclass(frozen=True)
class Plan:
    """Says what a training run trains on. A stage returns a changed one, from `replace` or `with_inferred`.

    Attributes:
      examples: The encoded examples. `examples.rows` has each one's row in the training table.
      counts: How often an epoch holds each example; 0 leaves it out.
    """

    examples: Encoded
    counts: Int[np.ndarray, " example"]
    groups: Int[np.ndarray, " example"]  # all 0 if no part of the method needs them
    environments: Int[np.ndarray, " example"]
    inferred: tuple[str, ...] = ()  # which of those two columns stages have written, in order
    partners: Int[np.ndarray, " example"] | None = None  # the example that follows each one into a batch
    start: dict[str, np.ndarray] | None = None  # weights by path, in place of the task's
    tuning: str = ""  # in place of `model.tuning`
    shaped_by: Int[np.ndarray, " example"] | None = None  # counts to plan batch shapes by, so plans share a program

    @classmethod
    def of(cls, examples: Encoded) -> "Plan":
        """Returns a plan that has each example once, and all in one group."""
        zeros = np.zeros(len(examples), np.int32)
        return cls(examples, zeros + 1, zeros, zeros)

    def replace(self, **changes: Any) -> "Plan":
        """Returns the plan with other values, such as `counts`."""
        return dataclasses.replace(self, **changes)

    def with_columns(self, **columns: np.ndarray) -> "Plan":
        """Returns the plan with more values for each example, which an algorithm gets from `step.column`."""
        return self.replace(examples=self.examples.with_columns(**columns))

    def with_inferred(self, column: str, values: Int[np.ndarray, " example"]) -> "Plan":
        """Returns the plan with the `groups` or the `environments` that a stage has found, numbered from 0."""
        return self.replace(**{column: values.astype(np.int32)}, inferred=(*self.inferred, column))

    def fault(self) -> str:
        """Says what is wrong with the plan, if anything."""
        for name in ("counts", "groups", "environments"):
            values = np.asarray(getattr(self, name))
            if values.shape != (len(self.examples),) or values.dtype.kind not in "biu" or values.min() < 0:
                return f"`{name}` must have a whole number from 0 for each of the {len(self.examples):,} examples"
        return "" if np.any(self.counts) else "`counts` leaves no example to train on"

    def partition(self, needs: str | None) -> Int[np.ndarray, " example"]:
        """Returns the column that a part `needs`. The latest inferred column replaces one that was not inferred."""
        column = self.inferred[-1] if self.inferred and needs not in self.inferred else needs
        return self.environments if column == "environments" else self.groups

    def sampled_partition(self, needs: str | None) -> Int[np.ndarray, " example"]:
        """Returns `partition`, renumbered without the groups that have no example left."""
        groups = self.partition(needs)
        return np.maximum(np.cumsum(np.bincount(groups, self.counts) > 0, dtype=np.int32) - 1, 0)[groups]

    @functools.cached_property
    def members(self) -> Int[np.ndarray, " entry"]:
        """Returns the indices of an epoch's examples, each repeated by its count."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)
