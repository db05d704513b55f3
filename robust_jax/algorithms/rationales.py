"""Explanation regularization: right for the right reasons (Ross et al. 2017)."""

import jax
import jax.numpy as jnp

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.step import Step
from robust_jax.core.capabilities import Capability
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import Array, PyTree


class Rationales(Algorithm):
    """R + weight mean_i sum_t (e_t . dl_i/de_t)^2, over the embeddings e_t of the tokens outside row i's rationale.

    Args:
      weight: 0 is ERM.

    References:
      Ross et al. 2017, Right for the Right Reasons
    """

    requires = Capability.SEQUENCE_LEVEL
    reads_tokens = True

    weight: float = setting(10.0, "The weight of the attributions.", search=Range(1.0, 1e3))

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        def total(gate: Array) -> tuple[Array, Array]:
            losses = step.losses(step.with_tokens(gate=gate).forward(params))
            return losses.sum(), losses

        attributions, losses = jax.grad(total, has_aux=True)(jnp.ones(step.tokens.ids.shape))
        outside = (step.tokens.extras["rationale"] == 0) & (step.tokens.segments >= 0)
        risk, penalty = step.mean(losses), step.shards.sum((attributions**2).sum(where=outside)) / step.size
        return Objective(risk + self.weight * penalty, {"risk": risk, "penalty": penalty})
