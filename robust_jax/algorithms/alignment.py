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
    """Mean squared differences of means and of covariances (Sun and Saenko 2016). DomainBed added the means."""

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
    """Maximum mean discrepancy under a sum of Gaussian kernels, with the diagonal, as in DomainBed (Li et al. 2018)."""

    def products(
        self, features: Features, members: Float[Array, "sequence environment"]
    ) -> Float[Array, "environment environment"]:
        features = features - features.sum(axis=0) / members.sum()  # rounding in the distances grows with the norms
        norms = (features**2).sum(axis=1)
        distances = jnp.maximum(norms[:, None] + norms - 2 * features @ features.T, 0) * (1 - jnp.eye(len(features)))
        shares = members / members.sum(axis=0)
        return shares.T @ sum(jnp.exp(-bandwidth * distances) for bandwidth in _BANDWIDTHS) @ shares
