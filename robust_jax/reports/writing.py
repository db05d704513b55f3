"""Writes a folder's report files."""

from typing import NamedTuple

import pandas as pd

from robust_jax.core import storage
from robust_jax.core.storage import Path
from robust_jax.reports import details, pages, plots, tables
from robust_jax.reports.collect import collect


class Report(NamedTuple):
    text: str
    summary: pd.DataFrame


def write_report(folder: Path) -> Report:
    findings = collect(folder)
    summary = tables.summary(findings)
    storage.write_text(folder / "summary.csv", tables.as_csv(summary.round(6)))
    storage.write_text(folder / "summary.tex", tables.as_latex(findings))
    page = pages.render("report.html", findings=findings, tables=tables, details=details, plots=plots)
    storage.write_text(folder / "report.html", page)
    return Report(tables.as_text(findings), summary)
