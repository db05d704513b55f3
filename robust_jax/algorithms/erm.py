"""Empirical risk minimisation."""

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.context import Step
from robust_jax.types import Tree


class Erm(Algorithm):
    """The mean loss over the batch."""

    def loss(self, params: Tree, state: Tree, step: Step) -> Objective:
        return Objective(step.risk(params))


class BalancedErm(Erm):
    """ERM on batches that draw equally from every group (Idrissi et al. 2022)."""

    needs = "groups"
