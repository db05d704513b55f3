"""Names a stage's files by a digest of all that decides them, so that runs which need the same work share it."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from robust_jax.config import migrations, schema
from robust_jax.config.identity import identity
from robust_jax.config.schema import Values
from robust_jax.core.settings import Trait
from robust_jax.core.storage import Path
from robust_jax.experiment.experiment import Experiment
from robust_jax.experiment.inputs import inputs_of


class StageNames:
    def __init__(self, experiment: Experiment, folder: Path, origin: dict[str, Any] | None) -> None:
        self._experiment, self._folder, self._origin = experiment, folder, origin

    def of_training(self, *arguments: Any) -> Path:
        return self._place(lambda run: _digest(run, *arguments))

    def of_array(self, name: str) -> Path:
        """Returns the path of an array that depends only on the rows and their tokens. Added rows vary by seed."""

        def file_name(run: Values) -> str:
            of_rows = {key: value for key, value in run.items() if key.startswith(("data.", "model.", "decode."))}
            return f"{_digest(of_rows, name, *[run] * bool(run['added']))}.npy"

        return self._place(file_name)

    def _place(self, name_of: Callable[[Values], str]) -> Path:
        """Returns the path for this run's work, or that of an earlier release if it exists, to use it again."""
        config, loaded = self._experiment.config, inputs_of(self._experiment, download=True)
        code = {name: digest for name, digest in loaded["code"].items() if not name.startswith("method ")}
        inputs = {"model.inputs": {**loaded, "imports": {}, "code": code}}
        if self._origin:
            earlier = self._erm_run(migrations.earlier_stage_values(self._origin, config.values, config.given))
            for run in (earlier, earlier | inputs):
                if (path := self._folder / name_of(run)).exists():
                    return path
        return self._folder / name_of(self._erm_run(config.values) | inputs)

    def _erm_run(self, values: Values) -> Values:
        """Returns the values that identify an ERM run on the same rows."""
        run, of_main_training = identity({**values, "method": "erm"}), schema.keys_with(Trait.MAIN_TRAINING)
        kept = {key: value for key, value in run.items() if key not in of_main_training}
        kept |= {f"head.{name}": value for name, value in self._experiment.head}
        kept |= {"target_words": True} if self._experiment.method.adds_target_rows else {}
        augmented = self._experiment.prepared.augmented
        return {**kept, "data.hashes": self._experiment.dataset.hashes, "added": augmented and augmented.counts["name"]}


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            np.asarray(part).tobytes() if hasattr(part, "shape") else json.dumps(part, sort_keys=True).encode()
        )
    return digest.hexdigest()[:16]
