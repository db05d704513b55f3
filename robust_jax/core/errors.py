"""Errors that reach the user as one message, with no traceback."""

import difflib
from collections.abc import Iterable

STOPPED = 143  # the exit status after SIGTERM


class UserError(ValueError):
    """A mistake in a command, a config or a data file. The message names the cause and the fix."""


class NoAnswersError(UserError):
    """A file has no column with the labels."""


class BusyError(UserError):
    """Another command holds a folder."""


class Stopped(BaseException):
    """SIGTERM came, and any training has saved its step. Like Ctrl-C, it is no failure of a trial."""


class DivergedError(RuntimeError):
    """The loss stopped being finite."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Known: {', '.join(names)}." if len(names) <= 40 else ""
    return UserError(f"Unknown {kind} {name!r}.{hint}{listing}")
