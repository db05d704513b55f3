"""A method's parts, with their settings."""

import dataclasses
import itertools
from collections.abc import Mapping

from robust_jax.algorithms.base import Algorithm
from robust_jax.algorithms.criterion import Criterion
from robust_jax.algorithms.parts import Part
from robust_jax.config.methods import METHODS
from robust_jax.readers.schema import TaskSchema, require
from robust_jax.stages.base import Stage


@dataclasses.dataclass(frozen=True)
class Assembly:
    parts: Mapping[str, Part]  # by name, in the order of `part_names`

    @property
    def algorithm(self) -> Algorithm:
        return next(part for part in self.parts.values() if isinstance(part, Algorithm))

    @property
    def criterion(self) -> Criterion:
        return next((part for part in self.parts.values() if isinstance(part, Criterion)), Criterion())

    @property
    def stages(self) -> list[tuple[str, Stage]]:
        """Each with the name of the part that it serves."""
        each = (
            (name, stage)
            for name, part in self.parts.items()
            for stage in (*(h() for h in METHODS[name].helpers), part)
        )
        return [(name, stage) for name, stage in each if isinstance(stage, Stage)]

    @property
    def augment(self) -> str:
        return next(filter(None, (METHODS[name].augment for name in self.parts)), "")

    @property
    def inferred(self) -> list[str]:
        """Which of `groups` and `environments` its stages infer, in order."""
        return [stage.infers for _, stage in self.stages if stage.infers]

    @property
    def needs(self) -> list[str]:
        """Which of them the data must give. The parts after a stage that infers either get what it inferred."""
        before = itertools.takewhile(lambda part: not (isinstance(part, Stage) and part.infers), self.parts.values())
        return list(dict.fromkeys(part.needs for part in before if part.needs))

    @property
    def uses(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (*self.needs, *(METHODS[name].uses for name in self.parts)))))

    def check_task(self, schema: TaskSchema, data: str) -> None:
        for name, part in self.parts.items():
            require(part.suits, name, data, schema)
