"""Cached greedy and beam decoding, which stop as soon as every sequence has ended."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from robust_jax.core.types import MASKED, Array, Batch, Count, Logits, PyTree
from robust_jax.models.attention import KeyValues
from robust_jax.models.seq2seq import END, START

_SHORTEST_CACHE = 32  # tokens


class _Search(NamedTuple):
    position: Count
    tokens: Int[Array, "example*beam length"]
    previous: Int[Array, " example*beam"]
    scores: Float[Array, " example*beam"]  # log-probabilities, best first within an example
    ended: Bool[Array, " example*beam"]
    cache: PyTree


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Finds the likeliest output, with no length normalisation, for sources that lie one to a row."""

    network: nn.Module
    length: int
    beam: int = 1
    start_token: int = START
    end_token: int = END

    def __call__(self, params: PyTree, batch: Batch) -> dict[str, Array]:
        def run(method: str, *arguments: Any) -> Any:
            return self.network.apply({"params": params}, *arguments, method=method)

        beam = self.beam
        in_stages = jax.default_backend() == "cpu" and self.length > 2 * _SHORTEST_CACHE
        shortest = _SHORTEST_CACHE if in_stages else self.length
        constants, cache = run("start", batch.inputs, shortest)
        if beam > 1:
            constants, cache = jax.tree.map(lambda x: jnp.repeat(x, beam, 0) if jnp.ndim(x) else x, (constants, cache))
        constants = jax.lax.optimization_barrier(constants)  # or XLA transposes the source's keys at every step
        ended = jnp.repeat(batch.slots < 0, beam)

        def settled(search: _Search) -> Array:
            # Scores only fall, so an example is settled once its best hypothesis has ended.
            return search.ended[::beam].all()

        def best(search: _Search) -> dict[str, Array]:
            return {"tokens": search.tokens[::beam], "log_probability": search.scores[::beam]}

        def advance(search: _Search) -> _Search:
            logits, cache = run("step", search.previous, search.position, constants, search.cache)
            return self._extend(search._replace(cache=cache), jax.nn.log_softmax(logits))

        def finish(search: _Search, room: int) -> dict[str, Array]:
            """Each step reads the whole cache, so it starts short and doubles when it is full."""
            search = jax.lax.while_loop(lambda now: (now.position < room) & ~settled(now), advance, search)
            if room == self.length:
                return best(search)
            more = self.length if 3 * room >= self.length else 2 * room
            return jax.lax.cond(
                settled(search), best, lambda now: finish(now._replace(cache=_grown(now.cache, more)), more), search
            )

        first = _Search(
            position=jnp.int32(0),
            tokens=jnp.full((len(ended), self.length), self.end_token, jnp.int32),
            previous=jnp.full(len(ended), self.start_token, jnp.int32),
            scores=jnp.where(jnp.arange(len(ended)) % beam == 0, 0.0, MASKED),
            ended=ended,
            cache=cache,
        )
        grows = any(map(_is_attention, jax.tree.leaves(cache, _is_attention)))
        return finish(first, shortest if grows else self.length)

    def _extend(self, search: _Search, log_probabilities: Logits) -> _Search:
        classes = log_probabilities.shape[-1]
        only_end = jnp.where(jnp.arange(classes) == self.end_token, 0.0, MASKED)
        log_probabilities = jnp.where(search.ended[:, None], only_end, log_probabilities)
        if self.beam == 1:
            chosen, scores = log_probabilities.argmax(axis=-1), search.scores + log_probabilities.max(axis=-1)
        else:
            candidates = (search.scores[:, None] + log_probabilities).reshape(-1, self.beam * classes)
            scores, best = jax.lax.top_k(candidates, self.beam)
            parents = (jnp.arange(len(best))[:, None] * self.beam + best // classes).ravel()
            tokens, cache = jax.tree.map(lambda x: x[parents], (search.tokens, search.cache))
            search = search._replace(tokens=tokens, cache=cache)
            chosen, scores = (best % classes).ravel(), scores.ravel()
        chosen = chosen.astype(jnp.int32)
        tokens = search.tokens.at[:, search.position].set(chosen)
        return _Search(search.position + 1, tokens, chosen, scores, chosen == self.end_token, search.cache)


def _is_attention(part: PyTree) -> bool:
    return isinstance(part, KeyValues)


def _grown(cache: PyTree, length: int) -> PyTree:
    def grow(part: PyTree) -> PyTree:
        if not _is_attention(part):
            return part
        return KeyValues(*(jnp.pad(x, ((0, 0), (0, 0), (0, length - x.shape[2]), (0, 0))) for x in part))

    return jax.tree.map(grow, cache, is_leaf=_is_attention)
