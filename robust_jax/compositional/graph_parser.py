"""A parser that tags each word, and points from each head to its dependents.

A tagger that sees three words finds the nodes, and the words that a noun absorbs: its article and its modifiers. The
verbs' roles are then read off the skeleton that remains, in which all nouns and names look alike. So a role depends
neither on which noun fills it nor on how long that noun's phrase is.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Bool, Float

from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import MASKED, Array, Batch, Hidden, Outputs, TokenInts, Tokens
from robust_jax.models import cells, pooling
from robust_jax.models.encoder import perturbed
from robust_jax.models.settings import ModelSettings

OTHER, NAME, DEFINITE, INDEFINITE, VERB = range(5)
_KINDS = 5
_WINDOW = 3
_FARTHEST = 6  # longer distances look alike


class _Pointers(nn.Module):
    """Class 0 is no dependent."""

    roles: int

    @nn.compact
    def __call__(
        self, heads: Hidden, dependents: Hidden, places: TokenInts, allowed: Bool[Array, "row head dependent"]
    ) -> Float[Array, "row head role 1+dependent"]:
        width = heads.shape[-1]
        distances = jnp.clip(places[:, None, :] - places[:, :, None], -_FARTHEST, _FARTHEST) + _FARTHEST
        by_distance = nn.Dense(width, use_bias=False)(nn.one_hot(distances, 2 * _FARTHEST + 1))
        pairs = nn.relu(nn.Dense(width)(heads)[:, :, None] + nn.Dense(width)(dependents)[:, None] + by_distance)
        scores = jnp.where(allowed[..., None], nn.Dense(self.roles)(pairs), MASKED)
        return jnp.pad(scores.swapaxes(2, 3), ((0, 0), (0, 0), (0, 0), (1, 0)))


class GraphParser(nn.Module):
    """Sentences lie one to a row. Training follows the true tags, and `parse` its own."""

    settings: ModelSettings
    vocabulary_size: int
    noun_roles: int
    verb_roles: int

    def setup(self) -> None:
        width = self.settings.width
        self.words = nn.Embed(self.vocabulary_size, width, embedding_init=nn.initializers.normal(0.3))
        self.kinds = nn.Embed(_KINDS, width, embedding_init=nn.initializers.normal(0.3))
        self.window = nn.Conv(width, (_WINDOW,), padding="CAUSAL")
        self.tagger = nn.Dense(_KINDS + 2)
        self.skeleton = cells.Bidirectional("gru", width // 2)
        self.modifiers, self.arguments = _Pointers(self.noun_roles), _Pointers(self.verb_roles)

    @property
    def embedding_width(self) -> int:
        return self.settings.width

    def __call__(self, batch: Batch, dropout_rng: DropoutRng) -> Outputs:
        tokens = batch.inputs
        extras, dropout_rng = tokens.extras, dropout_rng.per_token(tokens)
        hidden = dropout_rng.chance(self.settings.word_dropout, -1) & (extras["kinds"] != OTHER)
        x, local, tags = self._tag(tokens.replace(ids=jnp.where(hidden, extras["shapes"], tokens.ids)), dropout_rng)
        edges = self._edges(x, local, extras["kinds"], extras["absorbed"] == 1, tokens, dropout_rng)
        classes = max(_KINDS, edges.shape[-1])
        parts = (tags[..., None, :_KINDS], tags[..., None, _KINDS:], edges)
        padded = [jnp.pad(p, [(0, 0)] * 3 + [(0, classes - p.shape[-1])], constant_values=MASKED) for p in parts]
        names = ["kinds", "absorbed", *(f"dependent_{role}" for role in range(edges.shape[2]))]
        targets = jnp.stack([extras[name] for name in names], axis=-1)
        weights = (tokens.segments >= 0) / jnp.maximum(pooling.spread(tokens.lengths, tokens), 1) / len(names)
        return Outputs(
            logits=jnp.concatenate(padded, axis=2).reshape(-1, classes),
            targets=targets.ravel(),
            owners=jnp.repeat(jnp.maximum(tokens.segments, 0).ravel(), len(names)),
            weights=jnp.repeat(weights.ravel(), len(names)),
            features=pooling.mean(local, tokens),
        )

    def parse(self, tokens: Tokens) -> dict[str, Array]:
        """`kinds` [row, word], and `dependents` [row, word, role] with -1 for none."""
        x, local, tags = self._tag(tokens, DropoutRng())
        kinds, absorbed = tags[..., :_KINDS].argmax(axis=-1), tags[..., _KINDS:].argmax(axis=-1) == 1
        return {
            "kinds": kinds,
            "dependents": self._edges(x, local, kinds, absorbed, tokens, DropoutRng()).argmax(axis=-1) - 1,
        }

    def _tag(self, tokens: Tokens, dropout_rng: DropoutRng) -> tuple[Array, Array, Array]:
        x = dropout_rng.drop(perturbed(self.words(tokens.ids), tokens), 0)
        local = dropout_rng.drop(nn.relu(self.window(x)), 1)
        return x, local, self.tagger(local)

    def _edges(
        self, x: Hidden, local: Hidden, kinds: TokenInts, absorbed: Array, tokens: Tokens, dropout_rng: DropoutRng
    ) -> Array:
        node = (kinds != OTHER) & (tokens.segments >= 0)
        nominal = node & (kinds != VERB)
        kind = self.kinds(jnp.where(nominal, NAME, kinds))
        modifiers = self.modifiers(kind, local, tokens.positions, nominal[:, :, None] & nominal[:, None])
        states = dropout_rng.drop(self.skeleton(kind + jnp.where(nominal[..., None], 0, x), tokens, absorbed), 2)
        allowed = (kinds == VERB)[:, :, None] & (node & ~absorbed)[:, None]
        return jnp.concatenate(
            [modifiers, self.arguments(states, states, jnp.cumsum(~absorbed, axis=1), allowed)], axis=2
        )
