"""Picks the task for a data set and a model."""

import dataclasses
import difflib
import pathlib
from typing import Any

import jax
import pandas as pd

from robust_jax.compositional.cogs_parsing import CogsParsing
from robust_jax.core.errors import UserError, unknown
from robust_jax.models.pretrained import hub, weights
from robust_jax.models.registry import BODIES, ENCODERS
from robust_jax.models.settings import DecodeSettings, ModelSettings
from robust_jax.tasks.base import Spec, Task
from robust_jax.tasks.choice import Choice
from robust_jax.tasks.classification import Classification
from robust_jax.tasks.regression import Regression
from robust_jax.tasks.seq2seq import Transduction
from robust_jax.tasks.span import Span
from robust_jax.tasks.text_to_text import TextToText

_ON_ENCODERS: dict[str, type[Task]] = {
    "classification": Classification,
    "regression": Regression,
    "span": Span,
    "choice": Choice,
}


def build_task(spec: Spec) -> Task:
    if spec.model.dtype == "auto":
        dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        spec = dataclasses.replace(spec, model=dataclasses.replace(spec.model, dtype=dtype))
    return _task_type(spec)(spec)


def fit_task(kind: str, train: pd.DataFrame, model: ModelSettings, decode: DecodeSettings) -> Task:
    published = hub.load(model.name) if _is_published(model.name) else None
    if not published and model.tuning != "full":
        raise UserError(f"model.tuning={model.tuning} needs a pretrained model. Set model.name to its id or folder.")
    spec = Spec(kind, model, decode, _described(published) if published else {})
    task = build_task(dataclasses.replace(spec, learned=spec.learned | _task_type(spec).learn(train, spec)))
    if published:
        found, new_head = weights.imported(published, kind, model), task.spec.learned.get("new_head")
        task.start_weights |= {path: array for path, array in found.items() if not (new_head and "head/" in path)}
        task.fingerprint = published.fingerprint
    return task


def published_task(model: ModelSettings, decode: DecodeSettings) -> Task:
    """A published model as it is, with all its weights in `start_weights`."""
    published = hub.load(model.name)
    if not (kind := weights.task_of(published.config)):
        raise UserError(f"{model.name} has no head for a task. Train one, with --config.model.name={model.name}.")
    task = build_task(
        Spec(kind, model, decode, {**_described(published), "labels": weights.labels_of(published.config)})
    )
    task.start_weights = weights.imported(published, kind, model)
    return task


def _described(published: hub.Published) -> dict[str, Any]:
    return {
        "config": published.config,
        "tokenizer": published.tokenizer,
        "tokenizer_config": published.tokenizer_config,
    }


def _is_published(name: str) -> bool:
    built_in = {"auto", "cogs_graph", *ENCODERS, *BODIES}
    if name in built_in:
        return False
    misspelt = difflib.get_close_matches(name.lower(), built_in, cutoff=0.7)
    if "/" not in name and not pathlib.Path(name).is_dir() and (misspelt or "-" not in name):
        raise unknown("model", name, built_in)
    return True


def _task_type(spec: Spec) -> type[Task]:
    if "config" in spec.learned:
        if (spec.learned["config"]["model_type"] == "t5") != (spec.kind == "seq2seq"):
            raise UserError(f"{spec.model.name} cannot do {spec.kind}: T5 is for seq2seq, and encoders for the rest.")
        return _ON_ENCODERS.get(spec.kind, TextToText)
    return _ON_ENCODERS.get(spec.kind, CogsParsing if spec.model.name == "cogs_graph" else Transduction)
