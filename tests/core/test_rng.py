import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_jax.core import rng


@given(st.integers(1, 3000), st.integers(0, 2**32 - 1))
def test_permute_is_a_permutation(size, key):
    assert sorted(rng.permute(np.arange(size), size, np.uint32(key))) == list(range(size))


def test_dropout_has_its_rate_and_independent_masks():
    dropout_rng = rng.DropoutRng(rng.fold(7, np.arange(2000)), jnp.float32(0.3))
    first, second = (np.asarray(dropout_rng.drop(jnp.ones((2000, 64)), site)) for site in (0, 1))
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.005)
    assert first.mean() == pytest.approx(1, abs=0.01)
    correlations = np.corrcoef(np.hstack([first, second]).T) - np.eye(128)
    assert np.abs(correlations).max() < 5 / 2000**0.5
