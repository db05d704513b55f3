"""Opens a model for a command, with the user's prompt if there is one."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets import loading
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation.model import Model, open_model
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.prompting.demonstrations import draw
from robust_jax.prompting.prompt import Prompt, read_prompt
from robust_jax.readers import labels
from robust_jax.readers.schema import SCHEMAS
from robust_jax.tasks import prompted


def open_for_use(
    name: str,
    changes: Mapping[str, Any],
    method: str = "",
    prompt: str = "",
    demonstrations: str = "",
    usual: str = "",
    data: str = "",
    for_features: bool = False,
) -> Model:
    """Opens a model, and puts any prompt before it.

    The prompt's shots come from `demonstrations`, from the rows that it names, or else from the data set `usual`.
    """
    changes = {**changes, "prompt.file": prompt} if prompt else changes
    model = open_model(name, changes, method, data, for_features and "prompt.file" not in changes)
    if not model.settings.prompt.file:
        if demonstrations or any(key.startswith("prompt.") or key == "seed" for key in changes):
            raise UserError("--demonstrations, `seed` and the keys of a prompt need --prompt=FILE.")
        return model
    if model.task.published_head is not PublishedHead.LANGUAGE:
        raise UserError(
            f"A prompt needs a decoder that writes text, such as distilbert/distilgpt2, and {name} is none."
        )
    read = read_prompt(model.settings.prompt)
    reading = with_columns_for(read, model.settings.data)
    source = demonstrations or read.demonstrations or reading.train or usual
    if read.shots and not source:
        raise UserError(f"The prompt has {read.shots} shots. Name the rows to draw them from with --demonstrations.")
    shown = None
    if read.shots:
        dataset = _training_rows(source, reading, prompted.task_of(read))
        train = dataset.splits["train"]
        groups = reading.groups or dataset.groups or ("group" if "group" in train else "")
        shown = draw(read, spelt(train, read, source), groups, model.settings.loop.seed)
    task = prompted.with_prompt(model.task.spec, read, reading.columns, shown)
    return Model(name, task, model.members, dataclasses.replace(model.settings, data=reading))


def with_columns_for(prompt: Prompt, data: DataSettings) -> DataSettings:
    """Makes the template's first field the source column, where the prompt generates text and names no source."""
    schema = SCHEMAS[prompted.task_of(prompt)]
    if "source" in schema.roles and not data.columns.source and not schema.has({*prompt.fields}, "source"):
        return dataclasses.replace(data, columns=dataclasses.replace(data.columns, source=prompt.fields[0]))
    return data


def spelt(table: pd.DataFrame, prompt: Prompt, origin: str) -> pd.DataFrame:
    return labels.match_labels(table, list(prompt.labels), origin) if prompt.labels else table


def _training_rows(what: str, data: DataSettings, task: str) -> Dataset:
    named: dict[str, Any] = {"name": what, "train": ""} if loading.is_named(what) else {"train": what}
    dataset = loading.load_as_published(dataclasses.replace(data, task=task, **named))
    if "train" not in dataset.splits or dataset.schema.name != task:
        raise UserError(f"{what} has no training rows for {task}. Name others with --demonstrations.")
    return dataset
