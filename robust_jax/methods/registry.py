"""A method is an update rule, and maybe a change to the training data before it."""

import dataclasses

from robust_jax.algorithms.base import Algorithm
from robust_jax.algorithms.erm import BalancedErm, Erm
from robust_jax.algorithms.fish import Fish
from robust_jax.algorithms.group_dro import GroupDro
from robust_jax.algorithms.idgm import Idgm
from robust_jax.algorithms.irm import Irm
from robust_jax.algorithms.vrex import VRex
from robust_jax.errors import UserError
from robust_jax.registry import Registry


@dataclasses.dataclass(frozen=True)
class Method:
    algorithm: type[Algorithm]
    augment: str = ""  # takes the place of `augment.name`


METHODS: Registry[Method] = Registry(
    "method",
    {
        "erm": Method(Erm),
        "balanced_erm": Method(BalancedErm),
        "group_dro": Method(GroupDro),
        "irm": Method(Irm),
        "vrex": Method(VRex),
        "fish": Method(Fish),
        "idgm": Method(Idgm),
        "geca": Method(Erm, "geca"),
        "lexicon_swap": Method(Erm, "lexicon_swap"),
    },
)


def register_method(name: str, algorithm: type[Algorithm]) -> None:
    """Makes `method=name` train with `algorithm`, and its settings the config keys `name.<field>`."""
    if not name.isidentifier():
        raise UserError(f"A method's name is made of letters, digits and _, and {name!r} is not.")
    METHODS[name] = Method(algorithm)
