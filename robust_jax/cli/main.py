"""`robust-jax`: runs a command, and turns mistakes into messages. It imports JAX only once a command needs it."""

import argparse
import importlib
import sys

from absl import app

from robust_jax.cli import process
from robust_jax.cli.arguments import parse
from robust_jax.core.errors import STOPPED, DivergedError, Stopped, UserError


def _main(arguments: argparse.Namespace) -> int:
    process.set_up()
    return execute(arguments)


def execute(arguments: argparse.Namespace) -> int:
    """Returns the exit status."""
    module, function = arguments.handler.split(".")
    try:
        return getattr(importlib.import_module(f"robust_jax.cli.{module}"), function)(arguments) or 0
    except UserError as error:
        return _fail(2, f"Error: {error}")
    except DivergedError as error:
        return _fail(1, f"The run stopped. {error}")
    except OSError as error:
        return _fail(1, f"Error: {error}. Fix that, and give the same command again.")
    except Stopped:
        return _fail(STOPPED, "Stopped by SIGTERM. The same command goes on from here.")
    except KeyboardInterrupt:
        return _fail(130, "Interrupted. The same command goes on from the last checkpoint.")


def _fail(status: int, message: str) -> int:
    print(message, file=sys.stderr)
    return status


def run() -> None:
    app.run(_main, flags_parser=parse)
