"""Writes tables into the manual's pages."""

import pathlib
import re


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def with_tables(page: pathlib.Path, tables: dict[str, str]) -> str:
    """Returns the page's text, with each table in place of the one under the comment of its name."""
    return re.sub(r"(<!-- (.+) -->\n\n)(\|.*\n)*", lambda found: found[1] + tables[found[2]], page.read_text())
