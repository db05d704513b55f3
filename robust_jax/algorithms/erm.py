"""Empirical risk minimisation."""

from robust_jax.algorithms.base import Algorithm, Objective
from robust_jax.algorithms.step import Step
from robust_jax.core.types import PyTree


class Erm(Algorithm):
    """R = mean_i l_i, the mean loss over the batch.

    References:
      Vapnik 1998, Statistical Learning Theory
    """

    def loss(self, params: PyTree, state: PyTree, step: Step) -> Objective:
        return Objective(step.risk(params))


class BalancedErm(Erm):
    """ERM on batches that draw equally from every group, and so mean_g R_g in expectation.

    References:
      Idrissi et al. 2022, Simple Data Balancing Achieves Competitive Worst-Group-Accuracy
    """

    needs = "groups"
