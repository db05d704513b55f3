"""The loss of one prediction. It is a separate choice from the algorithm, so that any two combine."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import optax

from robust_jax.algorithms.parts import Part, Start
from robust_jax.core.types import Array, Outputs, PyTree

if TYPE_CHECKING:
    from robust_jax.algorithms.step import Step


def plain_losses(outputs: Outputs) -> Array:
    """For each unit: cross-entropy, or squared error for regression."""
    if jnp.issubdtype(outputs.targets.dtype, jnp.floating):
        return (outputs.logits[:, 0] - outputs.targets) ** 2
    return optax.softmax_cross_entropy_with_integer_labels(outputs.logits, outputs.targets)


class Criterion(Part):
    def init_params(self, start: Start) -> dict[str, PyTree]:
        """Weights to train beside the model's."""
        return {}

    def adjust(self, outputs: Outputs, params: PyTree, step: "Step") -> Outputs:
        """The outputs as training sees them. At test time the model predicts alone."""
        return outputs

    def unit_losses(self, outputs: Outputs, step: "Step") -> Array:
        return plain_losses(outputs)
