"""Writes `checksums.json`, and checks that a finished run's files are as it wrote them."""

import hashlib
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

from robust_jax.core import locks, storage
from robust_jax.core.errors import DamagedError
from robust_jax.core.storage import Path

NAME, RESULTS, RECORD = "checksums.json", "results.json", "config.json"
_SET_ASIDE = "results_before_rebuilding.json"
_FILES = (RECORD, "metrics.jsonl", "lexicon.json", "augmentation.json")
_FOLDERS = ("predictions", "model")
_ADVICE = "The command that made it rebuilds it."

_linked_digests: dict[tuple[int, ...], str] = {}


def finish(folder: Path, results: Mapping[str, Any]) -> None:
    """Writes the checksums and then the results, which come last since they mark the run as finished."""
    inner = (f"{name}/{path.name}" for name in _FOLDERS for path in (folder / name).iterdir() if path.name[:1] != ".")
    checksums = {name: _digest(folder / name) for name in sorted((*_FILES, *inner)) if (folder / name).is_file()}
    text = storage.record_text(results)
    storage.write_record(folder / NAME, {"sha256": {**checksums, RESULTS: hashlib.sha256(text.encode()).hexdigest()}})
    storage.write_text(folder / RESULTS, text)
    (folder / _SET_ASIDE).unlink(missing_ok=True)


def damaged(folder: Path, only: tuple[str, ...] = ("",), missing: bool = False) -> list[str]:
    """Returns a finished run's damaged files that start with one of `only`. Those that are gone count if `missing`."""
    if not (folder / NAME).exists():
        return [name for name in _damaged_without_checksums(folder, only) if name.startswith(only)]
    try:
        checksums = dict(storage.read_record(folder / NAME)["sha256"])
    except (DamagedError, KeyError, TypeError, ValueError):
        storage.check_format(folder / NAME)
        return [NAME]
    wanted = {name: digest for name, digest in checksums.items() if name.startswith(only)}
    return [
        name for name in wanted if (_digest(folder / name) != wanted[name] if (folder / name).exists() else missing)
    ]


def check(folder: Path, only: tuple[str, ...], missing: bool = False) -> None:
    if names := damaged(folder, only, missing):
        raise DamagedError(message(folder, names))


def message(folder: Path, names: list[str]) -> str:
    if RECORD in names:
        storage.check_format(folder / RECORD)
        return f"{folder / RECORD} is damaged, or was edited. Restore it, or use another --workdir."
    return f"{folder / names[0]} is {'damaged' if (folder / names[0]).exists() else 'missing'}. {_ADVICE}"


def reopen_if_damaged(folder: Path) -> bool:
    """Sets a damaged run's results aside, so that it goes on from its last checkpoint and writes all its files again.

    Files that are gone along with the checkpoints were deleted to save space. A bucket's weights are checked on use.
    """
    if not (folder / RESULTS).exists():
        return False
    only = (*_FILES, RESULTS, "predictions/") if storage.in_bucket(folder) else ("",)
    if not (names := damaged(folder, only, missing=(folder / "checkpoints").exists())):
        return False
    if RECORD in names:
        raise DamagedError(message(folder, names))
    storage.check_format(folder / RESULTS)
    logging.getLogger(__name__).warning(
        "In %s, these are damaged or missing, and are rebuilt: %s.", folder, ", ".join(names)
    )
    with locks.hold(folder, wait=True):
        if (folder / RESULTS).exists() and damaged(folder, tuple(names), missing=True):  # or another command did it
            with storage.atomic(folder / _SET_ASIDE) as stream:
                stream.write((folder / RESULTS).read_bytes())
            (folder / RESULTS).unlink()
    return True


def _damaged_without_checksums(folder: Path, only: tuple[str, ...]) -> Iterator[str]:
    """Yields the files that are visibly damaged in a run of format 1, which has no checksums."""
    try:
        splits = storage.read_record(folder / RESULTS)["splits"]
    except (DamagedError, KeyError):
        yield RESULTS
        return
    counts = {f"predictions/{name}.jsonl": split["count"] for name, split in splits.items()}
    for name, count in {**counts, "metrics.jsonl": None}.items():
        if name.startswith(only) and (folder / name).exists():
            content = (folder / name).read_bytes()
            if b"\0" in content or not content.endswith(b"}\n") or count not in (None, content.count(b"\n")):
                yield name


def _digest(path: Path) -> str:
    """Returns a file's checksum. A file with several hard links, as a sweep's frozen encoder has, is read once."""
    if storage.in_bucket(path) or (status := os.stat(path)).st_nlink == 1:
        return _read_digest(path)
    identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    if identity not in _linked_digests:
        _linked_digests[identity] = _read_digest(path)
    return _linked_digests[identity]


def _read_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(2**24):
            digest.update(block)
    return digest.hexdigest()
