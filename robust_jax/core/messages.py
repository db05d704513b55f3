"""Shows a Python program what the command line prints: progress, notes and warnings."""

import logging
from collections.abc import Iterable, Mapping

_log = logging.getLogger("robust_jax")


def show() -> None:
    """Sends progress and the chosen defaults to stderr, unless the program has set up logging."""
    if not _log.hasHandlers():
        _log.addHandler(logging.StreamHandler())
        _log.setLevel(_log.level or logging.INFO)
        _log.propagate = False


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        _log.info("%s", note)


def show_warnings(warnings: Iterable[Mapping[str, str]]) -> None:
    for warning in warnings:
        _log.warning("Warning: %s", warning["message"])
