"""Computes digests of users' code: a class or a function, with the values and the other code that it refers to.

Libraries count by name alone, so that upgrading one orphans no run. Code counts by its source where Python has that,
for the same reason, and otherwise by its bytecode.
"""

import dis
import enum
import functools
import hashlib
import inspect
import json
import pathlib
import site
import sys
import sysconfig
import types
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_PACKAGE = __name__.partition(".")[0]
_ADDED_BY_FLAX = ("name", "parent", "replace", "scope")
_PLAIN = str | bytes | int | float | complex | range | pathlib.PurePath | None

_sources: weakref.WeakKeyDictionary[types.FunctionType, str] = weakref.WeakKeyDictionary()


def is_built_in(definition: Any) -> bool:
    return _package_of(definition) == _PACKAGE


def digest(definition: Any) -> str:
    return hashlib.sha256(json.dumps(_Describer(definition).describe(definition)).encode()).hexdigest()


def digest_of_closures(value: Any) -> str:
    """Returns a digest of functions that a library has made, such as an optax transformation, with their numbers."""
    return hashlib.sha256(json.dumps(_ClosureDescriber(None).describe(value)).encode()).hexdigest()


def is_users(definition: Any) -> bool:
    """Returns whether a function or a class is written in a user's file or notebook, and not in a library."""
    return is_users_module(getattr(definition, "__module__", None))


def is_users_module(name: str | None) -> bool:
    return _is_outside_libraries(name) and (name or "").partition(".")[0] != _PACKAGE


def source_of(function: types.FunctionType) -> str:
    if function not in _sources:
        try:
            _sources[function] = inspect.cleandoc(inspect.getsource(function.__code__))
        except OSError:
            _sources[function] = json.dumps(_Describer(function).describe(function.__code__))
    return _sources[function]


def values_used_by(function: types.FunctionType) -> dict[str, Any]:
    """Returns the globals that a function reads and the values that it has closed over, by name."""
    return _globals_of(function) | _closure_of(function)


def note_source(definition: Any) -> None:
    """Remembers a definition's source. Call it on registering, while the files still hold the code that was loaded."""
    if not is_built_in(definition):
        digest(definition)


def file_of(definition: Any) -> str:
    """Returns the file in which a definition is written, or "" for a notebook's cell or a prompt."""
    members = map(inspect.unwrap, filter(inspect.isfunction, [definition, *vars(definition).values()]))
    files = (member.__code__.co_filename for member in members if _package_of(member) == _package_of(definition))
    return next((name for name in files if pathlib.Path(name).is_file()), "")


class _Describer:
    def __init__(self, root: Any) -> None:
        self._own_package = _package_of(root)  # which may be installed among the libraries
        self._open: set[int] = set()

    def describe(self, value: Any) -> Any:
        """Returns a description of the value that JSON can hold."""
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) in self._open:
            return "itself"
        self._open.add(id(value))
        description = self._describe(value)
        self._open.remove(id(value))
        return description

    def _describe(self, value: Any) -> Any:
        if isinstance(value, tuple | list):
            return list(map(self.describe, value))
        if isinstance(value, set | frozenset | dict):
            return sorted(map(self.describe, value.items() if isinstance(value, dict) else value), key=str)
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, property):
            return self.describe(value.fget)
        if isinstance(value, types.CodeType):
            return self.describe((value.co_code, value.co_consts, value.co_names))
        if isinstance(value, types.ModuleType):
            is_file = self._is_users(value.__name__) and getattr(value, "__file__", None)
            return hashlib.sha256(pathlib.Path(str(value.__file__)).read_bytes()).hexdigest() if is_file else "a module"
        if isinstance(value, type):
            return self._class(value) if self._is_users(value.__module__) else value.__name__
        if isinstance(value := inspect.unwrap(getattr(value, "__func__", value)), types.FunctionType):
            return self._function(value) if self._is_users(value.__module__) else value.__name__
        if hasattr(value, "shape") and hasattr(value, "dtype"):
            array = np.asarray(value)
            content = str(array.tolist()).encode() if array.dtype == object else array.tobytes()
            return hashlib.sha256(content).hexdigest()
        if self._is_users(type(value).__module__):
            return self.describe((type(value), getattr(value, "__dict__", None)))
        return getattr(value, "__name__", "an object")

    def _class(self, kind: type) -> Any:
        """Describes a class, without the members that Flax and dataclasses add to it."""
        members = {
            name: member
            for name, member in vars(kind).items()
            if self._is_written(member) or not (_is_private(name, member) or name in _ADDED_BY_FLAX)
        }
        bases = [base for base in kind.__bases__ if self._is_users(base.__module__)]
        return self.describe((bases, members))

    def _is_written(self, member: Any) -> bool:
        function = inspect.unwrap(getattr(member, "__func__", member)) if callable(member) else None
        if not isinstance(function, types.FunctionType) or not self._is_users(function.__module__):
            return False
        return "__create_fn__" not in function.__code__.co_qualname  # which dataclasses generate

    def _function(self, function: types.FunctionType) -> Any:
        used = function.__defaults__, function.__kwdefaults__, values_used_by(function)
        return source_of(function), self.describe(used)

    def _is_users(self, module_name: str | None) -> bool:
        package = (module_name or "").partition(".")[0]
        if package in (self._own_package, _PACKAGE):
            return package != _PACKAGE
        return _is_outside_libraries(module_name)


def _is_outside_libraries(module_name: str | None) -> bool:
    package, file = (module_name or "").partition(".")[0], getattr(sys.modules.get(module_name or ""), "__file__", None)
    return not file.startswith(_LIBRARY_FOLDERS) if file else package not in sys.modules or package == "__main__"


class _ClosureDescriber(_Describer):
    """Also opens libraries' closures and objects. Code counts by bytecode, as a lambda's source is its whole line."""

    def _describe(self, value: Any) -> Any:
        if isinstance(value, types.MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, types.FunctionType):
            code = (value.__code__, _globals_of(value)) if self._is_users(value.__module__) else value.__qualname__
            return self.describe((code, value.__defaults__, value.__kwdefaults__, _closure_of(value)))
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return self.describe(jax.random.key_data(value))
        if isinstance(value, np.dtype | enum.Enum):
            return repr(value)
        if isinstance(value, Mapping) and not isinstance(value, dict):
            return self.describe(dict(value))
        if _package_of(type(value)) == "optax" and hasattr(value, "__dict__") and not isinstance(value, tuple):
            return self.describe((type(value), vars(value)))
        return self.describe(value.__wrapped__) if hasattr(value, "__wrapped__") else super()._describe(value)


def _globals_of(function: types.FunctionType) -> dict[str, Any]:
    return {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}


def _closure_of(function: types.FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def _package_of(definition: Any) -> str:
    return (getattr(definition, "__module__", None) or "").partition(".")[0]


def _names(code: types.CodeType) -> Iterator[str]:
    """Yields the names of the globals that the code reads, also in its nested functions."""
    yield from (one.argval for one in dis.get_instructions(code) if one.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        yield from _names(constant) if isinstance(constant, types.CodeType) else ()


def _is_private(name: str, member: Any) -> bool:
    """Returns whether a member is private. A number under a single underscore is not: it is a user's constant."""
    return name.startswith("__") or (name.startswith("_") and type(member) not in (int, float))
