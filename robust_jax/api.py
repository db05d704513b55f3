"""The commands, as functions. Wherever they take data, it may be a file, a data set's name, or rows in memory.

Each imports what it alone needs when it is called, so that training does not wait for the audit's libraries.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
from ml_collections import ConfigDict

from robust_jax.config.files import from_config_dict
from robust_jax.config.given import Config
from robust_jax.core import storage, tuning
from robust_jax.datasets import loading
from robust_jax.experiment import run
from robust_jax.experiment.cache import RunCache
from robust_jax.readers.in_memory import as_source

if TYPE_CHECKING:
    from robust_jax.evaluation.arrays import TrainedModel

Place = str | os.PathLike[str]
Changes = Mapping[str, Any] | None

_log = logging.getLogger("robust_jax")


def train(
    config: ConfigDict,
    workdir: Place,
    *,
    data: Any = None,
    validation: Any = None,
    test: Any = None,
    extend: bool = False,
    optimizer: Any = None,
) -> dict[str, Any]:
    """Starts, resumes or finds a run.

    Args:
      config: A config from `default_config` or `load_config`.
      workdir: The run's folder, local or `gs://`.
      data: The training rows, in place of the config's.
      validation: The validation rows. Unset, they are the config's, or held out from `data`.
      test: The test rows, with the same default.
      extend: Trains the run in `workdir` on, to the config's greater `steps` or `epochs`.
      optimizer: An optax transformation, in place of the config's optimizer. A run resumes only with the same one.

    Returns:
      What `results.json` holds.

    Raises:
      UserError: For a mistake in the config or the data, or a folder that something else produced.
      DivergedError: If the loss stops being finite.
    """
    tuning.tune_process()
    _show_messages()
    whole, folder = _with_rows(config, data, validation, test), storage.locate(workdir)
    cache = RunCache(optimizer)
    if extend:
        run.extend(whole, folder, cache)
    results = run.run(whole, folder, cache)
    for warning in results.get("warnings", ()):
        _log.warning("Warning: %s", warning["message"])
    return results


def sweep(
    config: ConfigDict, workdir: Place, *, data: Any = None, validation: Any = None, test: Any = None
) -> pd.DataFrame:
    """Runs the trials that a folder lacks, and writes its report.

    Args:
      config: Its section `sweep` lists the methods, seeds and settings.
      workdir: The sweep's folder, local or `gs://`.
      data: The training rows, in place of the config's.
      validation: The validation rows. Unset, they are the config's, or held out from `data`.
      test: The test rows, with the same default.

    Returns:
      What `summary.csv` holds.
    """
    tuning.tune_process()
    from robust_jax.reports.writing import write_report
    from robust_jax.sweeps.running import run_sweep

    _show_messages()
    run_sweep(_with_rows(config, data, validation, test), storage.locate(workdir))
    return write_report(storage.locate(workdir)).summary


def evaluate(
    model: Place,
    data: Any,
    workdir: Place,
    *,
    anomalies: Any = None,
    method: str = "",
    changes: Changes = None,
    prompt: Place = "",
    demonstrations: Any = None,
) -> dict[str, Any]:
    """Scores a model overall and by group, with intervals and calibration, and writes a report.

    Args:
      model: A run's or a sweep's folder, or a Hugging Face model's id or folder.
      data: Labelled rows.
      workdir: The folder for the report and the predictions.
      anomalies: Out-of-distribution rows, which detectors then have to tell from `data`.
      method: Which of a sweep's methods to use.
      changes: Config keys, dotted, such as `data.columns.text`.
      prompt: A TOML file, through which a decoder is used.
      demonstrations: Training rows to draw the prompt's shots from.

    Returns:
      What `results.json` holds.
    """
    tuning.tune_process()
    from robust_jax.evaluation import evaluate as evaluation

    request = evaluation.Request(
        [as_source(data, "test")],
        os.fspath(model),
        method=method,
        anomalies=as_source(anomalies, "anomalies"),
        **_prompted(prompt, demonstrations),
    )
    return evaluation.evaluate(request, storage.locate(workdir), changes or {})


def predict(
    model: Place,
    data: Any,
    *,
    risk: float | None = None,
    coverage: float | None = None,
    validation: Any = None,
    method: str = "",
    changes: Changes = None,
    prompt: Place = "",
    demonstrations: Any = None,
) -> pd.DataFrame:
    """Labels rows, and abstains where the calibrated confidence is under a threshold.

    Args:
      model: A run's or a sweep's folder, or a Hugging Face model's id or folder.
      data: Rows, which need no labels.
      risk: Sets the threshold by the share of errors among the validation rows that are answered.
      coverage: Sets the threshold by the share of validation rows that are answered.
      validation: Labelled rows to fit the temperature and the threshold on. Unset, they are the run's own.
      method: Which of a sweep's methods to use.
      changes: Config keys, dotted, such as `data.columns.text`.
      prompt: A TOML file, through which a decoder is used.
      demonstrations: Training rows to draw the prompt's shots from.

    Returns:
      A row for each of `data`'s, with `prediction`, `confidence` and `abstain`.
    """
    tuning.tune_process()
    from robust_jax.evaluation import predict as predicting
    from robust_jax.evaluation.prompting import open_for_use

    rows = as_source(data, "rows")
    opened = open_for_use(os.fspath(model), changes or {}, method, **_prompted(prompt, demonstrations), data=rows)
    return predicting.predict(opened, rows, risk, coverage, as_source(validation, "validation"))


def load_model(
    model: Place, *, method: str = "", changes: Changes = None, prompt: Place = "", demonstrations: Any = None
) -> "TrainedModel":
    """Opens a trained model, for its `classes`, `predict`, `predict_proba`, `logits` and `features`.

    Args:
      model: A run's or a sweep's folder, or a Hugging Face model's id or folder. A sweep's seeds are averaged.
        A sentence-transformers model has only `features`, which are its embeddings.
      method: Which of a sweep's methods to use.
      changes: Config keys, dotted, such as `imports`.
      prompt: A TOML file, through which a decoder is used.
      demonstrations: Training rows to draw the prompt's shots from.
    """
    tuning.tune_process()
    from robust_jax.evaluation.arrays import TrainedModel
    from robust_jax.evaluation.prompting import open_for_use

    how = _prompted(prompt, demonstrations)
    return TrainedModel(open_for_use(os.fspath(model), changes or {}, method, **how, for_features=True))


def audit(
    data: Any,
    workdir: Place,
    *,
    test: Any = None,
    validation: Any = None,
    model: Place = "",
    method: str = "",
    changes: Changes = None,
    prompt: Place = "",
    demonstrations: Any = None,
    checks: Sequence[str] = (),
) -> dict[str, Any]:
    """Finds shortcuts in data, and how much a model relies on them, and writes a report.

    Args:
      data: Labelled training rows.
      workdir: The folder for the report, and the rows with their findings.
      test: Rows to check for leaks and to probe the model on.
      validation: Your validation rows, which the suggested commands keep.
      model: The model to audit, named as for `evaluate`. Unset, only the data is audited.
      method: Which of a sweep's methods to use.
      changes: Config keys, dotted, such as `data.columns.text`.
      prompt: A TOML file, through which a decoder is used.
      demonstrations: Training rows to draw the prompt's shots from.
      checks: The checks to run on the model, as for the command. Unset, all that apply.

    Returns:
      What `audit.json` holds.
    """
    tuning.tune_process()
    from robust_jax.auditing import report

    request = report.Request(
        as_source(data, "train"),
        as_source(test, "test"),
        os.fspath(model),
        method,
        checks=",".join(checks),
        validation=as_source(validation, "validation"),
        **_prompted(prompt, demonstrations),
    )
    return report.audit(request, storage.locate(workdir), changes or {})


def _prompted(prompt: Place, demonstrations: Any) -> dict[str, Any]:
    return {"prompt": os.fspath(prompt), "demonstrations": as_source(demonstrations, "demonstrations")}


def _show_messages() -> None:
    """Sends progress and the chosen defaults to stderr, unless the program has set up logging."""
    if not _log.hasHandlers():
        _log.addHandler(logging.StreamHandler())
        _log.setLevel(_log.level or logging.INFO)
        _log.propagate = False


def _with_rows(config: ConfigDict, data: Any, validation: Any, test: Any) -> Config:
    given = {"train": data, "validation": validation, "test": test}
    sources = {f"data.{split}": as_source(rows, split) for split, rows in given.items() if rows is not None}
    if isinstance(data, str) and loading.is_named(data):
        sources |= {"data.name": data, "data.train": ""}
    return from_config_dict(config, sources)
