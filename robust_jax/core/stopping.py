"""SIGTERM, which schedulers send before they take a machine away. Training saves its step first."""

import contextlib
import itertools
import threading
from collections.abc import Iterator

from robust_jax.core.errors import Stopped

_training, _asked = threading.Event(), threading.Event()
_looks = itertools.count()


def on_sigterm(*_: object) -> None:
    """The command line's handler. Outside training there is nothing to save."""
    if not _training.is_set():
        raise Stopped
    _asked.set()


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    _training.set()
    try:
        yield
    finally:
        _training.clear()
    if _asked.is_set():
        raise Stopped


def is_asked() -> bool:
    """Among several processes JAX has the handler, and tells all of them at the same call."""
    from jax.experimental import multihost_utils

    from robust_jax.core import hosts

    if hosts.several() and multihost_utils.reached_preemption_sync_point(next(_looks)):
        _asked.set()
    return _asked.is_set()
