"""Empirical risk minimisation."""

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.step import Step
from robust_jax.core.types import PyTree


class Erm(Algorithm):
    """The mean loss over the batch."""

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        return Objective(step.risk(params))


class BalancedErm(Erm):
    """ERM on batches that draw equally from every group (Idrissi et al. 2022)."""

    needs = "groups"
