"""Config files: Python files whose `get_config` returns an ml-collections ConfigDict."""

import dataclasses
import importlib
import inspect
import pathlib
import runpy
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from robust_jax.config import config_dicts, schema, user_code, values
from robust_jax.config.given import Config, Source
from robust_jax.core.errors import UserError, unknown
from robust_jax.methods.prompting import PROMPTING


def default_config(changes: Mapping[str, Any] | None = None) -> ConfigDict:
    """Returns a config with every key at its default.

    Args:
      changes: Other values, by dotted key, such as `{"optimizer.learning_rate": 1e-4}`.

    Raises:
      UserError: For an unknown key, or a value that it cannot take.
    """
    return config_dicts.to_config_dict(from_changes(changes or {}))


def load_config(name: str, changes: Mapping[str, Any] | None = None) -> ConfigDict:
    """Loads a shipped config, or that of a Python file with a function `get_config`.

    Args:
      name: The config's name or the file's path, with an optional `:argument`.
      changes: Values to put on top, by dotted key.
    """
    return config_dicts.to_config_dict(load(name, changes or {}))


def load(name: str, changes: Mapping[str, Any]) -> Config:
    stem, _, argument = name.partition(":")
    is_path = stem.endswith(".py") or "/" in stem
    if not is_path and stem not in shipped():
        raise unknown("config", stem, shipped())
    path = pathlib.Path(stem).expanduser() if is_path else shipped()[stem]
    get_config = user_code.guarded(path, runpy.run_path, str(path)).get("get_config")
    if not callable(get_config):
        raise UserError(f"{path} has no function get_config.")
    if argument and not inspect.signature(get_config).parameters:
        raise UserError(f"The config {stem} takes no argument, and got {argument!r}.")
    config = user_code.guarded(path, get_config, *([argument] if argument else []))
    if not isinstance(config, ConfigDict | dict):
        raise UserError(f"get_config in {path} must return a ConfigDict, such as robust_jax.default_config().")
    loaded = from_config_dict(config, changes)
    of_recipe = {} if is_path else dict.fromkeys(loaded.given - {*changes}, Source.RECIPE)
    return dataclasses.replace(loaded, sources={**loaded.sources, **of_recipe})


def from_config_dict(config: ConfigDict | Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
    """Returns the checked config with `changes` on top. It first runs the files in `imports`, which may add keys."""
    leaves = list(config_dicts.leaves(config))
    sources: dict[str, Source] = {key: source for key, _, source in leaves if source != Source.DEFAULT}
    sources |= dict.fromkeys(changes, Source.USER)
    defaults = {key: str(default) for key, default in schema.defaults().items()}
    # What stands at its default is left out, since an edited file may bring another.
    stated = {key: value for key, value, _ in leaves if key in sources or str(value) != defaults.get(key)}
    if "steps" in changes:  # the config's epochs would decide them
        stated.pop("epochs", None)
    stated |= changes
    if any(key.endswith("prompt.file") and value for key, value in stated.items()):
        stated.setdefault("method", PROMPTING)
    user_code.run_imports(values.checked({"imports": stated.get("imports", ())})["imports"])
    whole = Config.of(stated)
    sources = dict.fromkeys(schema.changes(whole.values), Source.USER) | sources
    return Config(whole.values, {key: source for key, source in sources.items() if key in whole.given})


def shipped() -> dict[str, pathlib.Path]:
    folder = pathlib.Path(importlib.import_module("robust_jax.configs").__path__[0])
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py"))}


def from_changes(changes: Mapping[str, Any]) -> Config:
    """Returns the default config with `changes` on top."""
    return from_config_dict({}, changes)
