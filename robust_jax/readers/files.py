"""Opens users' files, compressed or not, and turns what can go wrong into messages."""

import bz2
import contextlib
import functools
import gzip
import hashlib
import io
import itertools
import lzma
import pathlib
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.readers import archives

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
PARQUET_SUFFIXES = (".parquet", ".pq")
STRUCTURED_SUFFIXES = (*JSON_SUFFIXES, *PARQUET_SUFFIXES, ".xlsx")

_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_HEAD_LINES = 30
_FENCE = "```"
_OPENING_FENCE = re.compile(rf"{_FENCE}\w*")


def bare_name(name: str) -> str:
    """Returns the name without a compression's ending, such as `.gz`."""
    stem, dot, ending = name.rpartition(".")
    return stem if dot + ending.lower() in _OPENERS else name


def suffix(path: pathlib.Path) -> str:
    """Returns the file's ending in lower case, ignoring a compression's: `.csv` for `a.CSV.gz`."""
    return pathlib.Path(bare_name(path.name).lower()).suffix


def exists(path: pathlib.Path) -> bool:
    return archives.has(archive, path) if (archive := archives.holding(path)) else path.is_file()


def packed_size(path: pathlib.Path) -> int:
    return archives.packed_size(archive, path) if (archive := archives.holding(path)) else path.stat().st_size


@contextlib.contextmanager
def open_bytes(path: pathlib.Path) -> Iterator[IO[bytes]]:
    archive, opener = archives.holding(path), _OPENERS.get(path.suffix.lower())
    try:
        with archives.open_member(archive, path) if archive else path.open("rb") as stream:
            yield opener(stream) if opener else stream
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if not opener or getattr(error, "errno", None):
            raise
        raise UserError(f"{path} is cut off or is no {path.suffix} file ({error}). Fetch or save it again.") from error


def content_hash(path: pathlib.Path) -> str:
    """Returns the SHA-256 of the decompressed bytes. This first pass over a file also refuses one that is too large."""
    if path.is_dir():
        return hashlib.sha256("".join(map(content_hash, inside(path))).encode()).hexdigest()
    digest, size = hashlib.sha256(), 0
    with open_bytes(path) as stream:
        limits.check_unpacked(path, packed := packed_size(path), packed)
        while block := stream.read(2**20):
            digest.update(block)
            size += len(block)
            limits.check_unpacked(path, packed, size)
    return digest.hexdigest()


def remembered_hash(path: pathlib.Path) -> str:
    """Returns the SHA-256 of a large file, which is read once in a process unless it is written to."""
    about = path.stat()
    return _remembered_hash(path.resolve(), about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _remembered_hash(path: pathlib.Path, *_: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def inside(folder: pathlib.Path) -> list[pathlib.Path]:
    """Returns the files of a data set that has one for each passage, as RACE does."""
    if not (paths := sorted(folder.rglob("[!.]*.txt"))):
        raise UserError(f"{folder} is a folder. Name a file in it.")
    return paths


def read_bytes(path: pathlib.Path) -> bytes:
    with open_bytes(path) as stream:
        return stream.read()


def read_text(path: pathlib.Path, encoding: str) -> str:
    """Returns a file's whole text, whatever the length of its lines."""
    return "".join(read_lines(path, encoding, limits.FILE_BYTES))


def read_lines(path: pathlib.Path, encoding: str = "utf-8", longest: int = 0) -> Iterator[str]:
    """Yields lines with their endings. A Markdown fence around them becomes empty lines."""
    lines = _decoded_lines(path, encoding, longest or limits.ROW_CHARACTERS)
    for line in lines:
        if _OPENING_FENCE.fullmatch(line.strip()):
            yield "\n"
            lines = _without_closing_fence(lines)
            break
        yield line
        if line.strip():
            break
    yield from lines


def _without_closing_fence(lines: Iterator[str]) -> Iterator[str]:
    held: list[str] = []  # a fence, and the empty lines after it
    for line in lines:
        if line.strip():
            yield from held
            held = []
        if held or line.strip() == _FENCE:
            held.append(line)
        else:
            yield line
    yield from ["\n"] * len(held)


def _decoded_lines(path: pathlib.Path, encoding: str, longest: int) -> Iterator[str]:
    try:
        with open_bytes(path) as content:
            # surrogateescape defers a decoding error until its line is known.
            stream = io.TextIOWrapper(content, encoding, errors="surrogateescape", newline="")
            pieces = iter(lambda: stream.readline(longest + 1), "")
            for number, line in enumerate(_without_stray_returns(pieces, longest), 1):
                if len(line) > longest:
                    raise UserError(f"{path}, line {number}: over the limit of {longest:,} characters. Shorten it.")
                if "\0" in line:
                    raise _wrong_encoding(path, f", line {number}, has a NUL character", encoding)
                if not (line.isascii() or _is_unicode(line)):
                    raise _wrong_encoding(path, f", line {number}", encoding)
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        raise _wrong_encoding(path, "", encoding) from error
    except LookupError as error:
        raise UserError(f"Unknown data.encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from error


def _without_stray_returns(pieces: Iterator[str], longest: int) -> Iterator[str]:
    """Yields lines from pieces that end in CR or LF. Where most end in LF, a lone CR is a space within its line."""
    head = list(itertools.islice(pieces, _HEAD_LINES))
    ends_in_returns = 2 * sum(piece.endswith("\r") for piece in head) > len(head)
    held, size = list[str](), 0
    for piece in itertools.chain(head, pieces):
        if piece[-1] == "\r" and not ends_in_returns and size + len(piece) <= longest:
            held.append(piece[:-1])
            size += len(piece)
        elif held:
            yield " ".join([*held, piece])
            held, size = [], 0
        else:
            yield piece
    if held:
        yield " ".join(held)


def _is_unicode(line: str) -> bool:
    try:
        line.encode()
    except UnicodeEncodeError:
        return False
    return True


def _wrong_encoding(path: pathlib.Path, place: str, encoding: str) -> UserError:
    return UserError(
        f"{path}{place}: not {encoding} text. Save the file as UTF-8, or name its encoding, such as cp1252 or utf-16: "
        f"data.per_file={path.name}:encoding=cp1252. data.encoding is for all files."
    )
