"""Carries weights between transformers' names and ours."""

import re
from typing import Any

import numpy as np

from robust_jax.core.errors import UserError
from robust_jax.models.pretrained import bert, t5, tuning
from robust_jax.models.pretrained.hub import Published
from robust_jax.models.settings import ModelSettings
from robust_jax.models.transformer_config import LORA_SCALE

Weights = dict[str, np.ndarray]  # by path, such as "head/kernel"

_HEADS = {
    "classification": "ForSequenceClassification",
    "regression": "ForSequenceClassification",
    "span": "ForQuestionAnswering",
    "choice": "ForMultipleChoice",
    "seq2seq": "ForConditionalGeneration",
}
_CLASSES = {"bert": "Bert", "distilbert": "DistilBert", "roberta": "Roberta", "t5": "T5"}


def architecture(config: dict[str, Any], task: str) -> str:
    return _CLASSES[config["model_type"]] + _HEADS[task]


def labels_of(config: dict[str, Any]) -> list[str]:
    return [str(config["id2label"][key]) for key in sorted(config.get("id2label") or (), key=int)]


def task_of(config: dict[str, Any]) -> str | None:
    """What the published model has a head for."""
    if config["model_type"] == "t5":
        return "seq2seq"
    found = next((task for task in _HEADS if architecture(config, task) in (config.get("architectures") or ())), None)
    return "regression" if found == "classification" and len(labels_of(config)) == 1 else found


def imported(published: Published, task: str, settings: ModelSettings) -> Weights:
    """With the head only if it is one for `task`."""
    config, found = published.config, {}
    stored = {_bare(name, config): array for name, array in published.weights.items()}
    for ours, its in _names(config, task).items():
        if ours.startswith("head/") and task_of(config) != task:
            continue
        if (array := stored.get(_bare(its, config))) is not None:
            found[ours] = array.T if ours.endswith("kernel") else array
        elif "pooler" not in ours:
            raise UserError(f"The weights of {settings.name} lack {its}, which its config.json calls for.")
    if size := tuning.size_of(settings, "prompt"):
        table = next(path for path in found if path.endswith("words/embedding"))
        found[table.replace("embedding", "prompt")] = tuning.starting_prompt(found[table], size)
    return found


def exported(weights: Weights, config: dict[str, Any], task: str) -> Weights:
    """LoRA's changes are merged into the matrices."""
    found = {}
    for ours, its in _names(config, task).items():
        array = weights[ours]
        if ours.endswith("kernel"):
            down, up = (weights.get(ours.replace("kernel", name)) for name in ("lora_down", "lora_up"))
            array = (array if down is None or up is None else array + LORA_SCALE * down @ up).T
        found[its] = np.ascontiguousarray(array)
    return found


def _names(config: dict[str, Any], task: str) -> dict[str, str]:
    return t5.weight_names(config) if task == "seq2seq" else bert.weight_names(config, task)


def _bare(name: str, config: dict[str, Any]) -> str:
    """A model saved without a head has no prefix, and old ones call a norm's weights gamma and beta."""
    name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
    return name.removeprefix(f"{config['model_type']}.")
