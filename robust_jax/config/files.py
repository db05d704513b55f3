"""Config files: Python files whose `get_config` returns an ml-collections ConfigDict."""

import importlib
import inspect
import pathlib
import runpy
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from robust_jax.config import schema, values
from robust_jax.config.schema import SPACE, Values
from robust_jax.core.errors import UserError, unknown


def default_config(changes: Mapping[str, Any] | None = None) -> ConfigDict:
    """Every key at its default, or at its value in `changes`, whose keys are dotted."""
    return _nested(resolved(changes or {}))


def load_config(name: str, changes: Mapping[str, Any] | None = None) -> ConfigDict:
    """A shipped config or a file, with an optional `:argument`, and with `changes` on top."""
    return _nested(load_values(name, changes or {}))


def load_values(name: str, changes: Mapping[str, Any]) -> Values:
    stem, _, argument = name.partition(":")
    is_path = stem.endswith(".py") or "/" in stem
    if not is_path and stem not in shipped():
        raise unknown("config", stem, shipped())
    path = pathlib.Path(stem).expanduser() if is_path else shipped()[stem]
    get_config = _guarded(path, runpy.run_path, str(path)).get("get_config")
    if not callable(get_config):
        raise UserError(f"{path} has no function get_config.")
    if argument and not inspect.signature(get_config).parameters:
        raise UserError(f"The config {stem} takes no argument, and got {argument!r}.")
    config = _guarded(path, get_config, *([argument] if argument else []))
    if not isinstance(config, ConfigDict | dict):
        raise UserError(f"get_config in {path} must return a ConfigDict, such as robust_jax.default_config().")
    return resolved({**dict(_leaves(config, "")), **changes})


def flatten(config: ConfigDict) -> Values:
    return resolved(dict(_leaves(config, "")))


def shipped() -> dict[str, pathlib.Path]:
    folder = pathlib.Path(importlib.import_module("robust_jax.configs").__path__[0])
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py"))}


def run_imports(names: Sequence[str]) -> None:
    for name in names:
        _guarded(pathlib.Path(name), runpy.run_path, name)


def resolved(given: Mapping[str, Any]) -> Values:
    run_imports(values.checked({"imports": given.get("imports", ())})["imports"])
    return values.checked(given)


def _guarded(path: pathlib.Path, function: Any, *arguments: Any) -> Any:
    """Runs a user's code, and reports its failure by line."""
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    try:
        return function(*arguments)
    except UserError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{place}: {type(error).__name__}: {' '.join(str(error).split())}") from error


def _leaves(config: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        if isinstance(value, ConfigDict | dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _nested(flat: Values) -> ConfigDict:
    config = _empty()
    for key in schema.fields():
        *sections, name = key.split(".")
        parent = config
        for section in sections:
            if section not in parent:
                parent[section] = _empty()
            parent = parent[section]
        parent[name] = flat[key]
    config.sweep.space = {key.removeprefix(SPACE): value for key, value in flat.items() if key.startswith(SPACE)}
    return config


def _empty() -> ConfigDict:
    # Flattening checks types and keys, with better messages. The space stays a dict, since its keys have dots.
    return ConfigDict(type_safe=False, convert_dict=False)
