"""A method's parts, with their settings."""

import dataclasses
from collections.abc import Mapping

from robust_jax.algorithms.base import Algorithm
from robust_jax.algorithms.criterion import Criterion
from robust_jax.algorithms.parts import Part
from robust_jax.config.methods import METHODS
from robust_jax.core.errors import UserError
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
            (name, found)
            for name, part in self.parts.items()
            for found in (*(h() for h in METHODS[name].helpers), part)
        )
        return [(name, stage) for name, stage in each if isinstance(stage, Stage)]

    @property
    def augment(self) -> str:
        return next(filter(None, (METHODS[name].augment for name in self.parts)), "")

    @property
    def infers_groups(self) -> bool:
        return any(METHODS[name].infers_groups for name in self.parts)

    @property
    def needs(self) -> str | None:
        """What the data must give."""
        return (
            None
            if self.infers_groups
            else next(filter(None, (p.needs for p in reversed([*self.parts.values()]))), None)
        )

    @property
    def uses(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.needs, *(METHODS[name].uses for name in self.parts)))))

    def check_task(self, task: str, data: str) -> None:
        for name, part in self.parts.items():
            if task not in part.tasks:
                raise UserError(f"{name} is for {' or '.join(part.tasks)}, and {data} is for {task}.")
