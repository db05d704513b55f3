"""Penalties on the distance between environments' features."""

from typing import TypeAlias

import jax.numpy as jnp
from jaxtyping import Float

from robust_jax.core.types import Array, Features, PyTree
from robust_jax.methods.shared.algorithm import Algorithm, Objective
from robust_jax.methods.shared.step import Step

Members: TypeAlias = Float[Array, "sequence environment"]  # one-hot
Products: TypeAlias = Float[Array, "environment environment"]


class Alignment(Algorithm):
    """Minimises the environments' mean loss + weight x the mean squared distance between two environments' features."""

    needs = "environments"
    separate_environments = reads_features = aligns_features = True

    weight: float  # each subclass declares its setting

    def products(self, features: Features, members: Members) -> Products:
        """Returns the inner products of the environments' feature statistics, which give their distances."""
        raise NotImplementedError

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        outputs, count = step.forward(params), step.environments
        members = step.gathered(step.environment_members)
        products = self.products(step.gathered(outputs.features), members)
        penalty = 2 * (count * jnp.trace(products) - products.sum()) / (count * (count - 1))
        risks, present = step.group_means(step.losses(outputs))
        risk = risks.mean(where=present)
        return Objective(risk + self.weight * penalty, {"risk": risk, "penalty": penalty})
