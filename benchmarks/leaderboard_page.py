"""Rewrites the tables of docs/leaderboard.md from the stored summaries.

python benchmarks/leaderboard_page.py
"""

import json
import pathlib
import statistics
from typing import Any, NamedTuple

from pages import table, with_tables

PAGE = pathlib.Path(__file__).parents[1] / "docs/leaderboard.md"


class Column(NamedTuple):
    name: str
    title: str
    score: str
    in_distribution: str


_ACCURACY, _WORST = "test/accuracy", "test/worst_group_accuracy"
_OF_DOMAINS = (
    Column("sentiment_domains", "Left-out reviews", _ACCURACY, "test_id/accuracy"),
    Column("adaptation", "The same, with unlabelled text", _ACCURACY, "test_id/accuracy"),
    Column("time", "Later news", _ACCURACY, "validation/accuracy"),
)
_OF_SHORTCUTS = (
    Column("fever", "Symmetric FEVER", _ACCURACY, "test_id/accuracy"),
    Column("toxicity", "Toxicity", _WORST, _ACCURACY),
    Column("fine_tuned", "Toxicity, fine-tuned", _WORST, _ACCURACY),
    Column("preferences", "Preferences", _WORST, _ACCURACY),
    Column("sst2_shortcut", "Marked SST-2", _WORST, "test_id/accuracy"),
    Column("colored_mnist", "Colored MNIST", _WORST, "validation/accuracy"),
)
_COLUMNS = (*_OF_DOMAINS, *_OF_SHORTCUTS)
_TOLD = {
    "": "nothing",
    "unlabelled target text": "unlabelled text",
    **dict.fromkeys(("the kind of bias", "the words to hide"), "the cue"),
    "validation groups": "validation groups",
    **dict.fromkeys(("groups", "a confounder"), "groups"),
    "environments": "environments",
}
_ORDER = tuple(dict.fromkeys(_TOLD.values()))
_MARKS = {"erm": "", "balanced_erm": " g", "domain_balanced_erm": " e"}  # of the baseline that a difference is from

Summaries = dict[Column, dict[str, Any]]


def cell(row: dict[str, Any] | None, key: str) -> str:
    if not row:
        return ""
    figures = row[key]
    score = f"{figures['mean']:.3f} ± {figures['stderr']:.3f}"
    if "delta" not in figures:
        return score
    arrow = " " + "↓↑"[figures["delta"] > 0] if figures["p_holm"] < 0.05 else ""
    bold = "**" * ("↑" in arrow)
    return f"{bold}{score}{bold}<br>{figures['delta']:+z.3f}{_MARKS[row['baseline']]}{arrow}"


def methods(summaries: Summaries, columns: tuple[Column, ...], rule: str, most_told: str = _ORDER[-1]) -> str:
    """Returns the table of the methods that are told no more than `most_told`, in the columns that have the rule."""
    rows = {column: own for column in columns if (own := summaries[column]["rules"].get(rule))}
    told: dict[str, str] = {}
    for method, row in (item for own in rows.values() for item in own.items()):
        told.setdefault(method, _TOLD[row["uses"]])
    shown = [method for kind in _ORDER[: _ORDER.index(most_told) + 1] for method in told if told[method] == kind]
    return table(
        ["Method", "Training is told", *(column.title for column in rows)],
        [[f"`{m}`", told[m], *(cell(own.get(m), column.score) for column, own in rows.items())] for m in shown],
    )


def floors(summaries: Summaries) -> str:
    rows = []
    for column, one in summaries.items():
        keys, erm = (column.in_distribution, column.score), [*one["rules"].values()][-1]["erm"]
        scores = (one["floors"]["trivial"], one["floors"]["linear"], {key: erm[key]["mean"] for key in keys})
        pairs = [", ".join(f"{own[key]:.3f}" for key in keys) for own in scores]
        rows.append([f"[`{column.name}`](leaderboard/{column.name}.json)", *pairs])
    return table(["Column", "Trivial", "Linear model", "`erm`"], rows)


def margins(summaries: Summaries) -> str:
    rows = []
    for column, one in summaries.items():
        under_first_rule = next(iter(one["rules"].values()))
        figures = [row[column.score] for row in under_first_rule.values() if "delta" in row[column.score]]
        by_method = ([100 * own[key] for own in figures] for key in ("seeds_margin", "margin"))
        points = [f"{statistics.median(own):.1f} ({max(own):.1f})" for own in by_method]
        rows.append([f"`{column.name}`", str(figures[0]["seeds"]), *points, f"{one['runs']:,}", one["commit"]])
    return table(["Column", "Seeds", "Margin from the seeds", "Whole margin", "Runs", "Commit"], rows)


def rebuilt() -> str:
    summaries = {one: json.loads((PAGE.with_suffix("") / f"{one.name}.json").read_text()) for one in _COLUMNS}
    tables = {
        "floors": floors(summaries),
        "margins": margins(summaries),
        "domains": methods(summaries, _OF_DOMAINS, "last"),
        "with groups": methods(summaries, _OF_SHORTCUTS, "last_worst_group"),
        "without groups": methods(summaries, _OF_SHORTCUTS, "last", "the cue"),
    }
    return with_tables(PAGE, tables)


if __name__ == "__main__":
    PAGE.write_text(rebuilt())
