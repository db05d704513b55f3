"""Gives a step a table of only those embedding rows that its batch holds, where that changes no result.

That holds under lazy Adam, and where no moments last from step to step: the other rows then at most decay.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from robust_jax.core import fingerprints
from robust_jax.core.shards import Shards
from robust_jax.core.types import Array, Batch, PyTree, flat, nested
from robust_jax.methods.shared.algorithm import Algorithm, TrainState
from robust_jax.methods.shared.given_optimizer import GivenOptimizer
from robust_jax.methods.shared.optimizer import Optimizer
from robust_jax.models.heads import Head

_LARGEST_SHARE = 0.25  # of the table; more rows take longer to copy than the whole does to update


class RowsInUse:
    """Narrows the table to a row for each token of the global batch. Equal tokens all read the same one of theirs."""

    def __init__(
        self, network: nn.Module, algorithm: Algorithm, train_state: TrainState, batch: Batch, shards: Shards
    ) -> None:
        assert isinstance(network, Head)
        self._network, self._train_state, self._batch = network, train_state, batch
        self._path, size, self._keeps_moments = _path(network), network.encoder.vocabulary_size, algorithm.keeps_moments
        self._ids = jnp.concatenate([shards.gather(ids).ravel() for ids in _lookups(network, batch).values()])
        places = jnp.arange(len(self._ids))
        self._place_of = jnp.zeros(size, places.dtype).at[self._ids].max(places)
        self._written = jnp.where(self._place_of[self._ids] == places, self._ids, size)

    @staticmethod
    def suit(
        network: nn.Module,
        algorithm: Algorithm,
        optimizer: Optimizer,
        train_state: TrainState,
        batch: Batch,
        shards: Shards,
    ) -> bool:
        """Tells whether narrowing saves time and changes no result. A user's code may use the table in any way."""
        is_blind = fingerprints.is_built_in(type(algorithm)) and not algorithm.counts_weights
        spares_rows = (optimizer.is_lazy or not algorithm.keeps_moments) and not isinstance(optimizer, GivenOptimizer)
        if not (spares_rows and is_blind and isinstance(network, Head)) or shards.split_weights or optimizer.l2:
            return False
        if not (optimizer.is_lazy or fingerprints.is_built_in(type(network.encoder))):
            return False
        tokens = sum(ids.size for ids in _lookups(network, batch).values()) * shards.count
        return _path(network) in flat(train_state.params) and tokens < _LARGEST_SHARE * network.encoder.vocabulary_size

    def narrowed(self) -> tuple[nn.Module, TrainState, Batch]:
        network, tokens = self._network, self._batch.inputs
        places = {name: self._place_of[ids] for name, ids in _lookups(network, self._batch).items()}
        tokens = tokens.replace(ids=places.pop("ids", tokens.ids), extras=tokens.extras | places)
        rows = [table.at[self._ids].get(mode="promise_in_bounds") for table in self._tables(self._train_state)]
        if not self._keeps_moments:  # no token reads a last row of ones, so it comes to hold the decay
            rows = [jnp.pad(rows[0], ((0, 1), (0, 0)), constant_values=1)]
        narrow = network.clone(encoder=network.encoder.clone(vocabulary_size=len(rows[0])))
        return narrow, self._with_tables(self._train_state, rows), self._batch.replace(inputs=tokens)

    def widened(self, updated: TrainState) -> TrainState:
        def written(tables: list[Array]) -> list[Array]:
            pairs = zip(tables, self._tables(updated)[-len(tables) :], strict=True)
            return [whole.at[self._written].set(rows, mode="drop") for whole, rows in pairs]

        if not self._keeps_moments:
            (whole,), (rows,) = self._tables(self._train_state), self._tables(updated)
            return self._with_tables(updated, [(whole * rows[-1]).at[self._written].set(rows[:-1], mode="drop")])
        table, *moments = written(self._tables(self._train_state))
        # A method that restarts Adam does so for all rows. A loop of 0 or 1 iterations does that in place.
        count = self._train_state.optimizer_state.count  # while it is 0, so are the moments
        restarts = ((count > 0) & (updated.optimizer_state.count <= count)).astype(jnp.int32)
        moments = jax.lax.fori_loop(0, restarts, lambda _, both: written([0 * one for one in both]), moments)
        return self._with_tables(updated, [table, *moments])

    def _tables(self, train_state: TrainState) -> list[Array]:
        return [flat(tree)[self._path] for tree in self._like_weights(train_state)]

    def _with_tables(self, train_state: TrainState, tables: list[Array]) -> TrainState:
        pairs = zip(self._like_weights(train_state), tables, strict=True)
        params, *moments = (nested(flat(tree) | {self._path: table}) for tree, table in pairs)
        state = train_state.optimizer_state
        if moments:
            state = state._replace(mu=moments[0], nu=moments[1])
        return train_state.replace(params=params, optimizer_state=state)

    def _like_weights(self, train_state: TrainState) -> tuple[PyTree, ...]:
        state = train_state.optimizer_state
        return (train_state.params, state.mu, state.nu) if self._keeps_moments else (train_state.params,)


def _path(network: Head) -> str:
    return f"model/encoder/{network.encoder.table}"


def _lookups(network: Head, batch: Batch) -> dict[str, Array]:
    return {name: {"ids": batch.inputs.ids, **batch.inputs.extras}[name] for name in network.encoder.lookups}
