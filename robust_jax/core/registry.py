"""Named things that users can add to."""

from typing import TypeVar

from robust_jax.core.errors import unknown

T = TypeVar("T")


class Registry(dict[str, T]):
    """A dict whose missing key is a user's mistake."""

    def __init__(self, kind: str, entries: dict[str, T] | None = None) -> None:
        super().__init__(entries or {})
        self.kind = kind

    def __missing__(self, name: str) -> T:
        raise unknown(self.kind, name, self)
