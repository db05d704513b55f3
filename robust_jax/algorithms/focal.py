"""Focal loss (Lin et al. 2017)."""

import jax.numpy as jnp

from robust_jax.algorithms.criterion import Criterion, plain_losses
from robust_jax.algorithms.step import Step
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import Array, Outputs
from robust_jax.tasks.base import CATEGORICAL


class Focal(Criterion):
    """(1 - p)^gamma times the cross-entropy, differentiated through p."""

    tasks = CATEGORICAL

    gamma: float = setting(2.0, "How much less easy examples count.", search=Range(0.5, 5.0))

    def unit_losses(self, outputs: Outputs, step: Step) -> Array:
        losses = plain_losses(outputs)
        return jnp.maximum(-jnp.expm1(-losses), 1e-8) ** self.gamma * losses
