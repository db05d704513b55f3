"""Reads the files that sentence-transformers keeps beside a model. What is not understood there is refused."""

import json
import pathlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tokenizers
from tokenizers import normalizers

from robust_jax.core.errors import UserError, quoted, unknown
from robust_jax.models.pretrained import hub
from robust_jax.models.pretrained.downloads import Snapshot
from robust_jax.models.pretrained.sentence import POOLINGS, TORCH_ACTIVATIONS, Layer
from robust_jax.models.settings import ModelSettings
from robust_jax.readers import files

_MODULES, _OPTIONS = "modules.json", "config_sentence_transformers.json"
_OF_TRANSFORMER = [f"sentence_{name}_config.json" for name in ("bert", "roberta", "distilbert", "xlm-roberta")]
_OF_MODULE = ("config.json", hub.WEIGHTS)
_FROZEN = ("head", "linear_probe")
_IMPLIED = {  # the one value that is supported, of the fields that are not read
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_input_name": "sentence_embedding",
    "module_output_name": "sentence_embedding",
}
_READ = {
    "Transformer": ("max_seq_length", "do_lower_case", "unpad_inputs"),
    "Pooling": ("embedding_dimension", "word_embedding_dimension", "pooling_mode", "include_prompt", *POOLINGS),
    "Dense": ("in_features", "out_features", "bias", "activation_function"),
    "LayerNorm": ("dimension",),
    "Normalize": (),
    "Dropout": ("dropout",),
}
_OTHERWISE = "To train without these modules, set model.sentence_modules=false."


class Embedder(NamedTuple):
    learned: dict[str, Any]  # `sentence` and `tokenizer`, for a task's spec
    weights: dict[str, np.ndarray]
    hashes: dict[str, str]


def are_wanted(settings: ModelSettings) -> bool:
    """Returns whether training keeps the encoder frozen, so that its embedding stays what its authors made it."""
    return settings.sentence_modules and settings.tuning in _FROZEN


def hashes(snapshot: Snapshot) -> dict[str, str]:
    """Fetches the files, and returns their hashes by name. A model that is not sentence-transformers' has none."""
    snapshot.fetch(names := [_MODULES, _OPTIONS, *_OF_TRANSFORMER])
    if not (modules := _modules(snapshot)):
        return {}
    snapshot.fetch(of_modules := [f"{path}/{file}" for _, path in modules if path for file in _OF_MODULE] or names)
    paths = {name: snapshot.folder / name for name in (*names, *of_modules)}
    return {name: files.remembered_hash(path) for name, path in paths.items() if path.exists()}


def read(published: hub.Published, settings: ModelSettings) -> Embedder | None:
    """Returns what makes a text's embedding, or None for a model that is not one of sentence-transformers."""
    snapshot, config = published.snapshot, published.config
    if not (digests := hashes(snapshot)):
        return None
    modules, name, folder = _modules(snapshot), snapshot.name, snapshot.folder
    kinds = [kind for kind, _ in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or modules[0][1] or not {*kinds[2:]} <= {*list(_READ)[2:]}:
        raise UserError(
            f"The {_MODULES} of {name} lists {', '.join(kinds)}. Supported are Transformer and Pooling, and after "
            f"them {', '.join(list(_READ)[2:])}. {_OTHERWISE}"
        )
    own = next((path for file in _OF_TRANSFORMER if (path := folder / file).exists()), folder / _OF_TRANSFORMER[0])
    transformer, pooling = _config("Transformer", own), _config("Pooling", folder / modules[1][1] / "config.json")
    poolings = _poolings(pooling, name)
    width = len(poolings) * next(config[key] for key in ("hidden_size", "dim", "d_model", "n_embd") if key in config)
    layers, weights = list[Layer](), dict[str, np.ndarray]()
    for kind, place in (module for module in modules[2:] if module[0] != "Dropout"):
        layer, arrays = _layer(kind, folder / place, width)
        weights |= {f"encoder/sentence/{len(layers)}/{key}": array for key, array in arrays.items()}
        layers.append(layer)
        width = layer.width
    options, limits = _optional(folder / _OPTIONS), _optional(folder / "tokenizer_config.json")
    if limits.get("truncation_side") == "left":
        raise UserError(f"The tokenizer of {name} has `truncation_side` left, which is not supported. {_OTHERWISE}")
    tokenizer = _lower_cased(published.tokenizer) if transformer.get("do_lower_case") else published.tokenizer
    prompt = _prompt(options, settings.sentence_prompt, name)
    sentence = {
        "poolings": poolings,
        "layers": [list(layer) for layer in layers],
        "width": min(width, options.get("truncate_dim") or width),
        "prompt": prompt,
        "skipped": _length(prompt, tokenizer) if prompt and not pooling.get("include_prompt", True) else 0,
        "max_length": int(transformer.get("max_seq_length") or limits.get("model_max_length") or 0),
    }
    return Embedder({"sentence": sentence, "tokenizer": tokenizer}, weights, digests)


def _modules(snapshot: Snapshot) -> list[tuple[str, str]]:
    """Returns each module's class and folder. A cross-encoder lists modules too, and is a plain classifier."""
    path = snapshot.folder / _MODULES
    if not path.exists() or _optional(snapshot.folder / _OPTIONS).get("model_type") == "CrossEncoder":
        return []
    try:
        listed = [(one["type"], pathlib.PurePosixPath(one["path"])) for one in json.loads(path.read_bytes())]
        if any(place.is_absolute() or ".." in place.parts for _, place in listed):
            raise ValueError("a module lies outside the model's folder")
        return [
            (kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind, "/".join(place.parts))
            for kind, place in listed
        ]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"{path} is damaged ({error}).") from error


