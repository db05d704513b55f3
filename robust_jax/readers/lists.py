"""Reads and writes cells that hold a list, as JSON, Python or NumPy write one."""

import ast
import contextlib
import json
import re
from typing import Any

_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*+'" + r'|"(?:[^"\\]|\\.)*+"')
_BARE = re.compile(r"[^\s,;]+")


def items(cell: str) -> list[str] | None:
    """Returns the cell's items as strings, or None if it is not a flat list."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        values = json.loads(cell)
        return None if any(isinstance(value, list | dict) for value in values) else list(map(str, values))
    inner = cell[1:-1]
    if not re.search("['\"]", inner):
        return [item.strip() for item in inner.split(",")] if "," in inner else _BARE.findall(inner)
    with contextlib.suppress(ValueError, SyntaxError):
        if not _QUOTED.sub("", inner).replace(",", "").strip():
            return [ast.literal_eval(item) for item in _QUOTED.findall(inner)]
    return None


def parsed(cell: str) -> Any:
    """Returns the value that a cell holds as JSON or as pandas writes a Python object, or None if it holds neither."""
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(cell)
    return None


def as_cell(values: list[str]) -> str:
    return json.dumps(values, ensure_ascii=False)
