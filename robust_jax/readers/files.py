"""Opens users' files, gzipped or not, and turns what can go wrong into messages."""

import contextlib
import functools
import gzip
import hashlib
import pathlib
import zlib
from collections.abc import Iterator
from typing import IO, cast

from robust_jax.core import limits
from robust_jax.core.errors import UserError


def suffix(path: pathlib.Path) -> str:
    """The file's ending, in lower case and under any `.gz`."""
    return pathlib.Path(path.name.lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def open_bytes(path: pathlib.Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is cut off or is not a gzip file ({error}). Fetch or save it again.") from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def content_hash(path: pathlib.Path) -> str:
    """The SHA-256 of the decompressed bytes. This first pass over a file also refuses one that is too large."""
    if path.is_dir():
        return hashlib.sha256("".join(map(content_hash, inside(path))).encode()).hexdigest()
    digest, size = hashlib.sha256(), 0
    with open_bytes(path) as stream:
        packed = path.stat().st_size
        while block := stream.read(2**20):
            digest.update(block)
            size += len(block)
            check_unpacked(path, packed, size)
    return digest.hexdigest()


def remembered_hash(path: pathlib.Path) -> str:
    """The SHA-256 of a large file, read once in a process unless the file is written to."""
    about = path.stat()
    return _remembered_hash(path.resolve(), about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _remembered_hash(path: pathlib.Path, *_: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_unpacked(path: pathlib.Path, packed: int, unpacked: int) -> None:
    if unpacked > (most := min(limits.FILE_BYTES, max(limits.SMALL_FILE_BYTES, packed * limits.COMPRESSION_RATIO))):
        raise UserError(f"{path} unpacks to more than the limit of {most:,} bytes. Use a part of it.")


def inside(folder: pathlib.Path) -> list[pathlib.Path]:
    """The files of a data set that has one for each passage, as RACE does."""
    if not (paths := sorted(folder.rglob("[!.]*.txt"))):
        raise UserError(f"{folder} is a folder. Name a file in it.")
    return paths


def read_lines(path: pathlib.Path, encoding: str = "utf-8") -> Iterator[str]:
    """Lines with their endings. Only CR and LF end a line."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # surrogateescape defers a decoding error until its line is known.
        with open_bytes(path), opener(path, "rt", encoding=encoding, errors="surrogateescape", newline="") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(limits.ROW_CHARACTERS + 1), ""), 1):
                if len(line) > limits.ROW_CHARACTERS:
                    raise UserError(f"{path}, line {number}: over the limit of {limits.ROW_CHARACTERS:,} characters.")
                if "\0" in line:
                    raise _wrong_encoding(f"{path}, line {number}, has a NUL character", encoding)
                if not (line.isascii() or _is_unicode(line)):
                    raise _wrong_encoding(f"{path}, line {number}", encoding)
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        raise _wrong_encoding(str(path), encoding) from error
    except LookupError as error:
        raise UserError(f"Unknown data.encoding {encoding!r}. Try utf-8, cp1252 or utf-16.") from error


def _is_unicode(line: str) -> bool:
    try:
        line.encode()
    except UnicodeEncodeError:
        return False
    return True


def _wrong_encoding(place: str, encoding: str) -> UserError:
    return UserError(
        f"{place}: not {encoding} text. Save the file as UTF-8, or set data.encoding (such as cp1252 or utf-16)."
    )
