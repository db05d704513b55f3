"""`config.json`: what made a run, and whether a folder belongs to the run at hand."""

import importlib.metadata
import platform
from collections.abc import Mapping
from typing import Any

import jax

from robust_jax.config import schema
from robust_jax.config.values import as_text
from robust_jax.core import storage
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.datasets.dataset import Dataset

NAME = "config.json"
_PACKAGES = ("robust_jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "pandas", "tokenizers")


def write_or_check(folder: Path, values: schema.Values, dataset: Dataset, model_hash: str) -> None:
    if (folder / NAME).exists():
        check(folder, values, dataset)  # another command may have got here first
        if storage.read_record(folder / NAME)["model_hash"] != model_hash:
            raise UserError(f"The weights of {values['model.name']} have changed since {folder} was started.")
        return
    device_count = values["parallel.devices"] or jax.device_count()
    record = {
        "config": schema.of_one_run(values),
        "data": {
            "name": dataset.name,
            "task": dataset.task,
            "reported": dataset.reported,
            "in_distribution": dataset.in_distribution,
            "extra_tests": dataset.extra_tests,
            "rows": {name: len(table) for name, table in dataset.splits.items()},
            "hashes": dataset.hashes,
            "notes": dataset.notes,
        },
        "model_hash": model_hash,
        "versions": {
            "python": platform.python_version(),
            **{name: importlib.metadata.version(name) for name in _PACKAGES},
        },
        "devices": {"platform": jax.default_backend(), "kind": jax.devices()[0].device_kind, "count": device_count},
    }
    storage.write_record(folder / NAME, record)


def check(folder: Path, values: schema.Values, dataset: Dataset) -> None:
    stored = storage.read_record(folder / NAME)
    if "config" not in stored:
        raise UserError(f"{folder} is not a run's folder. Use another --workdir.")
    if difference := differences(schema.identity(stored["config"]), schema.identity(values)):
        raise UserError(f"{folder} was made by another config ({difference}). Use another --workdir.")
    before, now = stored["data"]["hashes"], dataset.hashes
    if changed := sorted(name for name in {*before, *now} if before.get(name) != now.get(name)):
        raise UserError(
            f"The data has changed since {folder} was started ({', '.join(changed)}). "
            "Restore it, or use another --workdir."
        )


def differences(stored: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    usual = schema.defaults()
    pairs = {
        key: (stored.get(key, usual.get(key)), given.get(key, usual.get(key))) for key in sorted({*stored, *given})
    }
    return "; ".join(
        f"{key} was {as_text(old)!r}, is {as_text(new)!r}" for key, (old, new) in pairs.items() if old != new
    )
