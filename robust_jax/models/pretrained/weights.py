"""Carries weights between transformers' names and ours."""

import collections
import re
from typing import Any

import numpy as np

from robust_jax.core.errors import UserError
from robust_jax.models.pretrained import fit, tuning
from robust_jax.models.pretrained.families import FAMILIES
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.models.pretrained.hub import Published
from robust_jax.models.settings import ModelSettings
from robust_jax.models.transformer_config import LORA_SCALE

Weights = dict[str, np.ndarray]  # by path, such as "head/kernel"

_LARGE = re.compile(r".*layers_.*/kernel|.*words/embedding|output")  # which may stay in bfloat16


def imported(published: Published, head: PublishedHead, settings: ModelSettings, with_head: bool) -> Weights:
    config, weights = published.config, Weights()
    stored, used, form = by_bare_name(published), set[str](), fit.Form(config, head, settings, with_head)
    for its, paths in _by_published_name(config, head).items():
        if not form.has(paths[0]):
            continue
        if (array := stored.get(_bare(its, config))) is None:
            if form.may_lack(paths[0]):
                continue
            raise UserError(f"The weights of {settings.name} lack {its}, which its config.json calls for.")
        if array.dtype.kind in "iu":
            raise UserError(f"{its} in {settings.name} holds integers. Quantised weights are not supported.")
        if not (array.dtype.name == "bfloat16" and _LARGE.fullmatch(paths[0])):
            array = np.asarray(array, np.float32)
        parts = np.array_split(array.T if _is_transposed(paths[0], config) else array, len(paths), axis=-1)
        form.check_shapes(its, paths, parts)
        weights |= dict(zip(paths, parts, strict=True))
        used.add(_bare(its, config))
    form.check_unused({name: _bare(name, config) for name in published.weights}, stored, used)
    for path in [path for path in weights if _needs_bias(path, config)]:
        weights.setdefault(path.removesuffix("kernel") + "bias", np.zeros(weights[path].shape[1], np.float32))
    if size := tuning.size_of(settings, "prompt"):
        table = next(path for path in weights if path.endswith("words/embedding"))
        weights[table.replace("embedding", "prompt")] = tuning.starting_prompt(weights[table], size)
    return weights


def exported(weights: Weights, config: dict[str, Any], head: PublishedHead) -> Weights:
    """Returns the weights under transformers' names, in float32, with LoRA's changes merged into the matrices."""

    def merged(path: str) -> np.ndarray:
        array = np.asarray(weights[path], np.float32)
        down, up = (weights.get(path.removesuffix("kernel") + name) for name in ("lora_down", "lora_up"))
        return array if down is None or up is None else array + LORA_SCALE * down @ up

    renamed = {}
    for its, paths in _by_published_name(config, head).items():
        if paths[0] in weights:
            array = np.concatenate([*map(merged, paths)], axis=-1)
            renamed[its] = np.ascontiguousarray(array.T if _is_transposed(paths[0], config) else array)
    return renamed


def by_bare_name(published: Published) -> Weights:
    return {_bare(name, published.config): array for name, array in published.weights.items()}


def _by_published_name(config: dict[str, Any], head: PublishedHead) -> dict[str, list[str]]:
    paths = collections.defaultdict(list)
    for ours, its in FAMILIES[config["model_type"]].weight_names(config, head).items():
        paths[its].append(ours)
    return paths


def _is_transposed(path: str, config: dict[str, Any]) -> bool:
    """Returns whether transformers stores this weight transposed. GPT-2 stores its layers' matrices as we do."""
    return path.endswith("kernel") and not (config["model_type"] == "gpt2" and "layers_" in path)


def _needs_bias(path: str, config: dict[str, Any]) -> bool:
    """Returns whether this kernel's bias, which a decoder's files may lack, is then zero."""
    is_projection = path.endswith(("query/kernel", "key/kernel", "value/kernel"))
    return path == "head/kernel" or (is_projection and config["model_type"] == "qwen2")


def _bare(name: str, config: dict[str, Any]) -> str:
    """Normalises a name. A model saved without a head has no prefix, and old ones call norm weights gamma and beta."""
    name = re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))
    return name.removeprefix(f"{FAMILIES[config['model_type']].prefix}.")
