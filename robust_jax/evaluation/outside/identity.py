"""Describes a model by digests of its parts, so that answers which it gave before are not used once it has changed."""

import contextlib
import functools
import hashlib
import inspect
import pickle
import types
from collections.abc import Iterator
from typing import Any

from robust_jax.core import fingerprints

_DEEPEST, _MOST_KEYS = 6, 50
# Objects of other libraries count by their type. Clients and loggers would differ each time, and tell nothing.
_WITH_STATE = (
    *("builtins", "collections", "functools", "re", "pathlib"),
    *("numpy", "scipy", "pandas", "sklearn", "jax", "jaxlib"),
)


def parts_of(model: Any) -> dict[str, str]:
    """Returns a digest for each piece of code, value and set of weights that the model refers to, by its path."""
    return dict(_parts("model", model, set())) | ({"version": model.version} if has_version(model) else {})


def has_version(model: Any) -> bool:
    return isinstance(getattr(model, "version", None), str)


def _parts(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, str]]:
    inner: dict[str, Any] = {}
    if id(value) in seen or path.count("/") > _DEEPEST:
        yield path, _digest(value) if id(value) not in seen else "as above"
        return
    if isinstance(value, functools.partial):
        inner = {"function": value.func, "arguments": value.args, **value.keywords}
    elif isinstance(value, types.MethodType):
        inner = {"function": value.__func__, "self": value.__self__}
    elif callable(value) and inspect.isfunction(function := inspect.unwrap(value)) and fingerprints.is_users(function):
        yield path, hashlib.sha256(fingerprints.source_of(function).encode()).hexdigest()
        inner = {"defaults": (function.__defaults__, function.__kwdefaults__), **fingerprints.values_used_by(function)}
    elif isinstance(value, dict) and len(value) <= _MOST_KEYS and all(isinstance(key, str) for key in value):
        yield path, _digest(sorted(value))
        inner = value
    elif fingerprints.is_users(type(value)) and hasattr(value, "__dict__") and not hasattr(value, "state_dict"):
        inner = {
            name: member
            for kind in reversed(type(value).__mro__)
            if fingerprints.is_users(kind)
            for name, member in vars(kind).items()
            if name == "__call__" or not name.startswith("__")
        }
        inner |= vars(value)
    else:
        yield path, _digest(value)
    for name, member in inner.items():
        yield from _parts(f"{path}/{name}", member, seen | {id(value)})


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    with contextlib.suppress(Exception):  # what cannot be written out counts by its type, such as a connection
        _Hasher(digest).dump(value)
        return digest.hexdigest()
    return type(value).__qualname__


class _Hasher(pickle.Pickler):
    """Feeds an object's state to a hash. Nothing that it writes is ever loaded."""

    def __init__(self, digest: Any) -> None:
        super().__init__(types.SimpleNamespace(write=digest.update), protocol=5)
        self.fast = True  # equal objects give equal bytes, whether or not they are one object

    def reducer_override(self, value: Any) -> Any:
        return NotImplemented if value is list or (stand_in := _stand_in(value)) is None else (list, (stand_in,))


def _stand_in(value: Any) -> list[Any] | None:
    """Returns what to hash in place of an object, or None for its own state."""
    if isinstance(value, type | types.FunctionType | types.ModuleType):
        return [fingerprints.digest(value)] if fingerprints.is_users(value) or inspect.ismodule(value) else None
    if hasattr(value, "task") and hasattr(value, "tokenizer"):  # a pipeline of transformers
        settings = {name: own for name, own in vars(value).items() if name.endswith("_params")}
        words = sorted(value.tokenizer.get_vocab().items()) if value.tokenizer else ()
        return [value.task, value.model.config.to_json_string(), value.model, str(settings), words]
    if hasattr(value, "state_dict"):  # a module of PyTorch
        tensors = value.state_dict().items()
        return [repr(value), *((name, _digest(x.detach().cpu().double().numpy())) for name, x in tensors)]
    if hasattr(value, "get_params"):  # scikit-learn's vectorizers note a memory address when they are first used
        state = {name: own for name, own in vars(value).items() if name != "_stop_words_id"}
        sets = {name: sorted(own, key=str) for name, own in state.items() if isinstance(own, set | frozenset)}
        return [type(value), state | sets]
    package = type(value).__module__.partition(".")[0]
    return None if package in _WITH_STATE or fingerprints.is_users(type(value)) else [package, type(value).__qualname__]
