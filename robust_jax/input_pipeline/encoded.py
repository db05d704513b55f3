"""A split as numbers, with no padding."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, Shaped

from robust_jax.core.types import ABSENT


@dataclasses.dataclass(frozen=True)
class Ragged:
    """Sequences stored end to end. `values` holds `ids`, and any other per-token arrays."""

    values: dict[str, np.ndarray]
    lengths: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, **sequences: Sequence[Sequence[int]]) -> "Ragged":
        lengths = np.fromiter(map(len, sequences["ids"]), np.int32)
        values = {
            name: np.fromiter(itertools.chain.from_iterable(rows), np.int32, count=int(lengths.sum()))
            for name, rows in sequences.items()
        }
        return cls.from_flat(values, lengths)

    @classmethod
    def from_flat(cls, values: dict[str, np.ndarray], lengths: np.ndarray) -> "Ragged":
        return cls(values, lengths, np.cumsum(lengths, dtype=np.int64) - lengths)

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
        return cls.from_flat(values, np.concatenate([part.lengths for part in parts]))

    def take(self, indices: np.ndarray) -> "Ragged":
        taken = Ragged.from_flat({}, self.lengths[indices])
        places = np.arange(taken.lengths.sum()) + np.repeat(self.starts[indices] - taken.starts, taken.lengths)
        return dataclasses.replace(taken, values={name: values[places] for name, values in self.values.items()})

    def sequence(self, index: int, name: str = "ids") -> np.ndarray:
        return self.values[name][self.starts[index] : self.starts[index] + self.lengths[index]]


@dataclasses.dataclass(frozen=True)
class Encoded:
    """Examples. The fields that a `Batch` has too are packed into it."""

    inputs: Ragged  # the same number of sequences for each example
    rows: Int[np.ndarray, " example"]  # the table row that each example came from
    targets: Ragged = ABSENT
    labels: Shaped[np.ndarray, "example ..."] = ABSENT
    groups: Int[np.ndarray, " example"] = ABSENT
    columns: dict[str, Shaped[np.ndarray, "example ..."]] = dataclasses.field(default_factory=dict)
    truncated: int = 0  # rows longer than the model's limit
    characters: Ragged = ABSENT  # for spans: where each token's text begins and ends

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def streams(self) -> list[Ragged]:
        """The inputs, and any targets."""
        return [self.inputs] if self.targets is None else [self.inputs, self.targets]

    @property
    def sequences_per_example(self) -> int:
        return len(self.inputs.lengths) // len(self)

    def values_of(self, examples: Int[np.ndarray, "..."]) -> dict[str, Any]:
        """The fields that have one entry for each example."""
        fields = {"labels": self.labels, "groups": self.groups, "columns": self.columns}
        return dict(jax.tree.map(lambda values: values[examples], fields))

    def take(self, examples: Int[np.ndarray, " example"]) -> "Encoded":
        sequences = (examples[:, None] * self.sequences_per_example + np.arange(self.sequences_per_example)).ravel()
        inputs, *targets = (stream.take(sequences) for stream in self.streams)
        return Encoded(inputs, self.rows[examples], targets[0] if targets else ABSENT, **self.values_of(examples))

    def replace(self, **changes: Any) -> "Encoded":
        return dataclasses.replace(self, **changes)

    def with_columns(self, **columns: np.ndarray) -> "Encoded":
        return self.replace(columns={**self.columns, **columns})
