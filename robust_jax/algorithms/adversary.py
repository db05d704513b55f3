"""An adversary on the biased part of the input (Belinkov et al. 2019)."""

import jax
import optax

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.parts import Start, apply_layers
from robust_jax.algorithms.step import Step
from robust_jax.core.capabilities import Capability
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import PyTree


class Adversary(Algorithm):
    """R + l(adversary(h')), where h' is the encoder's features of the biased tokens alone.

    The adversary descends on its loss. The encoder gets that gradient reversed, and so hides the label from it.

    Args:
      weight: The encoder gets -weight times the gradient.

    References:
      Belinkov et al. 2019, On Adversarial Removal of Hypothesis-only Bias in Natural Language Inference
    """

    requires = Capability.LABEL_SET
    reads_tokens = True

    weight: float = setting(0.3, "Scales the reversed gradient.", search=Range(0.03, 3.0))

    def init_params(self, start: Start) -> dict[str, PyTree]:
        return {"adversary": start.layers(start.features, start.classes)}

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        partial = step.with_tokens(gate=step.tokens.extras["biased"]).forward(params)
        features = (1 + self.weight) * jax.lax.stop_gradient(partial.features) - self.weight * partial.features
        guesses = apply_layers(params["adversary"], features)
        missed = step.mean(optax.softmax_cross_entropy_with_integer_labels(guesses, partial.targets))
        risk = step.risk(params)
        return Objective(risk + missed, {"risk": risk, "adversary_loss": missed})