def _optional(path: pathlib.Path) -> dict[str, Any]:
    return hub.read_json(path) if path.exists() else {}


def _config(kind: str, path: pathlib.Path) -> dict[str, Any]:
    if kind in ("Pooling", "Dense") and not path.exists():
        raise UserError(f"{path} is missing, and {_MODULES} calls for it.")
    config = _optional(path)
    implied = {**_IMPLIED, "module_output_name": "token_embeddings"} if kind == "Transformer" else _IMPLIED
    for field, value in config.items():
        if value and field not in _READ[kind] and value != implied.get(field):
            raise UserError(f"{path} has `{field}` = {value}, which is not implemented. {_OTHERWISE}")
    return config


def _poolings(config: Mapping[str, Any], name: str) -> list[str]:
    chosen = config.get("pooling_mode") or [mode for key, mode in POOLINGS.items() if config.get(key)] or "mean"
    modes = [chosen] if isinstance(chosen, str) else list(chosen)
    if not {*modes} <= {*POOLINGS.values()}:
        raise UserError(f"{name} has the `pooling_mode` {quoted(chosen)}, which is not implemented. {_OTHERWISE}")
    return modes


def _layer(kind: str, folder: pathlib.Path, width: int) -> tuple[Layer, dict[str, np.ndarray]]:
    config, layer = _config(kind, folder / "config.json"), Layer(kind, width)
    if kind == "Normalize":
        return layer, {}
    expected: dict[str, tuple[str, tuple[int, ...]]]  # by their name, ours and the shape
    expected = {"norm.weight": ("scale", (width,)), "norm.bias": ("bias", (width,))}
    if kind == "Dense":
        home, _, activation = (named := config.get("activation_function", "torch.nn.Tanh")).rpartition(".")
        if not home.startswith("torch.") or activation not in TORCH_ACTIVATIONS:
            raise UserError(f"{folder} has the `activation_function` {named}, which is not implemented. {_OTHERWISE}")
        layer = Layer(kind, config.get("out_features", 0), activation, config.get("bias", True))
        expected = {"linear.weight": ("kernel", (layer.width, width))}
        expected |= {"linear.bias": ("bias", (layer.width,))} if layer.has_bias else {}
    if not (path := folder / hub.WEIGHTS).exists():
        raise UserError(f"{folder} has no {hub.WEIGHTS}. Pickled weights are never loaded. {_OTHERWISE}")
    stored, shapes = hub.read_weights([path]), {its: shape for its, (_, shape) in expected.items()}
    if (found := {its: array.shape for its, array in stored.items()}) != shapes:
        raise UserError(f"{path} holds the weights {found}, and its config.json calls for {shapes}.")
    return layer, {ours: np.asarray(stored[its], np.float32).T for its, (ours, _) in expected.items()}


def _prompt(options: Mapping[str, Any], wanted: str, name: str) -> str:
    """Returns the text that goes before each input. A single word names one of the model's prompts."""
    prompts = {key: text or "" for key, text in (options.get("prompts") or {}).items()}
    if wanted == "auto":
        wanted = options.get("default_prompt_name") or ""
        if wanted and wanted not in prompts:
            raise unknown(f"default_prompt_name of {name}:", wanted, prompts)
    if wanted.isidentifier() and wanted not in prompts:
        raise UserError(
            f"{name} has no prompt named {wanted!r}; it has {', '.join(prompts) or 'none'}. "
            f"Give model.sentence_prompt the text itself, such as '{wanted}: '."
        )
    return prompts.get(wanted, wanted)


def _lower_cased(definition: str) -> str:
    tokenizer = tokenizers.Tokenizer.from_str(definition)
    later = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *later])
    return str(tokenizer.to_str())


def _length(prompt: str, definition: str) -> int:
    """Returns the number of a prompt's tokens, with the special ones before it."""
    encoding = tokenizers.Tokenizer.from_str(definition).encode(prompt)
    return int(len(encoding) - encoding.special_tokens_mask[-1])
