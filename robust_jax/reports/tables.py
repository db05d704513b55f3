"""The comparison as text, as CSV and as LaTeX."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
import tabulate

from robust_jax.core.storage import Path
from robust_jax.reports import splits
from robust_jax.reports.collect import Comparison, Findings, Winner, collect
from robust_jax.sweeps.selection import DESCRIPTIONS
from robust_jax.tasks import metrics

_FORMULA = re.compile(r"\s*[=+\-@](?![\d.]+$)")
_COLUMNS = ["dataset", "method", "split", "metric", "mean", "stderr", "seeds", "selection"]


def summary(findings: Findings) -> pd.DataFrame:
    rows = [
        (
            comparison.name,
            winner.method,
            *key.split("/"),
            *winner.summary(key),
            len(winner.values(key)),
            comparison.rule.name,
        )
        for comparison in findings.comparisons
        for winner in comparison.winners
        for key in winner.scores[0]
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def as_csv(table: pd.DataFrame, separator: str = ",") -> str:
    """A text that a spreadsheet would run as a formula gets a quote before it."""

    def harmless(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    return table.map(harmless).rename(columns=harmless).to_csv(sep=separator, index=False)


def as_text(findings: Findings) -> str:
    parts = [f"{caption(comparison)}\n{_grid(comparison, 'simple')}\n" for comparison in findings.comparisons]
    return "\n".join([*parts, *status(findings)])


def as_latex(findings: Findings) -> str:
    def table(comparison: Comparison) -> str:
        title = "".join(tabulate.LATEX_ESCAPE_RULES.get(character, character) for character in caption(comparison))
        body = _grid(comparison, "latex_booktabs").replace("±", r"$\pm$")
        return f"\\begin{{table}}\n\\centering\n\\caption{{{title}}}\n{body}\n\\end{{table}}\n"

    return "\n".join(["% Needs \\usepackage{booktabs}.", *map(table, findings.comparisons)])


def one_run(folder: Path) -> str:
    comparison = collect(folder).comparisons[0]
    results = comparison.winners[0].runs[0].results
    title = f"{comparison.name}, {results['method']}, seed {results['seed']}, step {results['step']}"
    notes = [*comparison.data["notes"], *filter(None, [augmentation_note(comparison.winners[0])])]
    return "\n".join([title, splits.as_text(results), *notes, *stage_notes(results.get("stages", {}))])


def stage_notes(stages: dict[str, dict[str, Any]]) -> list[str]:
    return [f"{name}: {key.replace('_', ' ')}: {value}" for name in stages for key, value in stages[name].items()]


def caption(comparison: Comparison) -> str:
    rule = comparison.rule.name
    return f"{comparison.name}. Selection: {DESCRIPTIONS.get(rule, f'the best checkpoint by {rule}')}."


def status(findings: Findings) -> list[str]:
    lines = [f"{folder} failed. {message}" for folder, message in findings.failures.items()]
    return [
        f"{findings.finished} of {findings.planned} runs have finished. Scores are means over seeds ± standard error.",
        *lines,
    ]


def augmentation_note(winner: Winner) -> str:
    counts = winner.runs[0].results.get("augmentation")
    if not counts:
        return ""
    recreated = ", ".join(f"{count:,} of `{split}`" for split, count in counts["recreated_inputs"].items())
    seed = winner.runs[0].trial.seed
    return f"{counts['name']} added {counts['added']:,} rows (seed {seed}), which recreate these inputs: {recreated}."


def spread(values: Sequence[float]) -> str:
    if not values:
        return ""
    mean, error = metrics.mean_and_error(list(values))
    return f"{mean:.3f}" if error is None else f"{mean:.3f} ± {error:.3f}"


def heading(key: str) -> str:
    split, _, metric = key.partition("/")
    return f"{split} {metric.replace('_', ' ')}"


def _grid(comparison: Comparison, style: str) -> str:
    columns = comparison.columns
    rows: list[list[Any]] = [
        [w.method, *(spread(w.values(key)) for key in columns), len(w.runs)] for w in comparison.winners
    ]
    return tabulate.tabulate(rows, ["method", *map(heading, columns), "seeds"], style, disable_numparse=True)
