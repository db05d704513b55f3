"""Formats the comparison as text and as CSV."""

import json
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
import tabulate

from robust_jax.core.storage import Path
from robust_jax.reports import details, layout, sentences, splits
from robust_jax.reports.collect import Findings, collect
from robust_jax.reports.differences import Verdict
from robust_jax.reports.layout import Column, Table

_FORMULA = re.compile(r"\s*[=+\-@](?![\d.]+$)")
_COLUMNS = ["dataset", "method", "split", "metric", "mean", "stderr", "seeds", "selection", "test_environment"]
_VERDICTS = {1: "better", 0: "not shown", -1: "worse"}
_COLUMNS_ACROSS = 7


def summary(tables: Sequence[Table]) -> pd.DataFrame:
    rows = [
        (
            *(table.first.name, method, *key.split("/"), cell.mean, cell.error, len(cell.by_seed)),
            *(table.first.rule.name, block.test_environment, *(cell.verdict or [None] * len(Verdict._fields))),
            *(_VERDICTS[Column("", key, block).direction(method)] if cell.verdict else "", cell.flagged),
        )
        for table in tables
        for block in table.blocks
        for method in table.methods
        for key, cells in block.cells.items()
        if (cell := cells.get(method))
    ]
    names = [*_COLUMNS, *Verdict._fields, "verdict", "flagged"]
    return pd.DataFrame(rows, columns=names).astype(dict.fromkeys(Verdict._fields, float))


def as_csv(table: pd.DataFrame, separator: str = ",") -> str:
    """Returns the table as CSV, with a quote before any text that a spreadsheet would run as a formula."""

    def harmless(cell: Any) -> Any:
        if isinstance(cell, list):
            return json.dumps(cell, ensure_ascii=False)
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    return table.map(harmless).rename(columns=harmless).to_csv(sep=separator, index=False)


def as_text(findings: Findings, tables: Sequence[Table]) -> str:
    return "\n".join([*map(one_table, tables), *sentences.status(findings)])


def one_table(table: Table) -> str:
    grids = "\n\n".join(_grid(table, columns) for columns in in_pieces(table.columns, _COLUMNS_ACROSS))
    if table.first.is_headline and not table.by_domain and (prompts := details.prompts(table.first)):
        grids += "\n\n" + tabulate.tabulate(prompts, "keys", disable_numparse=True, maxheadercolwidths=20)
    notes = filter(None, [sentences.majority(table), *sentences.differences(table), *sentences.warnings(table)])
    return "\n".join([table.caption, grids, "", *notes, ""]).replace("\n\n\n", "\n\n").rstrip() + "\n"


def in_pieces(columns: list[Column], most: int) -> list[list[Column]]:
    """Splits a wide table's columns into pieces of about equal size, with at most `most` in each."""
    count = -(-len(columns) // most)
    return [columns[len(columns) * piece // count : len(columns) * (piece + 1) // count] for piece in range(count)]


def one_run(folder: Path) -> str:
    findings = collect(folder)
    comparison, (table,) = findings.comparisons[0], layout.tables_of(findings)
    results = comparison.winners[0].runs[0].results
    title = f"{comparison.name}, {results['method']}, seed {results['seed']}, step {results['step']}"
    title += f", the best by {results['select']}" * (results["select"] != "last")
    notes = [sentences.majority(table), *comparison.data["notes"], sentences.augmentation_note(comparison.winners[0])]
    notes += [*sentences.length_notes(results), *sentences.stage_notes(results.get("stages", {}))]
    notes += [f"Warning: {warning['message']}" for warning in results.get("warnings", ())]
    return "\n".join([title, splits.as_text(results), *filter(None, notes)])


def _grid(table: Table, columns: list[Column]) -> str:
    def row(method: str) -> list[Any]:
        shown = (
            sentences.spread(c.cells[method]) + sentences.mark(c, method) if method in c.cells else "" for c in columns
        )
        seeds = (len(c.cells[method].by_seed) for c in table.columns if method in c.cells)
        return [method, *shown, min(seeds, default=0)]

    headers = ["method", *(column.title for column in columns), "seeds"]
    return tabulate.tabulate(map(row, table.methods), headers, disable_numparse=True, maxheadercolwidths=20)
