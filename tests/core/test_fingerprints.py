import pytest

from robust_jax.core import fingerprints

CELL = """
import dataclasses
import functools

import numpy as np

SCALE, TABLE, UNUSED = 2, np.arange(3), 1
halved = functools.partial(np.multiply, 0.5)


def helper(x, shift=1):
    return [SCALE * one + shift for one in x] or helper([0])


class Base:
    _floor = 0.1


@dataclasses.dataclass
class Own(Base):
    weight: float = 1.0

    @property
    def size(self):
        return 7

    def loss(self, x):
        return halved(helper(x)) + TABLE
"""


def digest_of(source):
    """Of code with no file, as at a prompt."""
    scope = {"__name__": "__main__"}
    exec(source, scope)
    return fingerprints.digest(scope["Own"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ TABLE", "- TABLE"),
        ("= 2,", "= 3,"),
        ("arange(3)", "arange(4)"),
        ("multiply, 0.5", "multiply, 0.6"),
        ("np.multiply", "np.add"),
        ("shift=1", "shift=2"),
        ("SCALE * one", "SCALE / one"),
        ("_floor = 0.1", "_floor = 0.2"),
        ("float = 1.0", "float = 2.0"),
        ("return 7", "return 8"),
    ],
)
def test_whatever_the_code_uses_counts(old, new):
    assert old in CELL
    assert digest_of(CELL.replace(old, new)) != digest_of(CELL)


def test_what_it_does_not_use_does_not_count():
    assert digest_of("\n\n" + CELL.replace("np.arange(3), 1", "np.arange(3), 5")) == digest_of(CELL)
