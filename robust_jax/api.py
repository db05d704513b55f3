"""The commands `train` and `sweep`, as functions."""

import os
import pathlib
from typing import Any

import pandas as pd
from ml_collections import ConfigDict

from robust_jax.config.files import flatten
from robust_jax.experiment import run
from robust_jax.reports.writing import write_report
from robust_jax.sweeps.running import run_sweep


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Starts, resumes or finds the run in `workdir`, and returns what its `results.json` holds."""
    return run.run(flatten(config), pathlib.Path(workdir))


def sweep(config: ConfigDict, workdir: str | os.PathLike[str]) -> pd.DataFrame:
    """Runs the trials that `workdir` lacks, writes the report, and returns what `summary.csv` holds."""
    run_sweep(flatten(config), pathlib.Path(workdir))
    return write_report(pathlib.Path(workdir)).summary
