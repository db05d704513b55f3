"""Keeps what a tokenizer made of some texts, under a hash of both."""

import contextlib
import hashlib
import importlib.metadata
import zipfile
from collections.abc import Callable

import numpy as np
import pandas as pd

from robust_jax.core import storage

Arrays = dict[str, np.ndarray]

_LAYOUT = 2  # raise it when what is stored changes
_FEWEST_CHARACTERS = 200_000  # less is as quick to tokenize again
_ROWS_PER_PIECE = 100_000


def cached(table: pd.DataFrame, settings: str, compute: Callable[[], Arrays]) -> Arrays:
    """`settings` is all that decides the result besides the table's texts."""
    texts = table.filter(["text", "text_pair"])
    lengths = np.stack([texts[name].str.len().to_numpy(np.int64) for name in texts])
    if lengths.sum() < _FEWEST_CHARACTERS:
        return compute()
    digest = hashlib.sha256(f"{_LAYOUT} {importlib.metadata.version('tokenizers')} {lengths.shape} {settings}".encode())
    digest.update(lengths.tobytes())
    for name in texts:
        for start in range(0, len(texts), _ROWS_PER_PIECE):
            digest.update("".join(texts[name].iloc[start : start + _ROWS_PER_PIECE].tolist()).encode())
    path = storage.cache_folder() / "tokens" / f"{digest.hexdigest()}.npz"
    with contextlib.suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        return dict(stored)
    arrays = compute()
    with contextlib.suppress(OSError), storage.atomic(path) as stream:  # a full or read-only cache costs only time
        np.savez(stream, allow_pickle=False, **arrays)
    return arrays
