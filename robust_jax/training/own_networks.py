"""Runs the user's own network for a step, and refuses one whose dropout or batch statistics would go wrong."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.extend.core
import jax.numpy as jnp
from flax import nnx, struct
from jaxtyping import PRNGKeyArray

from robust_jax.core.errors import UserError, quoted
from robust_jax.core.shards import Shards
from robust_jax.core.types import Array, Batch, Count, Logits, Outputs, PyTree, widened
from robust_jax.models.nnx_modules import BATCH_STATISTICS, PureModule, row_by_row
from robust_jax.training.own_batches import Faults

_ROUNDING = 0.02  # of the largest logit, which leaves room for bfloat16
_DRAWS = ("random_bits", "rng_bit_generator", "threefry2x32")


class _NoFeatures(struct.PyTreeNode):
    """Stands for the features, and knows only how many rows they have."""

    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __jax_array__(self, *_: Any) -> Array:
        raise UserError("This method reads `features`, and make_step has only a network's logits.")

    __getitem__ = __pow__ = __mul__ = __sub__ = __matmul__ = __jax_array__


class Network:
    def __init__(self, apply_fn: Any, with_key: bool) -> None:
        if not callable(apply_fn):
            raise UserError(f"apply_fn must be a function to logits or an NNX module, not {quoted(apply_fn)}.")
        self._module = PureModule(apply_fn) if isinstance(apply_fn, nnx.Module) else None
        self._function, self.is_random = apply_fn, self._module.is_random if self._module else with_key

    def trainable(self, params: PyTree) -> PyTree:
        """Returns the params, if all of them are weights to train."""
        if self._module and isinstance(params, nnx.Module):
            params = nnx.state(params, nnx.Param)
        for path, x in jax.tree.leaves_with_path(params, is_leaf=lambda x: isinstance(x, nnx.Variable)):
            name = f"params{jax.tree_util.keystr(path)}"
            is_statistic = isinstance(x, nnx.BatchStat) or "batch_stats" in name
            is_other = isinstance(x, nnx.Variable) and not isinstance(x, nnx.Param)
            if is_statistic or is_other or not all(map(_is_real, jax.tree.leaves(x))):
                raise UserError(
                    f"{name} is no weight to train. Give init only real weights, and let apply_fn close over the rest; "
                    "or give an NNX module itself as apply_fn."
                )
        if not jax.tree.leaves(params):
            raise UserError("The params hold no arrays, so there is nothing to train.")
        return jax.tree.map(jnp.asarray, params)

    def classes(self, params: PyTree, inputs: PyTree, labels: Array) -> int:
        """Returns the number of logits, which is 1 for real targets, after checking them against the labels."""
        rows, key = len(labels), jax.random.key(0)
        program, logits = jax.make_jaxpr(self._logits, return_shape=True)(params, inputs, jax.random.split(key, rows))
        if not self.is_random and any(name in _DRAWS for name in _primitives(program.jaxpr)):
            raise UserError(
                "apply_fn draws random numbers from a key of its own, so dropout would have one mask for ever. Pass "
                "with_key=True and use the key that it then gets, or give an NNX module itself as apply_fn."
            )
        shape, is_real = getattr(logits, "shape", None), _is_real(labels)
        if not (shape in ((rows,), (rows, 1)) if is_real else shape and shape == (rows, max(shape[-1], 2))):
            wanted = "real targets need one column" if is_real else "class indices need a column for each class"
            raise UserError(
                f"apply_fn must give logits [row, class] for {rows} rows, and it gives {shape or quoted(logits)}. The "
                f"labels are {labels.dtype}: {wanted}."
            )
        return 1 if is_real else int(logits.shape[1])

    def faults(self, params: PyTree, inputs: PyTree, step: Count, shards: Shards) -> Faults:
        """Tests, at steps 0, 1, 2, 4, 8 and so on, whether the first row's logits depend on the other rows."""
        key = jax.random.key(0) if self.is_random else None

        def differs() -> Array:
            alone = jax.tree.map(lambda x: jnp.broadcast_to(x[:1], x.shape), inputs)
            among_others, among_copies = (widened(self._call(params, rows, key)) for rows in (inputs, alone))
            scale = jnp.abs(among_others).max(where=jnp.abs(among_others) < 1e4, initial=0)  # masked logits aside
            return jnp.asarray(shards.sum(1 * (jnp.abs(among_others - among_copies)[0] > _ROUNDING * scale).any()) > 0)

        found = jax.lax.cond(step & (step - 1) == 0, differs, lambda: jnp.asarray(False))
        return {f"A row's logits depend on the other rows. {BATCH_STATISTICS}": found}

    def outputs(self, params: PyTree, block: Batch, key: PRNGKeyArray) -> Outputs:
        rows, keys = jnp.arange(len(block.slots)), jax.vmap(jax.random.fold_in, (None, 0))(key, block.columns["row"])
        logits = widened(self._logits(params, block.columns["inputs"], keys)).reshape(len(rows), -1)
        features: Any = _NoFeatures(rows)
        return Outputs(logits, block.labels, rows, jnp.ones(len(rows), logits.dtype), features)

    def _logits(self, params: PyTree, inputs: PyTree, keys: PRNGKeyArray) -> Logits:
        if self.is_random:
            return row_by_row(lambda key, row: self._call(params, row, key), keys, inputs)
        return self._call(params, inputs, None)

    def _call(self, params: PyTree, inputs: PyTree, key: PRNGKeyArray | None) -> Any:
        if self._module:
            return self._module.trained(params, inputs, key=key)
        return self._function(params, inputs) if key is None else self._function(params, inputs, key)


def firm_copy(x: Any) -> Array:
    return jnp.copy(x) if jnp.issubdtype(jnp.result_type(x), jax.dtypes.prng_key) else jnp.array(x, jnp.result_type(x))


def _is_real(x: Any) -> bool:
    return isinstance(x, float) or (hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.inexact))


def _primitives(program: jax.extend.core.Jaxpr) -> Iterator[str]:
    for equation in program.eqns:
        yield equation.primitive.name
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from _primitives(inner)
