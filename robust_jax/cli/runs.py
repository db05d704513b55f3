"""The commands that make and read runs."""

import argparse

from robust_jax.cli import outputs
from robust_jax.config import files, schema
from robust_jax.config.values import as_text
from robust_jax.experiment import run
from robust_jax.reports import tables
from robust_jax.reports.writing import write_report
from robust_jax.sweeps.running import run_sweep


def train(arguments: argparse.Namespace) -> None:
    folder = outputs.workdir(arguments)
    run.run(files.load_values(arguments.config, arguments.overrides), folder)
    print(f"{tables.one_run(folder)}\n\nResults and predictions are in {folder}")


def sweep(arguments: argparse.Namespace) -> int:
    failures = run_sweep(files.load_values(arguments.config, arguments.overrides), outputs.workdir(arguments))
    report(arguments)
    return 1 if failures else 0


def refine(arguments: argparse.Namespace) -> None:
    path = outputs.new_table(arguments.out)
    rows, findings = run.refined_rows(
        files.load_values(arguments.config, arguments.overrides), outputs.workdir(arguments)
    )
    outputs.write(path, rows)
    print("\n".join(tables.stage_notes(findings)))


def report(arguments: argparse.Namespace) -> None:
    folder = outputs.workdir(arguments)
    print(f"{write_report(folder).text}\nThe report is {folder / 'report.html'}")


def config(arguments: argparse.Namespace) -> None:
    values, fields = files.load_values(arguments.config, arguments.overrides), schema.fields()
    print(f"Shipped configs: {', '.join(files.shipped())}\n")
    for key, value in values.items():
        metadata = fields[key].metadata if key in fields else {}
        choices = f" One of: {', '.join(metadata['choices'])}." if metadata.get("choices") else ""
        print(f"{key} = {as_text(value)}\n    {metadata.get('doc', 'Searched by a sweep.')}{choices}")
