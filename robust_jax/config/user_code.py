"""Runs users' Python files: configs, those that `imports` names, and those that hold a model."""

import functools
import hashlib
import importlib
import os
import pathlib
import runpy
import sys
import traceback
import types
from collections.abc import Iterable
from typing import Any

from robust_jax.core import fingerprints
from robust_jax.core.errors import UserError, unknown

PYTHON = "python:"  # it begins the name of a model that is a user's Python object

_loaded: dict[str, str] = {}


def run_imports(names: Iterable[str]) -> None:
    for name in names:
        path = pathlib.Path(name)
        digest = hashlib.sha256(guarded(path, path.read_bytes)).hexdigest()
        guarded(path, runpy.run_path, name)
        _loaded[os.path.normpath(name)] = digest


def loaded_hashes(names: Iterable[str]) -> dict[str, str]:
    """Returns the hashes that these files had when they ran, whatever they hold by now."""
    return {name: _loaded[name] for name in map(os.path.normpath, names) if name in _loaded}


def load_object(name: str) -> Any:
    """Returns the object that `python:FILE_OR_MODULE:NAME` names."""
    place, _, attribute = name.removeprefix(PYTHON).rpartition(":")
    if not (place and attribute):
        raise UserError(f"{name} needs a file or a module, and a name in it, as in python:my_model.py:classify.")
    path = pathlib.Path(place).expanduser()
    is_file = path.suffix == ".py" or len(path.parts) > 1
    sys.path.insert(0, str(path.resolve().parent) if is_file else os.getcwd())  # as `python` itself would
    try:
        module = guarded(path, _run_as_module, path) if is_file else importlib.import_module(place)
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"{place} cannot be imported: {described(error)}") from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise unknown(f"name in {place}:", attribute, [one for one in vars(module) if one[0] != "_"]) from None


def described(error: BaseException) -> str:
    """Returns an exception's kind and message, with the last line of a user's own code that it came through."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [
        (frame.f_code.co_filename, line)
        for frame, line in frames
        if fingerprints.is_users_module(frame.f_globals.get("__name__"))
    ]
    place = " (at {}, line {})".format(*own[-1]) if own else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.500}{place}"


def _run_as_module(path: pathlib.Path) -> Any:
    """Runs a file as a module of its own name, so that what it defines can be found by that name."""
    name = path.stem if path.stem not in sys.modules else f"_users_{path.stem}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))  # an import would trust stale bytecode
    return module


def guarded(path: pathlib.Path, function: Any, *arguments: Any) -> Any:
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
