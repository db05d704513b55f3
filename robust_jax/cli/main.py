"""`robust-jax`: parses a command, and turns mistakes into messages. It imports JAX only once a command needs it."""

import argparse
import importlib
import sys
from typing import Any, NoReturn

from absl import app
from absl.flags import argparse_flags

from robust_jax.cli import process
from robust_jax.errors import DivergedError, UserError

_OVERRIDE = "--config."
_OVERRIDES = "Any config key can be set with --config.KEY=VALUE. `robust-jax config` lists the keys."


class _Parser(argparse_flags.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See `{self.prog} --help`.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="robust-jax", description="Train and compare NLP models under distribution shift.", allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, parent: Any = commands, keys: bool = False) -> argparse.ArgumentParser:
        found: argparse.ArgumentParser = parent.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=_OVERRIDES if keys else None,
            allow_abbrev=False,
            inherited_absl_flags=None,
        )
        found.set_defaults(takes_keys=keys)
        return found

    for name, summary in (
        ("train", "Make one run. The same command again resumes it."),
        ("sweep", "Run methods x settings x seeds, then write the report. The same command again resumes it."),
    ):
        training = command(name, summary, keys=True)
        training.add_argument("--config", required=True, help="a shipped config or a file, with an optional :argument")
        training.add_argument("--workdir", required=True, help="the folder for everything that the command writes")
    report = command("report", "Write tables and plots from whatever has finished.")
    report.add_argument("--workdir", required=True, help="a sweep's or a run's folder")
    config = command("config", "List the shipped configs, and every key with its value and meaning.", keys=True)
    config.add_argument("--config", default="custom", help="the config whose values to show")

    data = command("data", "List, export, measure and split data sets.")
    actions = data.add_subparsers(dest="action", required=True, metavar="ACTION")
    command("list", "List the catalogue.", actions)
    export = command("export", "Write a data set's splits as <split>.jsonl.", actions, keys=True)
    divergence = command(
        "divergence", "Measure atom and compound divergence from the training split.", actions, keys=True
    )
    split = command("split", "Split a training set for maximum compound divergence.", actions, keys=True)
    for action in (export, divergence, split):
        action.add_argument("name", metavar="NAME", help="a catalogue entry, tfds:NAME, or a file")
    for action in (export, split):
        action.add_argument("--out", required=True, help="the folder to write to")
    split.add_argument("--test_fraction", type=float, default=0.2, help="the share of rows for the test split")
    return parser


def _parse(argv: list[str]) -> argparse.Namespace:
    rest, overrides = [], {}
    words = argv[1:]
    while words:
        word = words.pop(0)
        if not word.startswith(_OVERRIDE):
            rest.append(word)
            continue
        key, equals, value = word.removeprefix(_OVERRIDE).partition("=")
        overrides[key] = value if equals else words.pop(0) if words and not words[0].startswith("--") else None
    parser = _parser()
    arguments = parser.parse_args(rest)
    if overrides and not arguments.takes_keys:
        parser.error(f"{arguments.command} takes no --config.KEY flags")
    arguments.overrides = overrides
    return arguments


def _main(arguments: argparse.Namespace) -> int:
    process.set_up()
    name = "_".join(filter(None, (arguments.command, getattr(arguments, "action", ""))))
    module = importlib.import_module(f"robust_jax.cli.{'data' if arguments.command == 'data' else 'runs'}")
    try:
        return getattr(module, name)(arguments) or 0
    except UserError as error:
        return _fail(2, f"Error: {error}")
    except DivergedError as error:
        return _fail(1, f"The run stopped. {error}")
    except OSError as error:
        return _fail(1, f"Error: {error}. Mend that, and give the same command again.")
    except KeyboardInterrupt:
        return _fail(130, "Interrupted. The same command goes on from the last checkpoint.")


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr)
    return status


def run() -> None:
    app.run(_main, flags_parser=_parse)
