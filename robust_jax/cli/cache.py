"""The `cache` commands, which list and prune the files that other commands keep for reuse."""

import argparse
import contextlib
import dataclasses
import math
import os
import pathlib
import time

import tabulate
import tqdm

from robust_jax.core import storage
from robust_jax.core.errors import UserError

_KINDS = {
    "tokens": "tokenized texts",
    "features": "frozen encoders' outputs",
    "compiled": "compiled programs",
    "answers": "a model's answers to an interrupted command",
    "generated": "a language model's rows",
}
_DAY = 86_400


@dataclasses.dataclass(frozen=True, order=True)
class _Entry:
    used: float
    size: int
    path: pathlib.Path


def size_text(size: int) -> str:
    return str(tqdm.tqdm.format_sizeof(size, "B"))


def list_entries(_: argparse.Namespace) -> None:
    folder = storage.cache_folder()
    others = sorted({path.name for path in folder.glob("*") if path.is_dir()} - {*_KINDS})
    rows = []
    for kind in (*_KINDS, *others):
        entries = _entries(folder / kind)
        oldest = time.strftime("%Y-%m-%d", time.localtime(min(entries).used)) if entries else ""
        size = size_text(sum(entry.size for entry in entries))
        rows.append((kind, _KINDS.get(kind, "not pruned"), f"{len(entries):,}", size, oldest))
    print(tabulate.tabulate(rows, ("Folder", "Holds", "Files", "Size", "Unused since"), disable_numparse=True))
    print(f"\nThe cache is {folder}. ROBUST_JAX_CACHE names another.")


def prune(arguments: argparse.Namespace) -> None:
    """Deletes the longest unused files. A running command keeps those that it has opened, and remakes any others."""
    days, gigabytes = arguments.days, arguments.gigabytes
    if (days, gigabytes) == (None, None) or not 0 <= (gigabytes or 0) < math.inf:
        raise UserError("Give --days or --gigabytes, as 0 or more. --gigabytes=0 deletes all that can be made again.")
    entries = sorted(entry for kind in _KINDS for entry in _entries(storage.cache_folder() / kind))
    whole = left = sum(entry.size for entry in entries)
    for entry in entries:
        is_old = days is not None and entry.used <= time.time() - days * _DAY
        if is_old or (gigabytes is not None and left > gigabytes * 1e9):
            if not arguments.dry_run:
                entry.path.unlink(missing_ok=True)
            left -= entry.size
    print(f"{'Would delete' if arguments.dry_run else 'Deleted'} {size_text(whole - left)}, leaving {size_text(left)}.")


def _entries(folder: pathlib.Path) -> list[_Entry]:
    entries = []
    for path in (pathlib.Path(parent, name) for parent, _, names in os.walk(folder) for name in names):
        with contextlib.suppress(FileNotFoundError):
            status = path.lstat()
            entries.append(_Entry(max(status.st_mtime, status.st_atime), status.st_size, path))
    return entries
