"""Lays out a report's tables, whether they become text, CSV, LaTeX or a page."""

import dataclasses
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from robust_jax.methods.shared.target_rows import TEST_TEXTS
from robust_jax.reports import differences
from robust_jax.reports.collect import Comparison, Findings
from robust_jax.reports.differences import Verdict, Verdicts
from robust_jax.reports.splits import is_below
from robust_jax.sweeps.selection import DESCRIPTIONS
from robust_jax.tasks import metrics

AVERAGE = "average"
_OUR_TITLES = (AVERAGE, "method", "seeds", "settings tried")
_WORDS = {"macro_f1": "macro-F1", "f1": "F1", "worst_group_": "worst-group ", "train_weighted_": "train-weighted "}


class Cell(NamedTuple):
    mean: float
    error: float | None  # the standard error over seeds
    by_seed: dict[int, float]
    verdict: Verdict | None = None  # against the baseline
    flagged: bool = False  # whether any of its runs has a warning, or its accuracy is below the commonest label's


@dataclasses.dataclass(frozen=True)
class Block:
    """Holds every score of the methods on one test domain, or their average over the domains."""

    comparison: Comparison  # for an average, the first domain's
    test_environment: str
    cells: dict[str, dict[str, Cell]]  # by `split/metric`, and by method
    commonest: dict[str, float]  # by split: the accuracy of always giving the commonest training label

    def below_commonest(self, split: str) -> dict[str, float]:
        """Returns the accuracies that are below it, by method."""
        cells = self.cells.get(f"{split}/accuracy", {})
        return {
            method: cell.mean for method, cell in cells.items() if is_below(cell.mean, self.commonest.get(split, 0))
        }

    def with_flags(self) -> "Block":
        flagged = {
            f"{split}/accuracy": {
                method: cell._replace(flagged=cell.flagged or method in self.below_commonest(split))
                for method, cell in self.cells.get(f"{split}/accuracy", {}).items()
            }
            for split in self.commonest
        }
        return dataclasses.replace(self, cells={key: flagged.get(key, cells) for key, cells in self.cells.items()})


class Column(NamedTuple):
    title: str
    key: str
    block: Block

    @property
    def cells(self) -> dict[str, Cell]:
        return self.block.cells.get(self.key, {})

    def direction(self, method: str) -> int:
        """Returns 1 if the method is shown to be better than the baseline, -1 if worse, and else 0."""
        verdict = self.cells[method].verdict if method in self.cells else None
        if not (verdict and verdict.holds):
            return 0
        return 1 if self.block.comparison.sign(self.key) * verdict.delta > 0 else -1


@dataclasses.dataclass(frozen=True)
class Table:
    caption: str
    columns: list[Column]
    judged: list[Column]  # those whose differences are put into words
    blocks: list[Block]

    @property
    def first(self) -> Comparison:
        return self.blocks[0].comparison

    @property
    def by_domain(self) -> bool:
        return bool(self.first.environments_in_turn)

    @property
    def comparisons(self) -> list[Comparison]:
        return list({id(block.comparison): block.comparison for block in self.blocks}.values())

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(winner.method for one in self.comparisons for winner in one.winners))


def tables_of(findings: Findings) -> list[Table]:
    together: dict[object, list[Comparison]] = {}
    for one in findings.comparisons:
        together.setdefault((one.name, one.rule.name) if one.environments_in_turn else id(one), []).append(one)
    return [_by_domain(own) if own[0].environments_in_turn else _by_score(own[0]) for own in together.values()]


def score_columns(block: Block) -> list[Column]:
    return [Column(heading(key), key, block) for key in block.comparison.columns]


def heading(key: str) -> str:
    split, _, metric = key.partition("/")
    return f"{'in-distribution' if split == 'test_id' else split} {metric_name(metric)}"


def metric_name(metric: str) -> str:
    for name, words in _WORDS.items():
        metric = metric.replace(name, words)
    return metric.replace("_", " ")


