"""Picks the task for a data set and a model."""

import dataclasses

import jax
import pandas as pd

from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.tasks.base import Task
from robust_jax.tasks.classification import Classification
from robust_jax.tasks.cogs_parsing import CogsParsing
from robust_jax.tasks.seq2seq import Transduction


def fit_task(kind: str, train: pd.DataFrame, model: ModelSettings, decode: DecodeSettings) -> Task:
    if model.dtype == "auto":
        model = dataclasses.replace(model, dtype="float32" if jax.default_backend() == "cpu" else "bfloat16")
    if kind == "classification":
        return Classification(train, model)
    if model.name == "cogs_graph":
        return CogsParsing(train, model)
    return Transduction(train, model, decode)
