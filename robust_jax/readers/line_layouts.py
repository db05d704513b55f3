"""Reads published text layouts that have one row to a line, no quoting, and often no header."""

import dataclasses
import pathlib
import re

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.readers import files


@dataclasses.dataclass(frozen=True)
class LineLayout:
    description: str
    pattern: str  # its named groups are the columns
    signature: str = ""  # what the first line must also hold
    encoding: str = ""  # if the published files are not UTF-8

    def fits(self, line: str) -> bool:
        return bool(re.fullmatch(self.pattern, line := _unquoted(line)) and re.search(self.signature, line))

    def read(self, path: pathlib.Path, encoding: str) -> pd.DataFrame:
        rows, pattern = {}, re.compile(self.pattern)
        for number, line in enumerate(files.read_lines(path, self.encoding or encoding), 1):
            if line.strip():
                match = pattern.fullmatch(_unquoted(line.strip()))
                if not match:
                    raise UserError(
                        f"{path}, line {number}: expected {self.description}. Check that the file is not cut off."
                    )
                rows[number] = [field.strip() for field in match.groups("")]
        if not rows:
            raise UserError(f"{path} has no rows.")
        table = pd.DataFrame(list(rows.values()), list(rows), list(pattern.groupindex), dtype="str")
        return _without_commas(table) if self is FASTTEXT else table


SCAN = LineLayout("IN: command OUT: actions", r"IN:(?P<source>.*?)\sOUT:\s*+(?P<target>\S.*)")
COGS = LineLayout(
    "a sentence, a logical form and a case, separated by tabs",
    r"(?P<source>[^\t]+)\t(?P<target>[^\t]+)\t(?P<case>[^\t]+)(?:\t.*)?",
    r"\t(?>[^\t]*? \( )(?>[^\t]+? \))[^\t]*+\t",
)
COGS_BACKWARDS = dataclasses.replace(
    COGS, pattern=r"(?P<case>[a-z_]+)\t(?P<target>[^\t]+)\t(?P<source>[^\t]+ [^\t]+|(?!primitive)[^\t_]+)"
)
STS = LineLayout(
    "the STS Benchmark's seven or nine fields, separated by tabs",
    r"(?P<category>main-\w+)\t(?P<group>[^\t]+)\t[^\t]+\t[^\t]+\t(?P<score>[\d.,]+)\t"
    r"(?P<text>[^\t]+)\t(?P<text_pair>[^\t]+)(?:\t.*)?",
)
COLA = LineLayout("CoLA's four fields, separated by tabs", r"(?P<author>[\w-]+)\t(?P<label>[01])\t[*?]*\t(?P<text>.+)")
FDU = LineLayout("0 or 1, a tab and a text", r"(?P<label>[01])(?:\t(?P<text>.*))?", encoding="latin-1")
PLAIN = LineLayout("a text", r"(?P<text>.+)")
# Atomic groups, since Python before 3.11.5 matches a possessive repeat of such a group wrongly.
_LABELS = r"__label__(?P<label>\S+(?>(?:\s+__label__\S+)*))"
FASTTEXT = LineLayout("__label__NAME and a text", rf"{_LABELS}(?P<text>.*)")
FASTTEXT_AFTER = LineLayout("a text and __label__NAME", rf"(?!__label__)(?>(?P<text>.+?)(?=__label__)){_LABELS}")
RECOGNISED = (FASTTEXT, FASTTEXT_AFTER, SCAN, COGS_BACKWARDS, COGS, STS, COLA)

# With only a space between them, a label can be told from a word if it is a number or one of the usual names.
_PLAIN_LABEL = r"(?P<label>[+-]?\d{1,3}|(?i:pos|neg|positive|negative|neutral|ham|spam)|[A-Z]{3,4}:[a-z]+)"
_SPACED = (
    LineLayout("a label, a space and a text", rf"{_PLAIN_LABEL} ++(?![,;|])(?P<text>[^\t]+)"),
    LineLayout("a text, a space and a label", rf"(?P<text>[^\t]*[^\t ,;|]) ++{_PLAIN_LABEL}"),
)
_UNREAD_NLI_COLUMN = re.compile(r"(?!sentence2_parse).*_parse|label\d")


def with_spaced_labels(head: list[str]) -> LineLayout | None:
    """Returns the layout in which each of a file's first lines has a label that a space sets apart, if there is one."""
    lines = [*filter(None, map(str.strip, head))]
    for layout in _SPACED:
        found = [parts["label"] for line in lines if (parts := re.fullmatch(layout.pattern, line))]
        if lines and len(found) == len(lines) and 2 * len({*found}) <= len(lines):
            return layout
    return None


def _unquoted(line: str) -> str:
    """Removes the quotes that a spreadsheet puts around every field of a line with tabs."""
    is_quoted = line[:1] == line[-1:] == '"' and 0 < line.count('"\t"') == line.count("\t")
    return line[1:-1].replace('"\t"', "\t").replace('""', '"') if is_quoted else line


def _without_commas(table: pd.DataFrame) -> pd.DataFrame:
    """Removes the comma between label and text, which is a separator only if every line has it."""
    if table["text"].str.match(r",(\s|$)").all():
        return table.assign(text=table["text"].str[1:].str.strip())
    return table.assign(label=table["label"].str[:-1]) if table["label"].str.endswith(",").all() else table


def read_nli(path: pathlib.Path, encoding: str) -> pd.DataFrame:
    """Reads SNLI's and MultiNLI's text files, and sets in their layout. A row may lack its last annotators' labels."""
    lines = enumerate(files.read_lines(path, encoding), 1)
    filled = ((number, line.rstrip("\r\n").split("\t")) for number, line in lines if line.strip())
    header = next(filled)[1]
    if "sentence1" not in header:  # the numerical stress test keeps plain sentences under the parses' names
        header = [name.removesuffix("_binary_parse") for name in header]
    kept = {i: name for i, name in enumerate(header) if not _UNREAD_NLI_COLUMN.fullmatch(name)} or {0: header[0]}
    rows = {}
    for number, fields in filled:
        if not max(kept) < len(fields) <= len(header):
            raise UserError(
                f"{path}, line {number}: {len(fields)} fields, but the header has {len(header)}. Correct it."
            )
        rows[number] = [fields[i] for i in kept]
    if not rows:
        raise UserError(f"{path} has a header and no rows.")
    return pd.DataFrame(list(rows.values()), list(rows), list(kept.values()), dtype="str")
