import helpers
import jax
import numpy as np
import pytest

from robust_jax.models.products import matmul


@pytest.mark.parametrize("shapes", [((3, 4), (4, 5)), ((2, 6, 3), (2, 3, 7)), ((2, 6, 7), (2, 7, 3))])
def test_the_quicker_product_has_the_same_derivatives(shapes):
    a, b = (np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in shapes)

    def second_order(product):
        gradients = jax.grad(lambda *both: jax.numpy.sin(product(*both)).sum(), (0, 1))
        return helpers.as_vector(
            jax.jit(jax.value_and_grad(lambda *both: sum((s**2).sum() for s in gradients(*both)), (0, 1)))(a, b)
        )

    np.testing.assert_allclose(second_order(matmul), second_order(jax.numpy.matmul), rtol=1e-4, atol=1e-4)
