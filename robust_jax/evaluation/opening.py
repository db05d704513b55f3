"""Makes a `Predictor` of whatever a user gives as a model."""

import dataclasses
import hashlib
import os
import pathlib
from collections.abc import Mapping
from typing import Any

from robust_jax.config import user_code
from robust_jax.core import hosts, locks, storage
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.evaluation.arrays import TrainedModel
from robust_jax.evaluation.model import settings_for_use
from robust_jax.evaluation.outside.prediction_files import PredictionFile
from robust_jax.evaluation.outside.python_model import PythonModel
from robust_jax.evaluation.predictor import Predictor
from robust_jax.evaluation.prompting import open_for_use

_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".bin", ".ckpt", ".skops", ".py")


@dataclasses.dataclass(frozen=True)
class Choice:
    """Holds the flags that say which model to use, and how."""

    model: Any = ""  # a name, or a Python object
    method: str = ""
    prompt: str = ""
    demonstrations: str = ""
    budget: int | None = None

    @property
    def is_given(self) -> bool:
        return self.model is not None and self.name != ""

    @property
    def name(self) -> str:
        model = self.model.predictor if isinstance(self.model, TrainedModel) else self.model
        if model is None or isinstance(model, str | os.PathLike):
            return os.fspath(model or "")
        return model.name if isinstance(model, Predictor) else getattr(model, "__name__", type(model).__name__)

    def as_asked(self) -> dict[str, str]:
        """Returns what marks a folder as this model's. The budget may change when a command goes on."""
        return {"model": self.name, "method": self.method, "prompt": self.prompt, "demonstrations": self.demonstrations}

    def open(
        self, changes: Mapping[str, Any], usual: str = "", data: str = "", for_features: bool = False
    ) -> Predictor:
        """Opens the model. A prompt's shots may come from the data set `usual`, and `data` may decide the task."""
        model, is_named = self.model, isinstance(self.model, str | os.PathLike)
        if is_named and pathlib.Path(self.name).suffix in _PICKLES and not pathlib.Path(self.name).is_dir():
            raise UserError(
                f"{self.name} is not opened, since loading it could run any code. Load your model in a Python file, "
                "and give --model=python:FILE.py:NAME."
            )
        if is_named and not self.name.startswith(user_code.PYTHON):
            self._refuse("a model that is a Python object", "budget")
            return open_for_use(
                self.name, changes, self.method, self.prompt, self.demonstrations, usual, data, for_features
            )
        self._refuse("a run, a sweep or a Hugging Face model", "method", "prompt", "demonstrations")
        model = user_code.load_object(self.name) if is_named else model
        if isinstance(model, TrainedModel | Predictor):
            return model.predictor if isinstance(model, TrainedModel) else model
        return PythonModel(self.name, model, _data_settings(changes), self.budget)

    def or_predictions(self, file: str, changes: Mapping[str, Any], data: str, usual: str = "") -> Predictor:
        """Opens the model, or the file of predictions that is given in its place."""
        if self.is_given == bool(file):
            raise UserError("Give either --model or --predictions.")
        if self.is_given:
            return self.open(changes, usual, data)
        self.refuse_flags_of_a_model()
        return PredictionFile(file, _data_settings(changes))

    def refuse_flags_of_a_model(self) -> None:
        self._refuse("a --model", "method", "prompt", "demonstrations", "budget")

    def _refuse(self, suited: str, *flags: str) -> None:
        if given := [flag for flag in flags if getattr(self, flag) not in ("", None)]:
            raise UserError(f"--{given[0]} needs {suited}. Leave it out.")


def answers_file(folder: Path | None, *command: str) -> pathlib.Path:
    """Returns where a command keeps costly answers: in its folder if that is on a disk, and otherwise in the cache."""
    if folder and not storage.in_bucket(folder):
        return pathlib.Path(folder, locks.ANSWERS)
    name = hashlib.sha256("\n".join([str(folder or pathlib.Path.cwd()), *command]).encode()).hexdigest()[:16]
    return storage.cache_folder() / "answers" / f"{name}.jsonl"


def _data_settings(changes: Mapping[str, Any]) -> Any:
    if hosts.several():
        raise UserError("Only our own networks are spread over hosts. Leave out --coordinator.")
    if idle := [key for key in changes if not key.startswith("data.") and key != "imports"]:
        raise UserError(f"{idle[0]} has no effect on another program's model, so leave it out.")
    return settings_for_use(changes).data
