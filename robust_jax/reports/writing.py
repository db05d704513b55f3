"""Writes a folder's report files."""

import pathlib
from typing import NamedTuple

import jinja2
import pandas as pd

from robust_jax import storage
from robust_jax.reports import details, tables
from robust_jax.reports.collect import Findings, collect


class Report(NamedTuple):
    text: str
    summary: pd.DataFrame


def write_report(folder: pathlib.Path) -> Report:
    findings = collect(folder)
    summary = tables.summary(findings)
    storage.write_text(folder / "summary.csv", tables.as_csv(summary))
    storage.write_text(folder / "summary.tex", tables.as_latex(findings))
    storage.write_text(folder / "report.html", _page(findings))
    return Report(tables.as_text(findings), summary)


def _page(findings: Findings) -> str:
    from robust_jax.reports import plots  # matplotlib is slow to import, and training does not need it

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("robust_jax.reports", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    return pages.get_template("report.html").render(findings=findings, tables=tables, details=details, plots=plots)
