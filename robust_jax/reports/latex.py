"""Writes the comparison as LaTeX. The file compiles by itself, and also goes into a paper with `\\input`."""

import unicodedata
from collections.abc import Sequence

import tabulate

from robust_jax.methods.shared.registry import METHODS
from robust_jax.reports.layout import Column, Table
from robust_jax.reports.tables import in_pieces

_COLUMNS_ACROSS = 5
_OPENING = r"""% Compile this file as it is, or \input it into a document that has \usepackage{booktabs}.
\def\robustjaxbegin{\documentclass{article}\usepackage{booktabs}\pagestyle{empty}\begin{document}}
\def\robustjaxend{\null\end{document}}
\expandafter\ifx\csname @nodocument\endcsname\relax\def\robustjaxbegin{}\def\robustjaxend{}\fi
\robustjaxbegin
"""
_ESCAPES = tabulate.LATEX_ESCAPE_RULES | {"|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", '"': "''"}
_ESCAPES |= {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "Ł": r"\L{}"}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}


def as_latex(tables: Sequence[Table]) -> str:
    return "\n".join([_OPENING, *map(_table, tables), "\\robustjaxend\n"])


def _table(table: Table) -> str:
    has_seeds = any(cell.error is not None for column in table.columns for cell in column.cells.values())
    caption = _escaped(table.caption) + " Means over seeds, with standard errors." * has_seeds
    if any(cell.verdict for column in table.columns for cell in column.cells.values()):
        caption += (
            rf" Bold with $\uparrow$: better than {_method(table.first.baseline)}, and $\downarrow$: worse, by a "
            r"paired multi-bootstrap, at 5\% after Holm's correction."
        )
    if any(cell.flagged for column in table.columns for cell in column.cells.values()):
        caption += r" $\dagger$: a run collapsed or ended at chance, or the commonest label is more accurate."
    grids = "\n\n\\medskip\n".join(_grid(table, columns) for columns in in_pieces(table.columns, _COLUMNS_ACROSS))
    opening = [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
    return "\n".join([*opening, rf"\caption{{{caption}}}", r"\smallskip", grids, "\\end{table}\n"])


def _grid(table: Table, columns: list[Column]) -> str:
    header = ["Method", *map(_title, columns)]
    rows = [[_method(method), *(_cell(column, method) for column in columns)] for method in table.methods]
    first, *others = (" & ".join(row) + r" \\" for row in (header, *rows))
    opening = rf"\begin{{tabular}}{{{'l' * len(header)}}}"
    return "\n".join([opening, r"\toprule", first, r"\midrule", *others, r"\bottomrule", r"\end{tabular}"])


def _title(column: Column) -> str:
    words = _escaped(column.title.replace("_", " ")).split(" ")
    words[0] = words[0][:1].upper() + words[0][1:]
    if len(column.title) <= 12 or len(words) == 1:
        return " ".join(words)
    half = (len(words) + 1) // 2
    return rf"\shortstack[l]{{{' '.join(words[:half])}\\{' '.join(words[half:])}}}"


def _cell(column: Column, method: str) -> str:
    if not (cell := column.cells.get(method)):
        return "--"
    mean = rf"\textbf{{{cell.mean:.3f}}}" if column.direction(method) > 0 else f"{cell.mean:.3f}"
    error = "" if cell.error is None else rf"{{\tiny$\,\pm${cell.error:.3f}}}"
    marks = {1: r"\uparrow", 0: "", -1: r"\downarrow"}[column.direction(method)] + r"\dagger" * cell.flagged
    return mean.replace("-", "$-$") + error + (f"$^{{{marks}}}$" if marks else "")


def _method(name: str) -> str:
    parts = (part.strip() for part in name.split("+"))
    return " + ".join(
        vars(METHODS.get(part, object)).get("title") or _escaped(part.replace("_", " ").capitalize()) for part in parts
    )


def _escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _character(character: str) -> str:
    """Escapes a character. pdfLaTeX stops at other scripts, so their letters are written as code points."""
    if character in _ESCAPES or (character.isascii() and character.isprintable()):
        return str(_ESCAPES.get(character, character))
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
