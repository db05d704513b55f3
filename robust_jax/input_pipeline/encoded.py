"""A split as numbers, with no padding."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np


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
        found = Ragged.from_flat({}, self.lengths[indices])
        places = np.arange(found.lengths.sum()) + np.repeat(self.starts[indices] - found.starts, found.lengths)
        return dataclasses.replace(found, values={name: values[places] for name, values in self.values.items()})

    def sequence(self, index: int, name: str = "ids") -> np.ndarray:
        return self.values[name][self.starts[index] : self.starts[index] + self.lengths[index]]


@dataclasses.dataclass(frozen=True)
class Encoded:
    streams: dict[str, Ragged]
    columns: dict[str, np.ndarray]  # one entry per example
    rows: np.ndarray  # the table row that each example came from
    truncated: int = 0  # rows longer than the model's limit
    characters: Ragged = Ragged.of(ids=[])  # for spans: where each token's text begins and ends

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def sequences_per_example(self) -> int:
        return len(next(iter(self.streams.values())).lengths) // len(self)

    def take(self, examples: np.ndarray) -> "Encoded":
        sequences = (examples[:, None] * self.sequences_per_example + np.arange(self.sequences_per_example)).ravel()
        streams = {name: stream.take(sequences) for name, stream in self.streams.items()}
        return Encoded(streams, {name: values[examples] for name, values in self.columns.items()}, self.rows[examples])

    def with_columns(self, **columns: np.ndarray) -> "Encoded":
        return dataclasses.replace(self, columns={**self.columns, **columns})
