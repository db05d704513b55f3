"""The commands that make and read runs."""

import argparse
import collections

from robust_jax.cli import outputs
from robust_jax.config import files, schema
from robust_jax.config.values import as_text
from robust_jax.core import hosts, storage
from robust_jax.core.errors import UserError
from robust_jax.experiment import record, run
from robust_jax.reports import tables
from robust_jax.reports.writing import write_report
from robust_jax.sweeps import manifest, running


def train(arguments: argparse.Namespace) -> None:
    if arguments.coordinator:
        hosts.join(arguments.coordinator, arguments.processes, arguments.process)
    elif arguments.processes is not None or arguments.process is not None:
        raise UserError("--processes and --process need --coordinator.")
    folder = outputs.workdir(arguments)
    run.run(files.load(arguments.config, arguments.overrides), folder)
    if hosts.is_lead():
        print(f"{tables.one_run(folder)}\n\nResults and predictions are in {folder}")


def sweep(arguments: argparse.Namespace) -> int:
    config, folder = files.load(arguments.config, arguments.overrides), outputs.workdir(arguments)
    if arguments.plan:
        print(
            f"{running.plan_sweep(config, folder):,} trials are left. {folder / 'commands.txt'} has a command for each."
        )
        return 0
    running.run_sweep(config, folder)
    report(arguments)
    return int("failed" in manifest.states(folder).values())


def work(arguments: argparse.Namespace) -> int:
    return int(running.work(outputs.workdir(arguments), arguments.trial, arguments.share) > 0)


def status(arguments: argparse.Namespace) -> int:
    folder = outputs.workdir(arguments)
    states = {".": manifest.state(folder)} if (folder / record.NAME).exists() else manifest.states(folder)
    counts = collections.Counter(states.values())
    print(", ".join(f"{counts[state]:,} {state}" for state in manifest.STATES))
    for name, state in states.items():
        if state == "failed":
            print(f"failed: {name}. {manifest.failure(folder / name)}")
        elif state == "running":
            logged = list(storage.read_lines(path)) if (path := folder / name / "metrics.jsonl").exists() else []
            print(f"running: {name}, at step {logged[-1]['step'] if logged else 0:,}")
    return int(counts["failed"] > 0)


def refine(arguments: argparse.Namespace) -> None:
    path = outputs.new_table(arguments.out)
    rows, findings = run.refined_rows(files.load(arguments.config, arguments.overrides), outputs.workdir(arguments))
    outputs.write(path, rows)
    print("\n".join(tables.stage_notes(findings)))


def report(arguments: argparse.Namespace) -> None:
    folder = outputs.workdir(arguments)
    print(f"{write_report(folder).text}\nThe report is {folder / 'report.html'}")


def config(arguments: argparse.Namespace) -> None:
    values, fields = files.load(arguments.config, arguments.overrides).values, schema.fields()
    print(f"Shipped configs: {', '.join(files.shipped())}\n")
    for key, value in values.items():
        metadata = fields[key].metadata if key in fields else {}
        choices = f" One of: {', '.join(schema.choices_of(key))}." if metadata and schema.choices_of(key) else ""
        print(f"{key} = {as_text(value)}\n    {metadata.get('doc', 'Searched by a sweep.')}{choices}")
