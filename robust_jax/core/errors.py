"""Defines the errors that reach the user as one message, with no traceback."""

import difflib
import re
import reprlib
from collections.abc import Iterable

INTERRUPTED, STOPPED = 130, 143  # the exit status after Ctrl-C, and after SIGTERM
_WORD = re.compile(r"[^\W_]+")


class UserError(ValueError):
    """Reports a mistake in a command, a config or a data file. The message names the cause and the fix."""


class NoAnswersError(UserError):
    """A file has no column with the labels."""


class HiddenAnswersError(NoAnswersError):
    """A file has placeholders where its labels would be, as the test sets of leaderboards have."""


class DamagedError(UserError):
    """A stored file is not as it was written."""


class BusyError(UserError):
    """Another command holds a folder."""


class Stopped(BaseException):
    """SIGTERM came, and any training has saved its step. Like Ctrl-C, it is no failure of a trial."""


class DivergedError(RuntimeError):
    """The loss stopped being finite."""


def quoted(value: object, longest: int = 60) -> str:
    """Returns the repr of a user's value for a message. A long one loses its middle."""
    short = reprlib.Repr()
    short.maxstring = short.maxother = longest
    short.maxlevel = 1  # or nested lists would multiply the length
    return short.repr(value)


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """Returns the error for a name that is not `known`. It suggests names with the same words, or else the nearest."""
    names = sorted(known)
    words = {*_WORD.findall(name.lower())}
    longer = sorted((other for other in names if words and words <= {*_WORD.findall(other)}), key=len)
    nearest = longer[:3] or difflib.get_close_matches(name.lower()[:200], names, n=1, cutoff=0.5)
    hint = f" Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    listing = f" Known: {', '.join(names)}." if len(names) <= 40 else ""
    return UserError(f"Unknown {kind} {name!r}.{hint}{listing}")
