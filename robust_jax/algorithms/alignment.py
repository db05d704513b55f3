"""Penalties on the distance between environments' features."""

import jax.numpy as jnp
from jaxtyping import Float

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.step import Step
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import Array, Features, PyTree

_BANDWIDTHS = (1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e3)


class _Alignment(Algorithm):
    """mean_e R_e + weight x the mean, over pairs of environments, of a squared distance."""

    needs = "environments"
    separate_environments = True

    weight: float = setting(1.0, "The weight of the distance.", search=Range(0.1, 10.0))

    def products(
        self, features: Features, members: Float[Array, "sequence environment"]
    ) -> Float[Array, "environment environment"]:
        """Inner products of whatever stands for an environment."""
        raise NotImplementedError

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        outputs, count = step.forward(params), step.environments
        members = step.gathered(step.environment_members)
        products = self.products(step.gathered(outputs.features), members)
        penalty = 2 * (count * jnp.trace(products) - products.sum()) / (count * (count - 1))
        risks, present = step.group_means(step.losses(outputs))
        risk = risks.mean(where=present)
        return Objective(risk + self.weight * penalty, {"risk": risk, "penalty": penalty})


class Coral(_Alignment):
    """d = mean (mu_i - mu_j)^2 + mean (C_i - C_j)^2, of the features' means and covariances. DomainBed added the means.

    Args:
      weight: The weight of the mean of d over pairs of environments, beside mean_e R_e.

    References:
      Sun and Saenko 2016, https://arxiv.org/abs/1607.01719
    """

    def products(
        self, features: Features, members: Float[Array, "sequence environment"]
    ) -> Float[Array, "environment environment"]:
        sizes, width = members.sum(axis=0), features.shape[1]
        means = (members / sizes).T @ features
        centred, shares = features - members @ means, members / (sizes - 1)
        if width * members.shape[1] > len(features):  # the same sum, without forming any covariance
            return means @ means.T / width + shares.T @ (centred @ centred.T) ** 2 @ shares / width**2
        covariances = jnp.einsum("ne,ni,nj->eij", shares, centred, centred).reshape(len(means), -1)
        return means @ means.T / width + covariances @ covariances.T / width**2


class Mmd(_Alignment):
    """d = mean k(h_i, h_i) + mean k(h_j, h_j) - 2 mean k(h_i, h_j), over two environments' features.

    As in DomainBed, k is a sum of seven Gaussian kernels, and the means include the diagonal.

    Args:
      weight: The weight of the mean of d over pairs of environments, beside mean_e R_e.

    References:
      Li et al. 2018, Domain Generalization with Adversarial Feature Learning
    """

    weight: float = setting(0.01, "The weight of the distance.", search=Range(1e-3, 0.1))

    def products(
        self, features: Features, members: Float[Array, "sequence environment"]
    ) -> Float[Array, "environment environment"]:
        features = features - features.sum(axis=0) / members.sum()  # rounding in the distances grows with the norms
        norms = (features**2).sum(axis=1)
        distances = jnp.maximum(norms[:, None] + norms - 2 * features @ features.T, 0) * (1 - jnp.eye(len(features)))
        shares = members / members.sum(axis=0)
        return shares.T @ sum(jnp.exp(-bandwidth * distances) for bandwidth in _BANDWIDTHS) @ shares
