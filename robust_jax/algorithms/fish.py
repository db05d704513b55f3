"""Fish: first-order gradient matching (Shi et al. 2022)."""

import jax
import jax.numpy as jnp
import optax

from robust_jax.algorithms.base import Algorithm, TrainState
from robust_jax.algorithms.step import Step
from robust_jax.core import rng
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import Array, PyTree, Scalars


class Fish(Algorithm):
    """One optimizer step on each environment in turn gives phi; then theta <- theta + meta_rate (phi - theta).

    The defaults are DomainBed's: a fixed order, and an inner optimizer whose state persists. The authors draw the
    order at random, which their link to gradient matching assumes, and divide the rate by the number of inner steps.

    Args:
      meta_rate: The paper's epsilon; 1 keeps the inner loop's result.
      random_order: The authors' order.

    References:
      Shi et al. 2022, Gradient Matching for Domain Generalization
    """

    needs = "environments"
    separate_environments = True

    meta_rate: float = setting(0.5, "How far to move towards the inner loop's result.", search=Range(0.05, 0.5))
    random_order: bool = setting(False, "Visit the environments in a new order at each step.")

    def update(self, train_state: TrainState, step: Step) -> tuple[TrainState, Scalars]:
        def inner_step(carry: tuple[PyTree, PyTree], environment: Array) -> tuple[tuple[PyTree, PyTree], Array]:
            params, optimizer_state = carry
            risk, gradient = step.in_environment(environment, lambda alone: step.value_and_grad(alone.risk, params))
            return step.descend(params, optimizer_state, gradient), risk

        order = jnp.arange(step.environments)
        if self.random_order:
            order = jnp.argsort(rng.fold(step.dropout_rng.key, -2, order))  # no example has the slot -2
        (inner, optimizer_state), risks = jax.lax.scan(
            inner_step, (train_state.params, train_state.optimizer_state), order
        )
        params = optax.incremental_update(inner, train_state.params, self.meta_rate)
        return TrainState(params, optimizer_state, None), {"loss": risks.mean(), "last_inner_loss": risks[-1]}
