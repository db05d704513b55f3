"""The commands that make and read runs."""

import argparse
import pathlib

from robust_jax.config import files, schema
from robust_jax.config.values import as_text
from robust_jax.experiment import run
from robust_jax.reports import tables
from robust_jax.reports.writing import write_report
from robust_jax.sweeps.running import run_sweep


def train(arguments: argparse.Namespace) -> None:
    folder = _workdir(arguments)
    run.run(files.load_values(arguments.config, arguments.overrides), folder)
    print(f"{tables.one_run(folder)}\n\nResults and predictions are in {folder}")


def sweep(arguments: argparse.Namespace) -> int:
    failures = run_sweep(files.load_values(arguments.config, arguments.overrides), _workdir(arguments))
    report(arguments)
    return 1 if failures else 0


def report(arguments: argparse.Namespace) -> None:
    folder = _workdir(arguments)
    print(f"{write_report(folder).text}\nThe report is {folder / 'report.html'}")


def config(arguments: argparse.Namespace) -> None:
    values, fields = files.load_values(arguments.config, arguments.overrides), schema.fields()
    print(f"Shipped configs: {', '.join(files.shipped())}\n")
    for key, value in values.items():
        metadata = fields[key].metadata if key in fields else {}
        choices = f" One of: {', '.join(metadata['choices'])}." if metadata.get("choices") else ""
        print(f"{key} = {as_text(value)}\n    {metadata.get('doc', 'Searched by a sweep.')}{choices}")


def _workdir(arguments: argparse.Namespace) -> pathlib.Path:
    return pathlib.Path(arguments.workdir).expanduser()
