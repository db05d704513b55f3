"""Completes the package where Python imports it from a clone, as it does in a clone's folder whatever is installed."""

import filecmp
import importlib.machinery
import pathlib
import sys
from typing import Any

_PACKAGE = pathlib.Path(__file__).parents[1]
_BESIDE = ("robust_jax.configs", "robust_jax.launch")  # a wheel has these inside the package


class _Beside:
    @staticmethod
    def find_spec(name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.PathFinder.find_spec(name, [str(_PACKAGE.parent)]) if name in _BESIDE else None


def complete() -> None:
    """Lets Python find the subpackages that lie beside the package in a clone."""
    if not (_PACKAGE / "configs").is_dir() and (_PACKAGE.parent / "pyproject.toml").exists():
        sys.meta_path.insert(0, _Beside)


def kernel_folders() -> list[str]:
    """Returns the folders that may hold compiled kernels: our own, and those of installs of the same sources."""
    own = _PACKAGE / "kernels"
    sources = [path.name for path in own.iterdir() if path.suffix in (".h", ".cc")]
    others = (pathlib.Path(entry, _PACKAGE.name, own.name) for entry in sys.path)
    same = (one for one in others if sources and filecmp.cmpfiles(own, one, sources, shallow=False)[0] == sources)
    return list(map(str, (own, *same)))
