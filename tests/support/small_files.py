"""Writes small files into the working folder, and reads them as a command would."""

import json
import pathlib

import pandas as pd

from robust_jax.datasets.settings import DataSettings
from robust_jax.readers import layouts


def write(name, content):
    """Saves a text, or rows as JSON Lines."""
    rows = content.to_dict("records") if isinstance(content, pd.DataFrame) else content
    text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in rows)
    (path := pathlib.Path(name)).parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def read(name, content, **keys):
    return layouts.read_file(write(name, content), DataSettings(**keys))


def cells(rows, *names):
    return rows.schema.name, rows.table[list(names)].to_numpy().tolist()
