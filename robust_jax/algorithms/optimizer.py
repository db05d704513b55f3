"""Optimizers whose rates are traced, and whose schedule follows the run's step, not a count of their own."""

import jax
import jax.numpy as jnp
import optax
from flax import struct

from robust_jax.core.settings import setting
from robust_jax.core.types import Array, PyTree


class Optimizer(struct.PyTreeNode):
    name: str = setting("adamw", "The update rule.", choices=("adamw", "sgd"))
    learning_rate: float = setting(1e-3, "The peak rate.", low=1e-12)
    weight_decay: float = setting(0.0, "Decoupled decay of matrices; biases and norms are spared.")
    b1: float = setting(0.9, "Adam's first-moment decay.", high=0.999999)
    b2: float = setting(0.999, "Adam's second-moment decay.", high=0.999999)
    clip_norm: float = setting(0.0, "Largest global gradient norm; 0 is no clipping.", static=True)
    warmup_steps: int = setting(0, "Steps of linear warm-up.", high=2**31 - 1)
    schedule: str = setting(
        "constant", "The rate after warm-up.", choices=("constant", "linear", "cosine", "inverse_sqrt")
    )
    decay_fraction: float = setting(1.0, "The last share of the run, over which linear and cosine decay.", high=1)

    def rate(self, step: Array, steps: Array) -> Array:
        warmup = jnp.maximum(self.warmup_steps, 1.0)
        factor = jnp.minimum(1.0, (step + 1) / warmup)
        left = jnp.minimum(1.0, (steps - step) / jnp.maximum(self.decay_fraction * steps, 1.0))
        if self.schedule == "linear":
            factor *= left
        elif self.schedule == "cosine":
            factor *= (1 - jnp.cos(jnp.pi * left)) / 2
        elif self.schedule == "inverse_sqrt":
            factor *= jnp.minimum(1.0, jnp.sqrt(warmup / (step + 1)))
        return self.learning_rate * factor

    def init(self, params: PyTree) -> PyTree:
        return self._preconditioner().init(params)

    def apply(self, params: PyTree, state: PyTree, gradient: PyTree, rate: Array) -> tuple[PyTree, PyTree]:
        if self.clip_norm:
            scale = self.clip_norm / jnp.maximum(optax.tree.norm(gradient), self.clip_norm)
            gradient = optax.tree.scale(scale, gradient)
        direction, state = self._preconditioner().update(gradient, state)

        def move(value: Array, change: Array) -> Array:
            return value - rate * (change + self.weight_decay * value if value.ndim > 1 else change)

        return jax.tree.map(move, params, direction), state

    def _preconditioner(self) -> optax.GradientTransformation:
        return optax.scale_by_adam(self.b1, self.b2) if self.name == "adamw" else optax.identity()
