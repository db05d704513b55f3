"""Finds the methods by name. Each is an algorithm, criterion, stage or augmentation, and `a+b` combines two."""

import importlib
import pkgutil

from robust_jax import methods
from robust_jax.core import fingerprints
from robust_jax.core.errors import UserError
from robust_jax.core.registry import Registry
from robust_jax.methods.prompting import PROMPTING
from robust_jax.methods.shared.algorithm import Algorithm
from robust_jax.methods.shared.augmentation import Augmentation
from robust_jax.methods.shared.criterion import Criterion
from robust_jax.methods.shared.part import Part

_SECTIONS = ("augment", "bias", "data", "decode", "model", "optimizer", "parallel", "prompt", "sweep", "wandb")


def _built_in(name: str) -> type[Part]:
    """Returns the class that has the name of its file, as `GroupDro` in `group_dro.py`."""
    defined = vars(importlib.import_module(f"{methods.__name__}.{name}")).items()
    (part,) = (one for own, one in defined if isinstance(one, type) and own.lower() == name.replace("_", ""))
    return part


METHODS: Registry[type[Part]] = Registry(
    "method", {file.name: _built_in(file.name) for file in pkgutil.iter_modules(methods.__path__) if not file.ispkg}
)


def augmentation_of(method: str) -> type[Augmentation] | None:
    return next((part for part in (METHODS[method], *METHODS[method].helpers) if issubclass(part, Augmentation)), None)


AUGMENTATIONS = {part.name: part for part in map(augmentation_of, METHODS) if part}  # by their value of `augment.name`


def part_names(method: str) -> list[str]:
    """Returns the names of a method's parts, with its one algorithm last. It refuses parts that do not combine."""
    names = list(dict.fromkeys(name.strip() for name in method.split("+")))
    if PROMPTING in names and len(names) > 1:
        raise UserError(f"{PROMPTING} trains nothing, so it does not combine with another method.")
    algorithms = [name for name in names if issubclass(METHODS[name], Algorithm)]
    roles = {
        "set the update rule": algorithms,
        "set the loss": [name for name in names if issubclass(METHODS[name], Criterion)],
        "set the added rows": [name for name in names if name not in algorithms and augmentation_of(name)],
        "fit the head": [name for name in names if METHODS[name].fits_head],
    }
    for role, rivals in roles.items():
        if len(rivals) > 1:
            raise UserError(f"{' and '.join(rivals)} each {role}, so they do not combine. Choose one.")
    others = [name for name in names if name not in algorithms]
    preferred = [METHODS[name].default_algorithm for name in others if METHODS[name].default_algorithm != "erm"]
    return [*others, [*algorithms, *preferred, "erm"][0]]


def register_method(name: str, part: type[Part]) -> None:
    """Adds a training method.

    Args:
      name: Its value of the key `method`.
      part: A subclass of `Algorithm` or of `Stage`. Its settings become the config keys `<name>.<field>`.
    """
    if not name.isidentifier() or name in _SECTIONS:
        raise UserError(f"{name!r} cannot name a method. Use letters, digits and _, and no config section's name.")
    if not (isinstance(part, type) and issubclass(part, Part)):
        raise UserError(f"The method {name} must be a subclass of Algorithm or of Stage, and not an instance of one.")
    METHODS[name] = part
    fingerprints.note_source(part)
