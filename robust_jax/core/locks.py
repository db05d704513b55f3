"""Keeps two commands out of one folder: by a file lock on a disk, and by a lease in a bucket."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import filelock

from robust_jax.core import stopping, storage
from robust_jax.core.errors import BusyError, UserError
from robust_jax.core.storage import Path

LEASE_SECONDS = 90.0  # it is renewed six times as often
ANSWERS = "answers.jsonl"  # which an unfinished command may leave, and any other may use
_NAME = ".lock"
_GLANCE_SECONDS = 0.5  # longer than `is_held` keeps a lock

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def hold(folder: Path, wait: bool = False) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = _Lease(folder) if storage.in_bucket(folder) else filelock.FileLock(os.fspath(folder / _NAME))
    try:
        lock.acquire(timeout=_GLANCE_SECONDS)
    except TimeoutError as error:
        if not wait:
            raise BusyError(f"Another command is using {folder}. Wait for it, or use another --workdir.") from error
        _log.info("Waiting for the command that is using %s.", folder)
        lock.acquire(timeout=-1)
    with stopping.cleaning_up(lock.release):
        yield


def is_held(folder: Path) -> bool:
    if storage.in_bucket(folder):
        return _Lease(folder).newest()[1] > time.time()
    if not (folder / _NAME).exists():
        return False
    try:
        with filelock.FileLock(os.fspath(folder / _NAME), blocking=False):
            return False
    except TimeoutError:
        return True


def check_ours(folder: Path, marker: str, early: Collection[str]) -> None:
    """Refuses a folder that has files but no `marker`. Only the files named in `early` may precede the marker."""
    if folder.exists():
        if not folder.is_dir():
            raise UserError(f"{folder} is a file. Give a folder as --workdir.")
        names = {child.name for child in folder.iterdir() if child.name and not child.name.startswith(".")}
        if marker not in names and names - {*early}:
            raise UserError(f"{folder} holds other files, and no {marker}. Use a new or empty --workdir.")


@contextlib.contextmanager
def claim(folder: Path, marker: str, wait: bool = False, early: Collection[str] = ()) -> Iterator[None]:
    check_ours(folder, marker, early)
    # A killed command's lease outlives it, and its successor should not fail for that.
    with hold(folder, wait or (storage.in_bucket(folder) and _Lease(folder).lapses())):
        yield


@contextlib.contextmanager
def claim_for(folder: Path, marker: str, request: Mapping[str, Any]) -> Iterator[None]:
    """Claims a folder for a command that starts afresh each time. It may hold no results of another request."""
    asked = storage.as_stored(request)
    with claim(folder, marker):
        if {child.name for child in folder.iterdir() if child.name[:1] not in ("", ".")} - {marker, ANSWERS}:
            stored = storage.read_record(folder / marker)["request"]
            if any(stored[name] != asked[name] for name in stored.keys() & asked.keys()):
                raise UserError(f"{folder} holds the results of another command. Use another --workdir.")
        storage.write_record(folder / marker, {"request": asked})
        yield


def _give_up(reason: str) -> None:
    _log.error("%s Stopping. The same command goes on from the last checkpoint.", reason)
    os._exit(1)  # any clean-up would write there


class _Lease:
    """Locks a bucket's folder. `.lock/0`, `.lock/1`, ... hold their expiry. Only one command can create the next."""

    def __init__(self, folder: Path) -> None:
        import fsspec

        self._store, self._root = fsspec.core.url_to_fs(os.fspath(folder / _NAME))
        self._released = threading.Event()

    def newest(self) -> tuple[int, float]:
        numbers = [int(name.rpartition("/")[2]) for name in self._store.find(self._root)]
        return (max(numbers), float(self._store.cat_file(f"{self._root}/{max(numbers)}"))) if numbers else (-1, 0.0)

    def lapses(self) -> bool:
        """Watches the lease until it ends or is renewed, and returns whether it ended."""
        first = self.newest()
        while first[1] > time.time():
            time.sleep(LEASE_SECONDS / 30)
            if (now := self.newest()) != first:
                return now[1] <= time.time()
        return True

    def acquire(self, timeout: float) -> None:
        while True:
            number, end = self.newest()
            self._number = number + 1
            if end <= time.time():
                with contextlib.suppress(FileExistsError):
                    self._write(time.time() + LEASE_SECONDS, "create")
                    break
            if timeout >= 0:
                raise TimeoutError
            time.sleep(LEASE_SECONDS / 30)
        self._renewing = threading.Thread(target=self._renew, daemon=True)
        self._renewing.start()

    def release(self) -> None:
        self._released.set()
        self._renewing.join()
        with contextlib.suppress(Exception):  # then it lapses
            self._write(0.0)

    def _renew(self) -> None:
        end = time.time() + LEASE_SECONDS
        while not self._released.wait(LEASE_SECONDS / 6):
            try:
                if self.newest()[0] != self._number:
                    _give_up(f"This command stalled, and another has taken {self._root}.")
                self._write(renewed := time.time() + LEASE_SECONDS)
                end = renewed
            except Exception as error:  # gcsfs has kinds of its own, for statuses such as 503
                if time.time() >= end:
                    _give_up(f"The lease {self._root} could not be renewed ({error}), so another command may take it.")

    def _write(self, end: float, mode: str = "overwrite") -> None:
        self._store.pipe_file(f"{self._root}/{self._number}", str(end).encode(), mode=mode)
