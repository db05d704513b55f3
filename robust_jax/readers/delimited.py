"""CSV and TSV as people save them: any common separator, titles above the header, and stray quotes."""

import collections
import csv
import itertools
import pathlib
from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.readers import files
from robust_jax.readers.settings import ReadSettings

Row = tuple[int, list[str]]  # the line on which it starts, and its fields
HeaderScore = Callable[[list[str]], int]  # how many of these fields name a column that we look for

HEAD_LINES = 30
_SEPARATORS = "\t,;|"
_ROWS_PER_PIECE = 100_000


def read_delimited(path: pathlib.Path, settings: ReadSettings, score: HeaderScore) -> pd.DataFrame:
    head = list(itertools.islice(files.read_lines(path, settings.encoding), HEAD_LINES))
    skipped, separator = _find_header(path, head, score)

    def parse(quoted: bool) -> pd.DataFrame:
        lines = itertools.islice(files.read_lines(path, settings.encoding), skipped, None)
        return to_table(path, _rows(path, lines, skipped, separator, quoted))

    if settings.quoting != "auto" or separator != "\t" or files.suffix(path) == ".csv":
        return parse(settings.quoting != "off")
    # Spreadsheets quote the fields of a TSV file, and GLUE's files hold bare, unbalanced quotes.
    try:
        quoted = parse(True)
    except UserError as quoted_error:
        try:
            return parse(False)
        except UserError:
            raise quoted_error from None
    try:
        bare = parse(False)
    except UserError:
        return quoted
    if len(bare) != len(quoted):
        raise UserError(
            f"{path}, line {bare.index.difference(quoted.index)[0]}: a quote on an earlier line may or may not enclose "
            f"this one ({len(quoted)} rows or {len(bare)}). Set data.quoting to on or off."
        )
    return quoted


def header_index(candidates: list[list[str]], score: HeaderScore) -> int:
    """The first row that names the most known columns or, failing that, the first of the usual width."""
    widths = [sum(bool(field.strip()) for field in fields) for fields in candidates]
    commonest = collections.Counter(width for width in widths if width).most_common(1)[0][0]
    scores = [
        score(fields) if width >= min(commonest, 2) else 0 for fields, width in zip(candidates, widths, strict=True)
    ]
    return scores.index(max(scores)) if max(scores) else next(i for i, width in enumerate(widths) if width >= commonest)


def to_table(path: pathlib.Path, rows: Iterable[Row]) -> pd.DataFrame:
    """A table indexed by line, from a header and the rows under it. Empty rows are no rows."""
    filled = ((line, fields) for line, fields in rows if any(map(str.strip, fields)))
    _, header = next(filled)
    width = max(i for i, name in enumerate(header) if name.strip()) + 1
    pieces = []
    while piece := list(itertools.islice(filled, _ROWS_PER_PIECE)):
        for line, fields in piece:
            if len(fields) < width or any(map(str.strip, fields[width:])):
                raise UserError(
                    f"{path}, line {line}: {len(fields)} fields, but the header has {width}. Put quotes around text "
                    "that holds the separator, and check that the file is not cut off."
                )
        body = [(line, fields[:width]) for line, fields in piece if fields != header]  # joined files repeat it
        pieces.append(pd.DataFrame([f for _, f in body], [n for n, _ in body], header[:width], dtype="str"))
    if not pieces:
        raise UserError(f"{path} has a header and no rows.")
    return pd.concat(pieces)


def _find_header(path: pathlib.Path, head: list[str], score: HeaderScore) -> tuple[int, str]:
    if not any(line.strip(_SEPARATORS + " \r\n") for line in head):
        raise UserError(f"{path} is empty, or starts with {HEAD_LINES} empty lines.")
    csv.field_size_limit(limits.ROW_CHARACTERS)
    options = []
    for separator in _SEPARATORS:
        candidates = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in head]
        if any(field.strip() for fields in candidates for field in fields):
            index = header_index(candidates, score)
            options.append(((score(candidates[index]), len(candidates[index])), index, separator))
    _, index, separator = max(options, key=lambda option: option[0])
    return index, separator


def _rows(path: pathlib.Path, lines: Iterator[str], skipped: int, separator: str, quoted: bool) -> Iterator[Row]:
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    line = skipped + 1
    try:
        for fields in reader:
            yield line, fields
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: a quoted field does not end properly ({error}). Check that the file is not cut off, "
            "or set data.quoting=off if quotes are part of the text."
        ) from error
