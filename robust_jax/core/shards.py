"""The only place with collectives."""

import dataclasses

import jax

from robust_jax.core.types import PyTree


@dataclasses.dataclass(frozen=True)
class Shards:
    """The devices that share a batch. Under `jit` there is no axis: arrays are global and these are identities."""

    axis: str | None = None

    @property
    def count(self) -> int:
        return 1 if self.axis is None else int(jax.lax.axis_size(self.axis))

    def sum(self, tree: PyTree) -> PyTree:
        return tree if self.axis is None else jax.lax.psum(tree, self.axis)

    def mean(self, tree: PyTree) -> PyTree:
        return tree if self.axis is None else jax.lax.pmean(tree, self.axis)
