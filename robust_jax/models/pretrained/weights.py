"""Carries weights between transformers' names and ours."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_jax.core.errors import UserError
from robust_jax.models.pretrained import bert, t5, tuning
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.models.pretrained.hub import Published
from robust_jax.models.settings import ModelSettings
from robust_jax.models.transformer_config import LORA_SCALE

Weights = dict[str, np.ndarray]  # by path, such as "head/kernel"

_CLASSES = {"bert": "Bert", "distilbert": "DistilBert", "roberta": "Roberta", "t5": "T5"}


def architecture(config: Mapping[str, Any], head: PublishedHead) -> str:
    return _CLASSES[config["model_type"]] + head.value


def labels_of(config: Mapping[str, Any]) -> list[str]:
    return [str(config["id2label"][key]) for key in sorted(config.get("id2label") or (), key=int)]


def head_of(config: Mapping[str, Any]) -> PublishedHead | None:
    if is_encoder_decoder(config):
        return PublishedHead.GENERATION
    return next(
        (head for head in PublishedHead if architecture(config, head) in (config.get("architectures") or ())), None
    )


def is_encoder_decoder(config: Mapping[str, Any]) -> bool:
    return bool(config["model_type"] == "t5")


def imported(published: Published, head: PublishedHead, settings: ModelSettings, with_head: bool) -> Weights:
    config, weights = published.config, {}
    stored = {_bare(name, config): array for name, array in published.weights.items()}
    for ours, its in _names(config, head).items():
        if ours.startswith("head/") and not with_head:
            continue
        if (array := stored.get(_bare(its, config))) is not None:
            weights[ours] = array.T if ours.endswith("kernel") else array
        elif "pooler" not in ours:
            raise UserError(f"The weights of {settings.name} lack {its}, which its config.json calls for.")
    if size := tuning.size_of(settings, "prompt"):
        table = next(path for path in weights if path.endswith("words/embedding"))
        weights[table.replace("embedding", "prompt")] = tuning.starting_prompt(weights[table], size)
    return weights


def exported(weights: Weights, config: dict[str, Any], head: PublishedHead) -> Weights:
    """LoRA's changes are merged into the matrices."""
    renamed = {}
    for ours, its in _names(config, head).items():
        array = weights[ours]
        if ours.endswith("kernel"):
            down, up = (weights.get(ours.replace("kernel", name)) for name in ("lora_down", "lora_up"))
            array = (array if down is None or up is None else array + LORA_SCALE * down @ up).T
        renamed[its] = np.ascontiguousarray(array)
    return renamed


def _names(config: dict[str, Any], head: PublishedHead) -> dict[str, str]:
    return t5.weight_names(config) if head is PublishedHead.GENERATION else bert.weight_names(config, head)


def _bare(name: str, config: dict[str, Any]) -> str:
    """A model saved without a head has no prefix, and old ones call a norm's weights gamma and beta."""
    name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
    return name.removeprefix(f"{config['model_type']}.")
