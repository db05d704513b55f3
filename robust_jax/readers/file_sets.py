"""A folder or a glob of files, whose names tell their domain and their split."""

import glob
import hashlib
import json
import os
import pathlib
import re
from typing import NamedTuple

from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.readers import files

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "dev", "val", "valid"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx")
_NOT_DATA = re.compile(r"(?:readme|licen[cs]e|dataset_infos?)\b|.*\.md$", re.IGNORECASE)
_HIDDEN = (".", "~$", "__MACOSX")
_SHARD = re.compile(r"[-_.]?\d+-of-\d+(?:-[0-9a-f]+)?")


class Member(NamedTuple):
    path: pathlib.Path
    name: str  # within the folder
    domain: str
    split: str  # or "" if its name has none


class FileSet(NamedTuple):
    name: str
    members: list[Member]
    notes: tuple[str, ...]

    def content_hash(self) -> str:
        hashes = {member.name: files.content_hash(member.path) for member in self.members}
        return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()


def is_glob(what: str) -> bool:
    return glob.escape(what) != what and not pathlib.Path(what).expanduser().exists()


def find(what: str) -> FileSet | None:
    """None for one file, and for a folder with a file for each passage, as RACE has."""
    path = pathlib.Path(what).expanduser()
    if is_glob(what):
        paths = [match for match in map(pathlib.Path, glob.glob(str(path), recursive=True)) if match.is_file()]
        root = next(parent for parent in path.parents if glob.escape(str(parent)) == str(parent))
    elif path.is_dir():
        paths, root = [inner for inner in path.rglob("*") if inner.is_file()], path
    else:
        return None
    names = sorted(inner.relative_to(root).as_posix() for inner in paths)
    names = [name for name in names if not any(part.startswith(_HIDDEN) for part in name.split("/"))]
    names = [name for name in names if not _NOT_DATA.match(os.path.basename(name))]
    others = [name for name in names if path.is_dir() and not _is_data(pathlib.Path(name))]
    if not (members := [_member(root, name) for name in sorted({*names} - {*others})]):
        raise UserError(f"{what} has no file that ends in {', '.join(_DATA_SUFFIXES)}. Check the path.")
    if path.is_dir() and _has_passages(members):
        return None
    if len(members) > limits.FILES:
        raise UserError(f"{what} has {len(members):,} files, over the limit of {limits.FILES:,}. Join them into fewer.")
    notes = [f"These files in {what} are no tables, and were not read: {', '.join(others):.300}."] * bool(others)
    return FileSet(root.resolve().name, members, tuple(notes))


def _is_data(path: pathlib.Path) -> bool:
    return files.suffix(path) in _DATA_SUFFIXES or files.suffix(path)[1:] in SPLIT_NAMES


def _has_passages(members: list[Member]) -> bool:
    first = next((member.path for member in members if member.path.suffix == ".txt"), None)
    if first is None:
        return False
    with files.open_bytes(first) as stream:
        start = stream.read(2**16)
    return start.lstrip().startswith(b"{") and b'"article"' in start


def _member(root: pathlib.Path, name: str) -> Member:
    """`books.csv`, `books_train.csv`, `train/books.csv` and `books/train.csv` are all of the domain `books`."""
    bare = name[:-3] if name.lower().endswith(".gz") else name
    bare = os.path.splitext(bare)[0] if files.suffix(pathlib.Path(bare)) in _DATA_SUFFIXES else bare
    pieces = re.split(r"([/._\- ]+)", _SHARD.sub("", bare).replace(".task.", "."))
    splits = {SPLIT_NAMES[piece.lower()] for piece in pieces if piece.lower() in SPLIT_NAMES}
    if len(splits) > 1:
        raise UserError(f"The name of {root / name} has the splits {' and '.join(sorted(splits))}. Rename it.")
    words = zip(["", *pieces[1::2]], pieces[::2], strict=True)
    domain = "".join(before + word for before, word in words if word.lower() not in SPLIT_NAMES).strip("/._- ")
    return Member(root / name, name, domain, next(iter(splits), ""))
