"""Lists the files of a folder, a glob or an archive, whose names tell their domain and their split."""

import glob
import hashlib
import json
import os
import pathlib
import re
from typing import NamedTuple

from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.readers import archives, files, label_files, parallel, split_names, tagged

_DATA_SUFFIXES = (".csv", ".tsv", ".txt", *files.STRUCTURED_SUFFIXES, ".npy", ".npz", *tagged.SUFFIXES)
_NOT_DATA = re.compile(r"(?:readme|licen[cs]e|dataset_infos?)\b|.*\.md$", re.IGNORECASE)
_ABOUT_THE_DATA = re.compile(
    r"(?i)(?:class(?:es|_?names)|labels|tags|label_?(?:names|map|list)|(?:id2label|label2id)|mapping|vocab(?:ulary)?"
    r"|sample_?submission|metadata|state|dataset_dict)\.\w+"
)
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
        hashes = {member.name: content_hash(member.path) for member in self.members}
        return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()


def content_hash(path: pathlib.Path) -> str:
    """Returns the hash of a file, together with any files of its labels or its translations."""
    others = [*filter(None, [label_files.find(path)]), *parallel.partners(path)]
    digests = [files.content_hash(one) for one in (path, *others)]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if others else digests[0]


def is_glob(what: str) -> bool:
    path = pathlib.Path(what).expanduser()
    return glob.escape(what) != what and not (path.exists() or archives.holding(path))


def find(what: str, languages: tuple[str, ...] | None = None) -> FileSet | pathlib.Path:
    """Returns a FileSet, or a path for one file (alone or in an archive) or a folder of passages, as RACE has.

    With `languages`, even none, a parallel text is one member: its source.
    """
    if "://" in what:
        raise UserError(f"{what} is not on this machine. Download it or mount its store, and give that path.")
    path = pathlib.Path(what).expanduser()
    if not (listed := _listed(what)):
        return path
    root, names = listed
    names = sorted(name for name in names if not any(part.startswith(_HIDDEN) for part in name.split("/")))
    names = [name for name in names if not _NOT_DATA.match(os.path.basename(name))]
    if len(names) == 1 and archives.is_archive(path):
        return root / names[0]
    if path.is_dir() and _has_passages(root, names):
        return path
    labelled = {name: labels for name in names[: 2 * limits.FILES + 1] if (labels := label_files.find(root / name))}
    of_labels = {labels.relative_to(root).as_posix() for labels in labelled.values()}
    names = [name for name in names if name not in of_labels]
    sides = {name for name in names[: 2 * limits.FILES + 1] if parallel.partners(root / name)}
    if languages is not None and len({side[1:] for name in sides if (side := parallel.side_of(root / name))}) > 1:
        names = [name for name in names if name not in sides or parallel.is_source(root / name, languages)]
    wanted = {*names} if is_glob(what) else {*labelled, *sides}  # whatever their endings
    others = [name for name in names if name not in wanted and not _is_data(pathlib.Path(name))]
    about = [name for name in names if name not in labelled and _ABOUT_THE_DATA.fullmatch(os.path.basename(name))]
    others += about if len({*names} - {*others, *about}) else []
    if len(names := sorted({*names} - {*others})) > limits.FILES:
        raise UserError(f"{what} has {len(names):,} files, over the limit of {limits.FILES:,}. Join them into fewer.")
    if not names:
        raise UserError(f"{what} has no file that ends in {', '.join(_DATA_SUFFIXES)}. Check the path.")
    notes = [f"These files in {what} are no tables, and were not read: {', '.join(others):.300}."] * bool(others)
    notes += ["If one lists the classes of the labels 0, 1, ..., give those as data.label_names."] * bool(about)
    return FileSet(root.resolve().name, _members(root, names), tuple(notes))


def paths_of(what: str) -> list[pathlib.Path]:
    """Returns every file that is read for a path, a folder, a glob or an archive."""
    source = find(what)
    paths = [member.path for member in source.members] if isinstance(source, FileSet) else [source]
    return [*paths, *filter(None, map(label_files.find, paths))]


def _listed(what: str) -> tuple[pathlib.Path, list[str]] | None:
    """Returns the root of a folder, a glob or an archive and the names of its files, or None for a single file."""
    path = pathlib.Path(what).expanduser()
    if archive := path if archives.is_archive(path) else archives.holding(path):
        paths = [inner for name in archives.names(archive) if path in (inner := archive / name).parents]
        shown = [inner.parent for inner in paths if "__MACOSX" not in inner.parts]
        if not (shown or path == archive):
            return None
        root = pathlib.Path(os.path.commonpath(shown)) if shown else path  # archives often wrap all in a folder
        paths = [inner for inner in paths if root in inner.parents]
    elif is_glob(what):
        paths = [match for match in map(pathlib.Path, glob.glob(str(path), recursive=True)) if match.is_file()]
        root = next(parent for parent in path.parents if glob.escape(str(parent)) == str(parent))
    elif path.is_dir():
        paths, root = [inner for inner in path.rglob("*") if inner.is_file()], path
    else:
        return None
    return root, [inner.relative_to(root).as_posix() for inner in paths]


def _is_data(path: pathlib.Path) -> bool:
    return files.suffix(path) in _DATA_SUFFIXES or bool(split_names.split_of(files.suffix(path)[1:]))


def _has_passages(root: pathlib.Path, names: list[str]) -> bool:
    first = next((root / name for name in names if name.endswith(".txt")), None)
    if first is None:
        return False
    with files.open_bytes(first) as stream:
        start = stream.read(2**16)
    return start.lstrip().startswith(b"{") and b'"article"' in start


def _members(root: pathlib.Path, names: list[str]) -> list[Member]:
    members = [_member(root, name, False) for name in names]
    if not any(member.split == "train" for member in members):
        return members
    held_out = {(member.domain, member.split) for member in members}
    members = [member if member.split else _member(root, member.name, True) for member in members]
    for member in members:
        if (member.domain, member.split) in held_out and _member(root, member.name, False) != member:
            raise UserError(
                f"{member.path} could be the test rows, or more validation rows. Put `test` or `dev` in its name."
            )
    return members


def _member(root: pathlib.Path, name: str, beside_train: bool) -> Member:
    """Parses a name: `books.csv`, `books_train.csv`, `train/books.csv` and `books/train.csv` give the domain books."""
    bare = files.bare_name(name)
    if (side := parallel.side_of(root / name)) and parallel.partners(root / name):
        bare = os.path.join(os.path.dirname(name), f"{side.stem}.txt")
    bare = label_files.without_role(bare) if files.suffix(root / name) == ".npy" else bare
    bare = os.path.splitext(bare)[0] if files.suffix(pathlib.Path(bare)) in _DATA_SUFFIXES else bare
    bare = re.sub(r"(?i)[/._\- ](?:texts?|sentences)$", "", bare) if label_files.find(root / name) else bare
    pieces = re.split(r"([/._\- ]+)", split_names.joined(_SHARD.sub("", bare).replace(".task.", ".")))
    splits = {split_names.split_of(piece, beside_train) for piece in pieces} - {""}
    if len(splits) > 1:
        raise UserError(f"The name of {root / name} has the splits {' and '.join(sorted(splits))}. Rename it.")
    words = zip(["", *pieces[1::2]], pieces[::2], strict=True)
    domain = "".join(before + word for before, word in words if not split_names.split_of(word, beside_train))
    return Member(root / name, name, domain.strip("/._- "), next(iter(splits), ""))
