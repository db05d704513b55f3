"""Reads a module's weights without tracing their initialisers again."""

from typing import Any


class QuickWeights:
    """Mixes into a Flax module whose initialisers take the shape first.

    Flax traces a weight's initialiser at each use, only to check its shape. That is a tenth of the tracing of a step.
    """

    def param(self: Any, name: str, init_fn: Any, *arguments: Any, **options: Any) -> Any:
        weight = self.get_variable("params", name)
        if weight is not None and weight.shape == tuple(arguments[0]):
            return weight
        return super().param(name, init_fn, *arguments, **options)  # type: ignore[misc]
