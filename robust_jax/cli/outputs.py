"""Where commands write."""

import argparse
import pathlib

import pandas as pd

from robust_jax import storage
from robust_jax.errors import UserError
from robust_jax.reports import tables

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def workdir(arguments: argparse.Namespace) -> pathlib.Path:
    return pathlib.Path(arguments.workdir).expanduser()


def new_table(name: str | pathlib.Path) -> pathlib.Path:
    path = pathlib.Path(name).expanduser()
    if path.exists():
        raise UserError(f"{path} exists. Remove it, or use another --out.")
    if path.suffix.lower() not in (".jsonl", *_SEPARATORS):
        raise UserError(f"--out must end in .jsonl, .csv or .tsv, and {path.name} does not.")
    return path


def write(path: pathlib.Path, table: pd.DataFrame) -> None:
    if separator := _SEPARATORS.get(path.suffix.lower()):
        storage.write_text(path, tables.as_csv(table, separator))
    else:
        storage.write_table(path, table)
    print(f"{path}: {len(table):,} rows")
