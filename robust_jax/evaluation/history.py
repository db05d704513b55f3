"""What is known of how a predictor was fitted."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.core import storage
from robust_jax.core.storage import Path
from robust_jax.datasets.dataset import input_hashes
from robust_jax.datasets.grouping import Grouping
from robust_jax.experiment import record, run
from robust_jax.sweeps import manifest
from robust_jax.tasks import saving


class History:
    """Answers from a run's folder. Without one, it knows only the demonstrations that a prompt shows, if any."""

    def __init__(self, folder: Path | None = None, demonstrations: Sequence[Mapping[str, str]] = ()) -> None:
        self._folder, self._demonstrations, self.is_known = folder, demonstrations, folder is not None

    @functools.cached_property
    def config(self) -> Mapping[str, Any]:
        return record.config_of(record.of_run(self._folder)).values if self._folder else {}

    @property
    def label_type(self) -> str:
        return str(record.of_run(self._folder)["data"].get("label_type", "")) if self._folder else ""

    @property
    def label_names(self) -> Sequence[str]:
        """Returns the names that the training file gave to the labels 0, 1, ..., if it gave any."""
        return list(record.of_run(self._folder)["data"].get("label_names", ())) if self._folder else ()

    @property
    def group_column(self) -> str:
        return str(record.of_run(self._folder)["data"].get("group_column", "group")) if self._folder else "group"

    def sample(self, split: str) -> pd.DataFrame | None:
        """Returns up to 5,000 of the `train` or the `validation` rows, or of those kept for `calibration`."""
        return saving.load_sample(self._folder / run.MODEL, split) if self._folder else None

    def groupings(self) -> dict[str, Grouping]:
        """Returns the run's rules for groups, as they were fitted on its training rows."""
        return saving.load_groupings(self._folder / run.MODEL, self.config["data.groups"]) if self._folder else {}

    def in_distribution_scores(self) -> tuple[str, dict[str, Any]] | None:
        """Returns a name for the run's in-distribution split, and the scores that the run measured on it."""
        if not self._folder:
            return None
        name = record.of_run(self._folder)["data"]["in_distribution"]
        scores = storage.read_record(self._folder / run.RESULTS)["splits"].get(name)
        return (f"the run's {name}", scores) if scores else None

    def was_fitted_on(self, table: pd.DataFrame) -> np.ndarray:
        """Returns, for each row, whether the predictor is known to have been fitted on its input."""
        return np.isin(input_hashes(table), self._fitted_inputs)

    def was_chosen_on(self, table: pd.DataFrame) -> np.ndarray:
        """Returns, for each row, whether it is among the validation rows that picked a checkpoint or a setting."""
        validation = self.sample("validation") if self._was_chosen else None
        return np.isin(input_hashes(table), [] if validation is None else input_hashes(validation))

    @property
    def _was_chosen(self) -> bool:
        if not self._folder:
            return False
        benchmarks = manifest.read_if_any(self._folder.parent)
        return self.config["select"] != "last" or any(trial.candidate for one in benchmarks for trial in one.trials)

    @functools.cached_property
    def _fitted_inputs(self) -> np.ndarray:
        if self._folder:
            return saving.load_fitted_inputs(self._folder / run.MODEL)
        return input_hashes(pd.DataFrame(self._demonstrations)) if self._demonstrations else np.zeros(0, np.uint64)
