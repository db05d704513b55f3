"""What algorithms, criteria and stages have in common."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from robust_jax.algorithms.optimizer import Optimizer
from robust_jax.core.types import Array, PyTree
from robust_jax.tasks.base import KINDS


class Part(struct.PyTreeNode):
    """A part of a method. Its fields, declared with `setting`, become the config keys `<method>.<field>`."""

    tasks: ClassVar[tuple[str, ...]] = KINDS  # on others it is refused

    @property
    def needs(self) -> str | None:
        """`groups` or `environments`: what must fill the `group` column. A subclass may set it as an attribute."""
        return None


class Start(NamedTuple):
    """What is known before the first step."""

    model: PyTree  # the network's trained weights
    group_sizes: Array
    features: int
    classes: int
    optimizer: Optimizer
    key: Array

    def layers(self, *sizes: int) -> PyTree:
        """The weights of a small network on the features, for `apply_layers`."""
        shapes = zip((self.features, *sizes), sizes, strict=False)
        return [
            {"kernel": jax.nn.initializers.lecun_normal()(key, shape), "bias": jnp.zeros(shape[1])}
            for key, shape in zip(jax.random.split(self.key, len(sizes)), shapes, strict=True)
        ]


def apply_layers(layers: PyTree, x: Array) -> Array:
    for depth, layer in enumerate(layers):
        x = (jax.nn.relu(x) if depth else x) @ layer["kernel"] + layer["bias"]
    return x
