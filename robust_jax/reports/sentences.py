"""Writes the sentences of a report."""

import collections
import statistics
from collections.abc import Mapping
from typing import Any

from robust_jax.reports.collect import Findings, Winner
from robust_jax.reports.differences import Verdict
from robust_jax.reports.layout import Cell, Column, Table, heading, metric_name
from robust_jax.tasks.metrics import LONGER_WINS

MARKS = "↑ and ↓ mark a method that is better or worse than the baseline: one whose interval leaves out 0."


def status(findings: Findings) -> list[str]:
    count = f"{findings.finished} of {findings.planned} runs have finished."
    failures = [f"{folder} failed. {message}" for folder, message in findings.failures.items()]
    deleted = [
        f"{folder} has lost its predictions. Its scores count, but it is left out of the differences and examples."
        for folder in findings.without_predictions
    ]
    return [f"{count} Scores are means over seeds ± standard error.", *failures, *deleted]


def spread(cell: Cell) -> str:
    return f"{cell.mean:.3f}" if cell.error is None else f"{cell.mean:.3f} ± {cell.error:.3f}"


def mark(column: Column, method: str) -> str:
    return {1: " ↑", 0: "", -1: " ↓"}[column.direction(method)] + " !" * column.cells[method].flagged


def delta(verdict: Verdict) -> str:
    """Returns the difference and its interval, with enough digits to see on which side of 0 each bound is."""
    digits = next((n for n in range(3, 6) if all(round(x, n) or not x for x in verdict[1:3])), 6)
    return "{:+.{n}f} ({:+.{n}f} to {:+.{n}f})".format(*verdict[:3], n=digits)


def differences(table: Table) -> list[str]:
    """Returns sentences that say, for each main score, which methods differ significantly from the baseline."""
    sentences, baseline = [], table.first.baseline
    for column in table.judged:
        listed = collections.defaultdict(list)
        for method, cell in column.cells.items():
            if cell.verdict:
                listed[column.direction(method)].append(f"{method} {delta(cell.verdict)}")
        subject = f"average {metric_name(table.first.metric)}" if table.by_domain else heading(column.key)
        claims = {1: f"Better than {baseline}", -1: f"Worse than {baseline}", 0: f"Not shown to differ from {baseline}"}
        sentences += [
            f"{claim} in {subject}: {'; '.join(listed[way])}." for way, claim in claims.items() if listed[way]
        ]
    if sentences:
        seeds = min(len(cell.by_seed) for column in table.judged for cell in column.cells.values())
        over = "seeds and test rows" if seeds > 1 else "test rows alone, since one seed shows nothing of their spread"
        over = over if table.first.rule.name else "test rows"  # other programs' predictions have no seeds
        corrected = " They are widened by Holm's correction for the number of methods." * (len(table.methods) > 2)
        sentences.append(f"In brackets: 95% intervals of the paired difference, over {over}.{corrected} {MARKS}")
    return sentences


def warnings(table: Table) -> list[str]:
    """Returns a line for each method and kind of warning, with the message of the first run that has it."""
    places: dict[tuple[str, str], list[tuple[str, str]]] = collections.defaultdict(list)
    for comparison in table.comparisons:
        for winner in comparison.winners:
            for run in winner.runs:
                place = f"seed {run.trial.seed}" + f" without {comparison.test_environment}" * table.by_domain
                for warning in run.results.get("warnings", ()):
                    places[winner.method, warning["kind"]].append((place, warning["message"]))
    return [
        f"Warning (!) for {method}, {own[0][0]}{f' and {len(own) - 1} more runs' * (len(own) > 1)}: {own[0][1]}"
        for (method, _), own in places.items()
    ] + below_commonest(table)


def below_commonest(table: Table) -> list[str]:
    """Returns a warning that lists the test accuracies below that of knowing no text, if there are any."""
    parts = []
    for block, split in ((one, name) for one in table.blocks for name in one.comparison.test_splits):
        if scores := ", ".join(f"{method} {mean:.3f}" for method, mean in block.below_commonest(split).items()):
            place = f"{block.test_environment}, " * table.by_domain + f"`{split}`"
            parts.append(f"{place}: {scores}, against {block.commonest[split]:.3f}.")
    advice = ["If the labels are uneven, see sweep.metric=macro_f1."] * (table.first.metric == "accuracy")
    opening = "Warning (!): some accuracies are below that of always giving the commonest training label."
    return [" ".join([opening, *parts, *advice])] * bool(parts)


def majority(table: Table) -> str:
    """Returns a sentence on the accuracy of always giving the commonest label or the longer answer, or ""."""
    results, split = [one.winners[0].runs[0].results for one in table.comparisons], table.first.data["reported"]
    if LONGER_WINS.name in results[0]["metrics"] and table.first.is_headline:
        tests = [split, *table.first.data["extra_tests"]]
        means = {name: statistics.fmean(one["splits"][name][LONGER_WINS.name] for one in results) for name in tests}
        scores = ", ".join(f"{mean:.3f} on `{name}`" for name, mean in means.items())
        return f"Always preferring the longer answer has an accuracy of {scores}."
    each = [one.get("majority_accuracy", {}) for one in results]
    if not (all(each) and table.first.is_headline):
        return ""
    score = statistics.fmean(one[split] for one in each)
    return f"Always giving the commonest training label has an accuracy of {score:.3f} on `{split}`."


def length_notes(results: Mapping[str, Any]) -> list[str]:
    notes = [f"It stopped at step {results['stopped_at']:,}, out of patience."] if "stopped_at" in results else []
    notes += results.get("limitations", ())
    return notes + [f"It was extended from {steps:,} steps." for steps in results.get("extended_from", ())]


def stage_notes(stages: dict[str, dict[str, Any]]) -> list[str]:
    findings = ((name, key.replace("_", " "), value) for name in stages for key, value in stages[name].items())
    return [f"{name}: {key}: {_plainly(value)}" for name, key, value in findings]


def _plainly(value: Any, is_inner: bool = False) -> str:
    """Writes a stage's finding for a reader. Shares by name come out as a key such as `doremi.weights` takes them."""
    if isinstance(value, dict):
        text = ",".join(f"{name}={_plainly(one, True)}" for name, one in value.items())
    elif isinstance(value, list | tuple):
        text = "; ".join(_plainly(one, True) for one in value) or "none"
    else:
        return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)
    return f"({text})" if is_inner else text


def augmentation_note(winner: Winner) -> str:
    counts = winner.runs[0].results.get("augmentation")
    if not counts:
        return ""
    recreated = ", ".join(f"{count:,} of `{split}`" for split, count in counts["recreated_inputs"].items())
    seed = winner.runs[0].trial.seed
    return f"{counts['name']} added {counts['added']:,} rows (seed {seed}), which recreate these inputs: {recreated}."
