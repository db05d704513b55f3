"""Model selection: the rules, and the scores that each may look at."""

from typing import NamedTuple

from robust_jax.core.errors import UserError
from robust_jax.datasets.dataset import Dataset
from robust_jax.experiment.default_selection import score_of

DESCRIPTIONS = {
    "last": "the last checkpoint; among settings, the best on validation",
    "validation": "the best checkpoint and setting on validation",
    "worst_group": "the best checkpoint and setting on the worst validation group",
    "last_worst_group": "the last checkpoint; among settings, the best on the worst validation group",
    "leave_one_domain_out": "the last checkpoint; the setting that does best on left-out training environments",
    "oracle": "ORACLE: the last checkpoint; the setting that does best on the test split itself, so an upper bound",
}


class Rule(NamedTuple):
    name: str
    score: str  # `split/metric`, which ranks settings; empty if there is nothing to rank by
    checkpoint: str = "last"  # or the score that picks a run's checkpoint

    @property
    def uses_groups(self) -> bool:
        return goes_by_groups(self.score) or goes_by_groups(self.checkpoint)


def goes_by_groups(score: str) -> bool:
    return "/worst_group_" in score


def rule_for(name: str, dataset: Dataset, metric: str, several_settings: bool) -> Rule:
    if name == "oracle":
        return Rule(name, f"{dataset.reported}/{metric}")
    if name == "leave_one_domain_out":
        return Rule(name, f"holdout/{metric}")
    if "validation" not in dataset.splits:
        if name == "last" and not several_settings:
            return Rule(name, "")
        raise UserError(
            f"Selection by `{name}` needs a validation split here, and {dataset.name} has none. "
            "Set data.validation or data.validation_fraction."
        )
    if name in ("last", "validation"):
        score = f"validation/{metric}"
        return Rule(name, score, "last" if name == "last" else score)
    if not dataset.groups:
        raise UserError(f"Selection by `{name}` needs groups, and {dataset.name} has none. Set data.groups.")
    score = score_of("worst_group", dataset)
    return Rule(name, score, score if name == "worst_group" else "last")


def check_patience(rules: list[Rule]) -> None:
    """Refuses rules without groups after one whose worst group, under `patience`, would end the runs for them all."""
    if goes_by_groups(rules[0].checkpoint) and (free := [rule.name for rule in rules if not rule.uses_groups]):
        raise UserError(
            f"Under patience, the worst validation group would stop the runs, and `{free[0]}` claims to use no groups. "
            f"Put {free[0]} first in sweep.selection, or unset patience."
        )
