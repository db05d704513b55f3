"""A run's `model/`: all that is needed to use the trained model without its data."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from safetensors import SafetensorError, numpy

from robust_jax.core import storage
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.core.types import PyTree, flat, nested
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.tasks.base import Spec, Task

_SAMPLE_ROWS = 5000


def save(folder: Path, task: Task, params: PyTree, samples: Mapping[str, pd.DataFrame]) -> None:
    """`samples` are for later use: training rows for detectors, and validation rows for calibration."""
    with storage.atomic(folder / "weights.safetensors") as stream:
        stream.write(numpy.save({path: np.asarray(array) for path, array in flat(params).items()}))
    for name, table in samples.items():
        with storage.atomic(folder / f"{name}.parquet") as stream:
            table.sample(min(len(table), _SAMPLE_ROWS), random_state=0).sort_index().to_parquet(stream, index=False)
    spec = task.spec
    settings = {"model": dataclasses.asdict(spec.model), "decode": dataclasses.asdict(spec.decode)}
    storage.write_record(folder / "model.json", {"task": spec.task, **settings, "learned": spec.learned})


def load_spec(folder: Path) -> Spec:
    record = storage.read_record(folder / "model.json")
    return Spec(record["task"], ModelSettings(**record["model"]), DecodeSettings(**record["decode"]), record["learned"])


def format_1_model(task: str) -> str:
    """What `model.name=auto` meant in format 1, which stored it undecided."""
    return "transformer" if task in ("span", "seq2seq") else "bag"


def load_weights(folder: Path) -> PyTree:
    try:
        return nested(numpy.load((folder / "weights.safetensors").read_bytes()))
    except SafetensorError as error:
        raise UserError(f"The weights in {folder} are damaged ({error}). Delete results.json and rerun.") from error


def load_sample(folder: Path, name: str) -> pd.DataFrame | None:
    path = folder / f"{name}.parquet"
    return pd.read_parquet(pa.BufferReader(path.read_bytes())) if path.exists() else None
