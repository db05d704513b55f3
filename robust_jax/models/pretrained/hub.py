"""Finds a published model's files, and reads its config and tokenizer. It runs none of a repository's code."""

import contextlib
import dataclasses
import functools
import hashlib
import importlib.metadata
import json
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from safetensors import SafetensorError, numpy, safe_open

from robust_jax.core import storage
from robust_jax.core.errors import UserError
from robust_jax.models.pretrained import downloads, fields
from robust_jax.models.pretrained.families import FAMILIES, is_decoder, is_encoder_decoder
from robust_jax.readers import files

_RESOLVED_LAYOUT = 4  # raise it when `_resolve` changes
_VOCABULARIES = (
    *("tokenizer.json", "vocab.txt", "vocab.json"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model", "tokenizer.model"),
)
WEIGHTS, _INDEX, _ADAPTER = "model.safetensors", "model.safetensors.index.json", "adapter_config.json"
_SMALL_FILES = (
    *("config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "merges.txt", "chat_template.jinja", *_VOCABULARIES),
)
_PATTERNS = (*_SMALL_FILES, WEIGHTS, _INDEX, "model-*.safetensors")


@dataclasses.dataclass(frozen=True)
class Published:
    config: dict[str, Any]  # with transformers' defaults filled in
    tokenizer: str  # as JSON
    tokenizer_config: dict[str, Any]
    snapshot: downloads.Snapshot
    weight_files: list[pathlib.Path]
    hashes: dict[str, str]  # of all its files, by name

    @functools.cached_property
    def weights(self) -> dict[str, np.ndarray]:
        return read_weights(self.weight_files)


def load(name: str) -> Published:
    """Opens the model in a folder, or the one that `ID` or `ID@REVISION` names on the hub."""
    snapshot = downloads.snapshot(name, [*_SMALL_FILES, _INDEX, _ADAPTER])
    _check_family(snapshot.folder, name)
    if snapshot.commit:
        _described(snapshot)  # so that a refusal comes before gigabytes of weights
        snapshot.fetch([WEIGHTS])
        snapshot.fetch([path.name for path in _shards(snapshot.folder)])
    return _read(snapshot, tuple(file_hashes(snapshot.folder).items()))


def read_weights(paths: Sequence[pathlib.Path]) -> dict[str, np.ndarray]:
    try:
        return {name: array for path in paths for name, array in numpy.load_file(path).items()}
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"The weights in {paths[0].parent} are damaged ({error}).") from error
    except (TypeError, AttributeError) as error:  # NumPy has no floats of eight bits
        raise UserError(f"{paths[0].parent} has quantised weights, which are not supported ({error}).") from error


def file_hashes(folder: pathlib.Path) -> dict[str, str]:
    """Returns the hashes of the files that a model is read from, by name."""
    paths = {path for pattern in _PATTERNS for path in folder.glob(pattern)}
    return {path.name: files.remembered_hash(path) for path in sorted(paths | {*_shards(folder)}) if path.exists()}


def _shards(folder: pathlib.Path) -> list[pathlib.Path]:
    index = folder / _INDEX
    is_sharded = index.exists() and not (folder / WEIGHTS).exists()  # as in transformers, since an index may be stale
    names = sorted(set(read_json(index)["weight_map"].values())) if is_sharded else [WEIGHTS]
    return [folder / pathlib.Path(name).name for name in names]


@functools.lru_cache(maxsize=2)
def _read(snapshot: downloads.Snapshot, hashes: tuple[tuple[str, str], ...]) -> Published:
    paths = _shards(snapshot.folder)
    if missing := [path.name for path in paths if not path.exists()]:
        raise UserError(_without_weights(snapshot, missing[0]))
    record = _described(snapshot)
    parts = record["config"], record["tokenizer"], record["tokenizer_config"]
    published = Published(*parts, snapshot, paths, dict(hashes))
    if is_decoder(published.config) and published.config["tie_word_embeddings"]:
        published.config["tie_word_embeddings"] = not _has_own_output_layer(published)
    return published


def _without_weights(snapshot: downloads.Snapshot, file: str) -> str:
    if file != WEIGHTS:
        return f"{snapshot.name} lacks {file}, which its {_INDEX} calls for."
    repository, _, revision = snapshot.name.partition("@")
    if not snapshot.commit:
        return f"{snapshot.name} has no {WEIGHTS}. Pickled weights are never loaded: convert them to safetensors."
    return (
        f"{repository} has no {WEIGHTS} on {revision or 'main'}, and pickled weights are never loaded. If one of its "
        f"pull requests on the hub adds safetensors, name that as {repository}@refs/pr/N. Or else convert the weights."
    )


def _described(snapshot: downloads.Snapshot) -> dict[str, Any]:
    """Returns the checked config and the tokenizer. transformers takes seconds to import, so its results are cached."""
    name, folder, _ = snapshot
    small = [(file, files.remembered_hash(folder / file)) for file in _SMALL_FILES if (folder / file).exists()]
    key = json.dumps([_RESOLVED_LAYOUT, importlib.metadata.version("transformers"), small])
    cached = storage.cache_folder() / "models" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    if not cached.exists():
        storage.write_record(cached, _resolve(folder, name))
    record = storage.read_record(cached)
    fields.check(name, record["config"], FAMILIES[record["config"]["model_type"]].fields, record["changed"])
    return record


def _has_own_output_layer(published: Published) -> bool:
    """Returns whether the files hold an output layer unlike the embeddings, which transformers then leaves untied."""
    names: set[str] = set()
    for path in published.weight_files:
        with contextlib.suppress(SafetensorError), safe_open(path, "numpy") as file:  # `weights` reports damage
            names.update(file.keys())
    if "lm_head.weight" not in names:
        return False
    tables = (published.weights[name] for name in names if name.endswith(("wte.weight", "embed_tokens.weight")))
    return not all(np.array_equal(published.weights["lm_head.weight"], table) for table in tables)


def _check_family(folder: pathlib.Path, name: str) -> None:
    if (folder / _ADAPTER).exists():
        raise UserError(f"{name} has a PEFT adapter ({_ADAPTER}). Merge it with `merge_and_unload`, and save that.")
    if not (folder / "config.json").exists():
        raise UserError(f"{name} has no config.json, so it is neither a Hugging Face model nor a finished run.")
    config = read_json(folder / "config.json")
    if "model_type" not in config and "format" in config:
        raise UserError(f"{name} is a run's folder. Finish the run to score it, or `export` it to train it further.")
    if config.get("model_type") not in FAMILIES:
        raise UserError(f"{name} is a {config.get('model_type')!r} model. Supported are: {', '.join(FAMILIES)}.")


def read_json(path: pathlib.Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}).") from error


