"""Defines the values that pass between data, models, tasks and algorithms. Shapes are in jaxtyping's notation."""

from typing import Any, TypeAlias

import jax
from flax import struct, traverse_util
from jaxtyping import Bool, Float, Int, Shaped

Array: TypeAlias = jax.Array
PyTree: TypeAlias = Any

Scalar: TypeAlias = Float[Array, ""]
Count: TypeAlias = Int[Array, ""]
TokenInts: TypeAlias = Int[Array, "row column"]
Hidden: TypeAlias = Float[Array, "row column channel"]
Features: TypeAlias = Float[Array, "sequence feature"]
Logits: TypeAlias = Float[Array, "unit classes"]
PerUnit: TypeAlias = Float[Array, " unit"]
PerExample: TypeAlias = Float[Array, " example"]
Scalars: TypeAlias = dict[str, Scalar]

MASKED = -1e9  # the logit of an impossible class: finite, so that no gradient becomes NaN
ABSENT: Any = None  # the default of a field that only some tasks fill, and only their code reads


def flat(params: PyTree) -> dict[str, Any]:
    """Returns the weights by path, such as `head/kernel`."""
    return dict(traverse_util.flatten_dict(params, sep="/"))


def nested(weights: dict[str, Any]) -> PyTree:
    return traverse_util.unflatten_dict(weights, sep="/")


def widened(x: Array) -> Array:
    """Casts an array to float32, unless its type is already wider."""
    return x.astype(jax.numpy.result_type(x, jax.numpy.float32))


class Tokens(struct.PyTreeNode):
    """Holds sequences laid into rows. A sequence is contiguous and never spans two rows."""

    ids: TokenInts
    positions: TokenInts  # counted from the start of each sequence
    segments: TokenInts  # the sequence's index, or -1 for padding
    starts: Int[Array, " sequence"]  # where it begins in the flattened rows
    lengths: Int[Array, " sequence"]
    extras: dict[str, Shaped[Array, "row column ..."]]  # such as token types


class Batch(struct.PyTreeNode):
    """Holds one block of examples, as a network sees it. An input and its target sequence share a row."""

    inputs: Tokens
    slots: Int[Array, " example"]  # the example's position in the global batch, or -1 for padding
    targets: Tokens = ABSENT  # for generation
    labels: Shaped[Array, "example ..."] = ABSENT  # a class, a score, or a span's two ends
    groups: Int[Array, " example"] = ABSENT  # in training: the groups or the environments, as the algorithm needs
    columns: dict[str, Shaped[Array, "example ..."]] = struct.field(default_factory=dict)  # a task's or a stage's own
    extents: tuple[tuple[int, int], ...] = struct.field(pytree_node=False, default=())  # see `Step.in_environment`


class LogitSummary(struct.PyTreeNode):
    """Holds all that the built-in methods need of each unit's logits, where those are too many to keep."""

    losses: PerUnit  # cross-entropies
    scale_gradients: PerUnit  # their derivatives by a factor on the logits, at 1
    mean_squares: PerUnit
    likeliest: Int[Array, " unit"]


class Outputs(struct.PyTreeNode):
    """Holds a network's results for a batch. A unit is one prediction: a label, an end of a span, or a target token."""

    logits: Logits
    targets: Shaped[Array, " unit"]  # a class, or a float for regression
    owners: Int[Array, " unit"]  # the example that it belongs to
    weights: PerUnit  # its share of that example's loss; 0 for padding
    features: Float[Array, "example feature"]
    penalty: PerUnit | None = None  # which a criterion may add to the loss
    summary: LogitSummary | None = None  # with one, XLA computes the logits only for a method that reads them
    extras: dict[str, Array] = struct.field(default_factory=dict)  # a task's further results, by example
    embedded: Hidden | None = None  # the embedding layer's output, for an algorithm that `reads_embeddings`

    @property
    def correct(self) -> Bool[Array, " example"]:
        """Tells for each example whether all its units have their target as the likeliest class."""
        likeliest = self.logits.argmax(axis=-1) if self.summary is None else self.summary.likeliest
        return self.per_example((likeliest != self.targets) * self.weights) == 0

    def scaled(self, factor: Scalar) -> "Outputs":
        """Multiplies the logits by `factor`, for derivatives at 1. A summary's losses are right only to first order."""
        summary = self.summary
        summary = summary and summary.replace(losses=summary.losses + (factor - 1) * summary.scale_gradients)
        return self.replace(logits=factor * self.logits, summary=summary)

    def per_example(self, values: PerUnit) -> PerExample:
        """Sums a value over each example's units."""
        return jax.ops.segment_sum(values, self.owners, len(self.features))
