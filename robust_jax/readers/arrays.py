"""Reads NumPy's files as tables of features."""

import io
import pathlib
import zipfile

import numpy as np
import pandas as pd

from robust_jax.core import limits
from robust_jax.core.errors import UserError
from robust_jax.readers import features, files, label_files, label_types
from robust_jax.readers.settings import ReadSettings
from robust_jax.readers.tables import as_text

SUFFIXES = (".npy", ".npz")


def read(path: pathlib.Path, settings: ReadSettings, labelled: bool) -> pd.DataFrame:
    """Reads a matrix with the labels in a file beside it, or an .npz whose arrays are the columns."""
    arrays, labels = loaded(path), label_files.find(path)
    if labelled and labels:
        is_array = files.suffix(labels) == ".npy"
        given = loaded(labels)["vector"] if is_array else label_files.lines_of(labels, settings.encoding).to_numpy()
        arrays["label"] = given.ravel() if given.shape[1:] == (1,) else given
    elif labelled and files.suffix(path) == ".npy":
        raise UserError(f"{path} has no labels. Put them in {label_files.names_for(path)[0]}, or in such a .txt file.")
    if len({array.shape[:1] for array in arrays.values()}) != 1 or not all(x.ndim and x.size for x in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise UserError(f"{path} needs arrays with one entry for each row, and has: {shapes:.300}.")
    cells = {name: _column(array, f"{path}, {name}") for name, array in arrays.items()}
    table = pd.DataFrame(cells, dtype="str").set_axis(range(1, len(next(iter(cells.values()))) + 1))
    kinds = {name: label_types.name_of(map(type, x[:1].tolist())) for name, x in arrays.items() if x.ndim == 1}
    return label_types.with_types(table, kinds)


def loaded(path: pathlib.Path) -> dict[str, np.ndarray]:
    content = io.BytesIO(files.read_bytes(path))
    try:
        if zipfile.is_zipfile(content):
            with zipfile.ZipFile(content) as archive:
                limits.check_unpacked(path, files.packed_size(path), sum(one.file_size for one in archive.infolist()))
        content.seek(0)
        stored = np.load(content, allow_pickle=False)
        return {"vector": stored} if isinstance(stored, np.ndarray) else {k: np.asarray(x) for k, x in stored.items()}
    except UserError:
        raise
    except Exception as error:  # NumPy and zipfile raise many kinds for damaged bytes
        raise UserError(
            f"{path} is cut off, or holds no plain arrays ({error!s:.100}). Pickled objects are never loaded."
        ) from error


def _column(array: np.ndarray, origin: str) -> list[str]:
    if array.ndim == 1:
        return list(map(as_text, array.tolist()))
    if array.dtype.kind not in "biuf":
        raise UserError(f"{origin} has the type {array.dtype}, and a vector holds real numbers.")
    return features.as_cells(features.checked(array.reshape(len(array), -1), range(1, len(array) + 1), origin))
