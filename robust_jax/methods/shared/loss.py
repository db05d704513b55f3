"""An algorithm's loss, for a training loop of the user's own."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Float, Int, Shaped

from robust_jax.core.errors import unknown
from robust_jax.core.registry import Registry
from robust_jax.core.rng import DropoutRng
from robust_jax.core.shards import Shards
from robust_jax.core.types import ABSENT, Array, Batch, Count, Outputs, PyTree
from robust_jax.methods.shared.algorithm import Algorithm, Objective
from robust_jax.methods.shared.criterion import Criterion
from robust_jax.methods.shared.optimizer import Optimizer
from robust_jax.methods.shared.part import Start
from robust_jax.methods.shared.registry import METHODS
from robust_jax.methods.shared.step import Step, slots_of

_OF_LOGITS: Registry[Any] = Registry(
    "loss of logits alone",
    {name: METHODS[name] for name in ("erm", "group_dro", "irm", "vrex", "cvar_dro", "spectral_decoupling")},
)


class Loss:
    """Computes a method's objective as a pure function of logits.

    Restarting Adam's moments when IRM's or V-REx's annealing ends is left to the caller. `make_step` does that too.

    Args:
      method: `erm`, `group_dro`, `irm`, `vrex`, `cvar_dro` or `spectral_decoupling`.
      group_sizes: The training set's rows in each group or environment.
      axis: The batch axis's name under `pmap` or `shard_map`. The loss is then the whole batch's on every device, and
        gradients must be averaged.
      **settings: The method's config keys, without its name.
    """

    def __init__(
        self, method: str, group_sizes: Sequence[float] = (1,), axis: str | None = None, **settings: Any
    ) -> None:
        known = [field.name for field in dataclasses.fields(_OF_LOGITS[method])]
        if unknown_names := [name for name in settings if name not in known]:
            raise unknown(f"setting of {method}", unknown_names[0], known)
        self._algorithm: Algorithm = _OF_LOGITS[method](**settings)
        self._shards = Shards(axis)
        self._sizes = jnp.asarray(group_sizes, jnp.float32)

    def init(self) -> PyTree:
        return self._algorithm.init(Start(None, self._sizes, 0, 0, Optimizer(), ABSENT))

    def __call__(
        self,
        logits: Float[Array, "example classes"],
        labels: Shaped[Array, " example"],
        groups: Int[Array, " example"] | None = None,
        state: PyTree = None,
        step: Count | int = 0,
    ) -> Objective:
        """Returns the objective on one batch.

        Args:
          logits: Unnormalized scores.
          labels: Class indices, or real targets for one column of logits.
          groups: Each example's group or environment, numbered from 0.
          state: The result of `init` at the first step, and then the state of the last result.
          step: The global step, for annealing.
        """
        places = jnp.arange(len(labels))
        groups = 0 * places if groups is None else jnp.asarray(groups)
        batch = Batch(ABSENT, slots_of(groups, bool(self._algorithm.needs), self._shards), groups=groups)
        outputs = Outputs(jnp.asarray(logits), jnp.asarray(labels), places, jnp.ones(len(labels)), jnp.asarray(logits))
        context = Step(
            global_step=jnp.asarray(step),
            progress=ABSENT,
            group_sizes=self._sizes,
            batch=jax.tree.map(lambda x: x[None, None, None], batch),
            network=lambda *_: outputs,
            embedding_width=0,
            criterion=Criterion(),
            dropout_rng=DropoutRng(),
            optimizer=Optimizer(),
            learning_rate=ABSENT,
            shards=self._shards,
        )
        return self._algorithm.loss({"model": None}, self.init() if state is None else state, context)
