"""Domain-adversarial training (Ganin et al. 2016)."""

import jax
import optax

from robust_jax.algorithms.base import Algorithm, Learner
from robust_jax.algorithms.context import Step
from robust_jax.algorithms.parts import Start, apply_layers
from robust_jax.settings import Range, setting
from robust_jax.types import Array, Tree


class Dann(Algorithm):
    """A discriminator learns the environment from the features, and the model descends on R - weight x its loss.

    They take turns, the model first, as in DomainBed. So only some of the steps train the model.
    """

    needs = "environments"

    weight: float = setting(1.0, "The weight of the discriminator's loss.", search=Range(0.01, 10.0))
    discriminator_steps: int = setting(1, "Its steps for each of the model's.", low=1, high=100)
    layers: int = setting(3, "Its depth.", low=1, high=16, static=True)
    width: int = setting(256, "Its width.", low=1, high=65536, static=True)

    def init(self, start: Start) -> Tree:
        layers = start.layers(*[self.width] * (self.layers - 1), len(start.group_sizes))
        return layers, start.optimizer.init(layers)

    def update(self, learner: Learner, step: Step) -> tuple[Learner, dict[str, Array]]:
        def losses(params: Tree, layers: Tree) -> dict[str, Array]:
            outputs = step.forward(params)
            guesses = apply_layers(layers, outputs.features)
            missed = step.mean(optax.softmax_cross_entropy_with_integer_labels(guesses, step.column("group")))
            risk = step.mean(step.losses(outputs))
            return {"loss": risk - self.weight * missed, "risk": risk, "discriminator_loss": missed}

        def gradient_of(name: str, fixed: Tree, moving: Tree) -> tuple[dict[str, Array], Tree]:
            def loss(tree: Tree) -> tuple[Array, dict[str, Array]]:
                logs = losses(tree, fixed) if name == "loss" else losses(fixed, tree)
                return logs[name], logs

            (_, logs), gradient = step.value_and_grad(loss, moving, has_aux=True)
            return logs, gradient

        def train_model() -> tuple[Learner, dict[str, Array]]:
            logs, gradient = gradient_of("loss", learner.algorithm_state[0], learner.params)
            params, optimizer_state = step.descend(learner.params, learner.optimizer_state, gradient)
            return Learner(params, optimizer_state, learner.algorithm_state), logs

        def train_discriminator() -> tuple[Learner, dict[str, Array]]:
            layers, optimizer_state = learner.algorithm_state
            logs, gradient = gradient_of("discriminator_loss", learner.params, layers)
            return learner.replace(algorithm_state=step.descend(layers, optimizer_state, gradient)), logs

        return jax.lax.cond(step.number % (1 + self.discriminator_steps) == 0, train_model, train_discriminator)
