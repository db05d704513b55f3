"""To and from ml-collections, in which users read and write a config."""

from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from robust_jax.config import schema
from robust_jax.config.given import Config
from robust_jax.config.schema import SPACE


class _Tracked(ConfigDict):
    """Remembers which keys were assigned to, since a chosen value may equal the default."""

    __hash__ = None  # type: ignore[assignment]

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        _assigned(self).add(key)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # which assigns to every key
        _assigned(self).intersection_update(state.get("_assigned", ()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConfigDict) and self.to_dict() == other.to_dict()


def to_config_dict(config: Config) -> ConfigDict:
    root = _empty()
    for key in schema.fields():
        *sections, name = key.split(".")
        parent = root
        for section in sections:
            if section not in parent:
                parent[section] = _empty()
            parent = parent[section]
        parent[name] = config[key]
        if key not in config.given:
            _assigned(parent).remove(name)
    root.sweep.space = {key.removeprefix(SPACE): one for key, one in config.values.items() if key.startswith(SPACE)}
    return root


def leaves(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, bool]]:
    """Each dotted key, its value, and whether it is known to have been assigned to."""
    for name, value in config.items():
        if isinstance(value, ConfigDict | dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value, isinstance(config, _Tracked) and name in _assigned(config)


def _assigned(config: ConfigDict) -> set[str]:
    assigned: set[str] = vars(config).setdefault("_assigned", set())
    return assigned


def _empty() -> ConfigDict:
    # `checked` has better messages on types and keys. The space stays a dict, since its keys have dots.
    return _Tracked(type_safe=False, convert_dict=False)