def _resolve(folder: pathlib.Path, name: str) -> dict[str, Any]:
    if not any((folder / file).exists() for file in _VOCABULARIES):
        raise UserError(f"{name} has no tokenizer. Save one there with `save_pretrained`.")
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        backend = tokenizer.backend_tokenizer
    except Exception as error:  # its validators raise many kinds
        raise UserError(f"transformers cannot read {name}: {' '.join(str(error).split()):.400}") from error
    backend.no_padding()
    backend.no_truncation()
    settings = {"tokenizer_class": type(tokenizer).__name__, **tokenizer.special_tokens_map}
    for key in ("do_lower_case", "strip_accents", "tokenize_chinese_chars", "add_prefix_space"):
        if hasattr(tokenizer, key):
            settings[key] = getattr(tokenizer, key)
    resolved = {key: value for key, value in json.loads(config.to_json_string(False)).items() if key[0] != "_"}
    stated, defaults = read_json(folder / "config.json"), json.loads(type(config)().to_json_string(False))
    resolved["model_type"] = stated["model_type"]  # transformers renames some Mistrals
    changed = [key for key, value in defaults.items() if resolved.get(key, value) != value]
    if is_encoder_decoder(resolved) and tokenizer.clean_up_tokenization_spaces:
        settings["clean_up_tokenization_spaces"] = True
    if is_decoder(resolved):
        template = tokenizer.chat_template
        settings |= {"chat_template": template.get("default") if isinstance(template, dict) else template}
        generation = read_json(path) if (path := folder / "generation_config.json").exists() else {}
        resolved["eos_token_id"] = generation.get("eos_token_id", resolved.get("eos_token_id"))
    return {"config": resolved, "tokenizer": backend.to_str(), "tokenizer_config": settings, "changed": changed}
