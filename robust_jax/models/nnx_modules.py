"""Runs a Flax NNX module as a pure function of its weights."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import PRNGKeyArray

from robust_jax.core.errors import UserError
from robust_jax.core.types import PyTree

BATCH_STATISTICS = (
    "Statistics of a batch depend on how it is split between devices and environments. Use LayerNorm or GroupNorm, "
    "or fix the statistics with use_running_average=True."
)


class PureModule:
    """Holds a module's structure and constants. The module itself is left as it is."""

    def __init__(self, module: nnx.Module) -> None:
        parts: Any = nnx.split(nnx.clone(module), nnx.Param, nnx.RngState, ...)
        self._graph, self.weights, self._streams, self._constants = parts

    @property
    def is_random(self) -> bool:
        return bool(jax.tree.leaves(self._streams))

    def evaluated(self, weights: PyTree, *inputs: Any) -> Any:
        """Runs the module without dropout."""
        module = nnx.merge(self._graph, weights, self._streams, self._constants, copy=True)
        module.eval()
        return module(*inputs)

    def trained(self, weights: PyTree, *inputs: Any, key: PRNGKeyArray | None = None) -> Any:
        """Runs the module in the mode that it was given in, with its random streams drawn from `key`."""
        module = nnx.merge(self._graph, weights, self._streams, self._constants, copy=True)
        for index, (_, stream) in enumerate(
            nnx.to_flat_state(nnx.state(module, nnx.RngKey)) if key is not None else ()
        ):
            keys = jax.random.split(jax.random.fold_in(key, index), stream.shape or 1)  # type: ignore[arg-type]
            stream.set_value(keys.reshape(stream.shape))
        before = _constants_of(module)
        outputs = module(*inputs)
        after = _constants_of(module)
        if changed := [name for name, value in before.items() if after.get(name) is not value]:
            raise UserError(f"The module changes its {changed[0]} as it runs, which is not kept. {BATCH_STATISTICS}")
        return outputs


def row_by_row(function: Any, keys: PRNGKeyArray, *inputs: PyTree) -> PyTree:
    """Calls `function(key, *inputs)` on batches of one row, so that a row's noise does not depend on its place."""

    def alone(key: PRNGKeyArray, *row: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x[0], function(key, *jax.tree.map(lambda x: jnp.asarray(x)[None], row)))

    return jax.vmap(alone)(keys, *inputs)


def _constants_of(module: nnx.Module) -> dict[str, Any]:
    state = nnx.state(module, nnx.Not(nnx.Any(nnx.Param, nnx.RngState, nnx.Intermediate)))
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in jax.tree.leaves_with_path(state)}
