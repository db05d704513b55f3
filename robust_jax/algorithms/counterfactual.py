"""Training on pairs of an example and its revision (Kaushik et al. 2020)."""

import jax
import jax.numpy as jnp

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.criterion import plain_losses
from robust_jax.algorithms.step import Step
from robust_jax.core.capabilities import Capability
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import PyTree


class Counterfactual(Algorithm):
    """R + weight mean_i c(z_i - z_i'), where i' is i's revision, and so only the edit explains the difference.

    Both of a pair share a batch. Where the label changes, c is the cross-entropy with i's label. Where it stays, c is
    the variance over classes, as in counterfactual logit pairing.

    Args:
      weight: The weight of c.

    References:
      Kaushik et al. 2020, Learning the Difference That Makes a Difference with Counterfactually-Augmented Data
      Garg et al. 2019, Counterfactual Fairness in Text Classification through Robustness
    """

    requires = Capability.LABEL_SET

    weight: float = setting(1.0, "The weight of the loss on differences.", search=Range(0.1, 10.0))

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        outputs, partners = step.forward(params), step.slots ^ 1
        logits, targets, pairs = (
            step.gathered(x)[partners] for x in (outputs.logits, outputs.targets, step.column("pair"))
        )
        difference = jax.nn.log_softmax(outputs.logits) - jax.nn.log_softmax(logits)
        losses = jnp.where(
            targets == outputs.targets, difference.var(axis=1), plain_losses(outputs.replace(logits=difference))
        )
        paired = (pairs == step.column("pair")) & (pairs > 0)
        risk, penalty = step.mean(step.losses(outputs)), step.mean(jnp.where(paired, losses, 0))
        return Objective(risk + self.weight * penalty, {"risk": risk, "penalty": penalty})
