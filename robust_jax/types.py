"""The values that pass between data, models, tasks and algorithms."""

from typing import Any

from flax import struct

Array = Any  # NumPy on the host, JAX on a device
Tree = Any
MASKED = -1e9  # the logit of an impossible class: finite, so that no gradient becomes NaN


class Tokens(struct.PyTreeNode):
    """Sequences laid into rows. A sequence is contiguous and never spans two rows."""

    ids: Array  # [row, column]
    positions: Array  # [row, column], counted from the start of each sequence
    segments: Array  # [row, column], the sequence's index, or -1 for padding
    starts: Array  # [sequence], where it begins in the flattened rows
    lengths: Array  # [sequence]
    extras: dict[str, Array]  # further [row, column] values, such as token types


class Batch(struct.PyTreeNode):
    """One block of examples, as a network sees it.

    The sequences of one example share a row in every stream. `columns` has one entry per example, and always holds
    `slot`: the example's place in the global batch, or -1 for a filler.
    """

    streams: dict[str, Tokens]
    columns: dict[str, Array]


class Outputs(struct.PyTreeNode):
    """What a network makes of a batch. A unit is one prediction: a label, an end of a span, or a target token."""

    logits: Array  # [unit, class]
    targets: Array  # [unit], a class, or a float for regression
    owners: Array  # [unit], the example that it belongs to
    weights: Array  # [unit], its share of that example's loss; 0 for padding
    features: Array  # [example, feature]
