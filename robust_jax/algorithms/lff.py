"""Learning from failure (Nam et al. 2020)."""

import jax
import jax.numpy as jnp

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.parts import Start
from robust_jax.algorithms.step import Step
from robust_jax.core.capabilities import Capability
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import PyTree


class Lff(Algorithm):
    """A second model leans on what is easy, by generalised cross-entropy. The first weights l by l_b / (l_b + l).

    As in SubpopBench, the losses are not smoothed over epochs.
    """

    requires = Capability.CATEGORICAL

    q: float = setting(0.7, "How strongly the second model prefers easy examples.", high=1, search=Range(0.1, 0.95))

    def init_params(self, start: Start) -> dict[str, PyTree]:
        return {"biased": start.model}

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        main, biased = (step.losses(step.forward({**params, "model": params[name]})) for name in ("model", "biased"))
        easiness, weights = jax.lax.stop_gradient((jnp.exp(-self.q * biased), biased / (biased + main + 1e-8)))
        return Objective(step.mean(self.q * easiness * biased + weights * main), {"risk": step.mean(main)})