def _by_score(comparison: Comparison) -> Table:
    block = _block(comparison, differences.paired(comparison), _title(comparison.test_environment, []))
    columns = score_columns(block)
    main = [
        f"{comparison.data['reported']}/{one}" for one in (comparison.metric, f"worst_group_{comparison.own_metric}")
    ]
    caption = f"{comparison.name}. {_selection(comparison)}{_setting(comparison)}"
    return Table(caption, columns, [column for column in columns if column.key in main], [block])


def _by_domain(comparisons: list[Comparison]) -> Table:
    """Returns a table with a column for each left-out domain, and their average once every domain has its runs."""
    first, paired = comparisons[0], list(map(differences.paired, comparisons))
    names = [one.test_environment for one in comparisons]
    blocks = [
        _block(one, own, _title(one.test_environment, names)) for one, own in zip(comparisons, paired, strict=True)
    ]
    if is_whole := len(comparisons) == first.environments_in_turn:
        blocks.append(_average(blocks, differences.verdicts(differences.averaged(paired), first)))
    columns = [Column(block.test_environment, f"test/{first.metric}", block) for block in blocks]
    caption = f"{first.name}: {metric_name(first.metric)} on each left-out domain. {_selection(first)}{_setting(first)}"
    return Table(caption, columns, columns[-1:] * is_whole, blocks)


def _title(domain: str, domains: list[str]) -> str:
    """Returns a domain's name, marked as such if a column of ours has that name."""
    title = domain
    while title.casefold().replace("_", " ") in _OUR_TITLES or (title != domain and title in domains):
        title += " (domain)"
    return title


def _setting(comparison: Comparison) -> str:
    methods = ", ".join(winner.method for winner in comparison.winners if TEST_TEXTS in winner.uses)
    return f" Transductive: the unlabelled text of {methods} may include test texts." * bool(methods)


def _selection(comparison: Comparison) -> str:
    rule = comparison.rule.name
    by = f" by {metric_name(comparison.own_metric)}" * (comparison.metric != comparison.own_metric)
    return f"Selection{by}: {DESCRIPTIONS.get(rule, f'the best checkpoint by {rule}')}."


def _block(comparison: Comparison, paired: differences.ByScore, title: str) -> Block:
    verdicts = differences.verdicts(paired, comparison)
    cells: dict[str, dict[str, Cell]] = {}
    for winner in comparison.winners:
        flagged = any(run.results.get("warnings") for run in winner.runs)
        for key in winner.scores[0]:
            by_seed = {seed: one[key] for seed, one in zip(winner.seeds, winner.scores, strict=True) if key in one}
            verdict = verdicts.get(key, {}).get(winner.method)
            cells.setdefault(key, {})[winner.method] = Cell(*winner.summary(key), by_seed, verdict, flagged)
    recorded = comparison.winners[0].runs[0].results.get("majority_accuracy", {})
    commonest = {split: score for split, score in recorded.items() if score < 1}  # or the split has no other label
    return Block(comparison, title, cells, commonest).with_flags()


def _average(blocks: list[Block], verdicts: Verdicts) -> Block:
    """Returns the mean of the domains' means, with its error over the seeds that all domains have."""

    def cells_of(key: str) -> Iterator[tuple[str, Cell]]:
        for method in blocks[0].cells[key]:
            each = [block.cells[key][method] for block in blocks if method in block.cells.get(key, {})]
            if len(each) == len(blocks):
                seeds = [seed for seed in each[0].by_seed if all(seed in cell.by_seed for cell in each)]
                by_seed = {seed: statistics.fmean(cell.by_seed[seed] for cell in each) for seed in seeds}
                error = metrics.mean_and_error(list(by_seed.values()))[1] if by_seed else None
                mean, flagged = statistics.fmean(cell.mean for cell in each), any(cell.flagged for cell in each)
                yield method, Cell(mean, error, by_seed, verdicts.get(key, {}).get(method), flagged)

    splits = [split for split in blocks[0].commonest if all(split in block.commonest for block in blocks)]
    commonest = {split: statistics.fmean(block.commonest[split] for block in blocks) for split in splits}
    cells = {key: dict(cells_of(key)) for key in blocks[0].cells}
    return Block(blocks[0].comparison, AVERAGE, cells, commonest).with_flags()
