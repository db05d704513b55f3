"""Reads one file in any layout that we know, and says which task it is for."""

import functools
import itertools
import pathlib
import re

import pandas as pd

from robust_jax.data import columns, files, tables
from robust_jax.data.settings import DataSettings
from robust_jax.errors import UserError

_SCAN_LINE = re.compile(r"IN:\s*(.*?)\s+OUT:\s*(\S.*)")
_COGS_LINE = re.compile(r"([^\t]+)\t([^\t]+)\t([^\t]+)")


def read_file(path: pathlib.Path, settings: DataSettings, training: bool = True) -> tuple[str, pd.DataFrame]:
    if files.suffix(path) in (".txt", ".tsv"):
        first = next(filter(None, map(str.strip, itertools.islice(files.read_lines(path, settings.encoding), 30))), "")
        if _SCAN_LINE.fullmatch(first):
            return "seq2seq", read_scan(path, settings)
        if (fields := _COGS_LINE.fullmatch(first)) and re.search(r" \( .+ \)", fields[2]):
            return "seq2seq", read_cogs(path, settings)
    table = tables.read_table(path, settings, functools.partial(columns.header_score, settings.columns))
    task = columns.task_of(table, settings.columns)
    return task, columns.assign_roles(table, str(path), settings.columns, task, training)


def read_scan(path: pathlib.Path, settings: DataSettings) -> pd.DataFrame:
    return _read_lines(path, settings, _SCAN_LINE, ["source", "target"], "IN: command OUT: actions")


def read_cogs(path: pathlib.Path, settings: DataSettings) -> pd.DataFrame:
    """Also the layout of ReCOGS and SLOG."""
    expected = "a sentence, a logical form and a case, separated by tabs"
    return _read_lines(path, settings, _COGS_LINE, ["source", "target", "case"], expected)


def _read_lines(
    path: pathlib.Path, settings: DataSettings, pattern: re.Pattern[str], names: list[str], expected: str
) -> pd.DataFrame:
    rows = {}
    for number, line in enumerate(files.read_lines(path, settings.encoding), 1):
        if line.strip():
            match = pattern.fullmatch(line.strip())
            if not match:
                raise UserError(f"{path}, line {number}: expected {expected}. Check that the file is not cut off.")
            rows[number] = [field.strip() for field in match.groups()]
    if not rows:
        raise UserError(f"{path} has no rows.")
    return pd.DataFrame(list(rows.values()), list(rows), names, dtype="str")
