"""Reading and writing what a run or a sweep keeps. A file is there whole or not at all."""

import contextlib
import json
import os
import pathlib
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any

import filelock
import platformdirs

from robust_jax.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
_ROWS_PER_WRITE = 50_000
LOCK_NAME = ".lock"


def cache_folder() -> pathlib.Path:
    return pathlib.Path(os.environ.get("ROBUST_JAX_CACHE") or platformdirs.user_cache_dir("robust_jax"))


@contextlib.contextmanager
def atomic(path: pathlib.Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: pathlib.Path, text: str) -> None:
    with atomic(path) as stream:
        stream.write(text.encode())


def write_record(path: pathlib.Path, record: Mapping[str, Any]) -> None:
    """A JSON object, stamped with the format version."""
    write_text(path, json.dumps({"format": FORMAT, **record}, indent=1, ensure_ascii=False) + "\n")


def read_record(path: pathlib.Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or use another --workdir.") from error
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise UserError(f"{path} was not written by robust_jax. Use another folder.")
    if record["format"] > FORMAT:
        raise UserError(f"{path} has format {record['format']}; this version reads up to {FORMAT}. Upgrade robust_jax.")
    return record


def write_lines(path: pathlib.Path, rows: Iterable[Mapping[Any, Any]]) -> None:
    with atomic(path) as stream:
        for row in rows:
            stream.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")


def write_table(path: pathlib.Path, table: "pd.DataFrame") -> None:
    """As JSON Lines."""
    with atomic(path) as stream:
        for start in range(0, len(table), _ROWS_PER_WRITE):
            piece = table.iloc[start : start + _ROWS_PER_WRITE]
            stream.write(piece.to_json(orient="records", lines=True, force_ascii=False).encode())


def read_lines(path: pathlib.Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as stream:
        yield from map(json.loads, stream)


@contextlib.contextmanager
def claim(folder: pathlib.Path, marker: str) -> Iterator[None]:
    """Holds `folder` for one command. It must be new, empty, or ours, which the file `marker` shows."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give a folder as --workdir.")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / marker).exists() and any(not child.name.startswith(".") for child in folder.iterdir()):
        raise UserError(f"{folder} holds other files, and no {marker}. Use a new or empty --workdir.")
    lock = filelock.FileLock(folder / LOCK_NAME)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"Another command is using {folder}. Wait for it, or use another --workdir.") from error
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def claim_for(folder: pathlib.Path, marker: str, request: Mapping[str, Any]) -> Iterator[None]:
    """As `claim`, for a command that starts afresh each time: the folder must be new, or from the same request."""
    asked = json.loads(json.dumps(request, default=str))
    with claim(folder, marker):
        if (folder / marker).exists() and read_record(folder / marker).get("request") != asked:
            raise UserError(f"{folder} holds the results of another command. Use another --workdir.")
        write_record(folder / marker, {"request": asked})
        yield
