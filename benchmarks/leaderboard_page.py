"""Rewrites the tables of docs/leaderboard.md from the stored summaries.

python benchmarks/leaderboard_page.py
"""

import json
import pathlib
from typing import Any, NamedTuple

from pages import table, with_tables

PAGE = pathlib.Path(__file__).parents[1] / "docs/leaderboard.md"


class Column(NamedTuple):
    name: str
    title: str
    score: str
    in_distribution: str


_COLUMNS = (
    Column("sentiment_domains", "Left-out reviews", "test/accuracy", "test_id/accuracy"),
    Column("fever", "Symmetric FEVER", "test/accuracy", "test_id/accuracy"),
    Column("toxicity", "Toxicity, worst group", "test/worst_group_accuracy", "test/accuracy"),
    Column("sst2_shortcut", "Marked SST-2, worst group", "test/worst_group_accuracy", "test_id/accuracy"),
    Column("colored_mnist", "Colored MNIST, worst group", "test/worst_group_accuracy", "validation/accuracy"),
)
_TOLD = {"": "nothing", **dict.fromkeys(("groups", "environments", "a confounder"), "training groups")}
_ORDER = ("nothing", "the kind of bias", "validation groups", "training groups")

Summaries = dict[Column, dict[str, Any]]


def cell(figures: dict[str, float] | None) -> str:
    if not figures:
        return ""
    score = f"{figures['mean']:.3f} ± {figures['stderr']:.3f}"
    if "delta" not in figures:
        return score
    mark = " " + "↓↑"[figures["delta"] > 0] if figures["p_holm"] < 0.05 else ""
    bold = "**" * ("↑" in mark)
    return f"{bold}{score}{bold}{mark}<br>{figures['delta']:+.3f}"


def methods(summaries: Summaries, rule: str, most_told: str) -> str:
    """Returns the table of methods under a rule. A column with no groups to select by has only the rule `last`."""
    rows = {column: one["rules"].get(rule, one["rules"]["last"]) for column, one in summaries.items()}
    told = {method: _TOLD.get(row["uses"], row["uses"]) for own in rows.values() for method, row in own.items()}
    shown = [method for kind in _ORDER[: _ORDER.index(most_told) + 1] for method in told if told[method] == kind]
    return table(
        ["Method", "Training is told", *(column.title for column in rows)],
        [[f"`{m}`", told[m], *(cell(own.get(m, {}).get(column.score)) for column, own in rows.items())] for m in shown],
    )


def columns(summaries: Summaries) -> str:
    rows = []
    for column, one in summaries.items():
        scores = (one["floors"]["majority"], one["floors"]["linear"])
        erm = one["rules"]["last"]["erm"]
        pairs = [f"{own[column.in_distribution]:.3f}, {own[column.score]:.3f}" for own in scores]
        pairs.append(f"{erm[column.in_distribution]['mean']:.3f}, {erm[column.score]['mean']:.3f}")
        rows.append([f"[`{column.name}`](leaderboard/{column.name}.json)", *pairs, f"{one['runs']:,}", one["commit"]])
    return table(["Column", "Majority class", "Linear model", "`erm`", "Runs", "Commit"], rows)


def rebuilt() -> str:
    summaries = {one: json.loads((PAGE.with_suffix("") / f"{one.name}.json").read_text()) for one in _COLUMNS}
    tables = {
        "columns": columns(summaries),
        "with groups": methods(summaries, "last_worst_group", "training groups"),
        "without groups": methods(summaries, "last", "the kind of bias"),
    }
    return with_tables(PAGE, tables)


if __name__ == "__main__":
    PAGE.write_text(rebuilt())
