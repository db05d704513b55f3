"""Methods that need no group labels in training: a first model shows which examples are hard."""

import numpy as np

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.core.settings import Range, setting
from robust_jax.core.types import PyTree, flat
from robust_jax.stages.base import Stage, StageContext, share_of_steps
from robust_jax.training.plan import Plan


class _FirstModel(Stage):
    first_share: float = setting(
        0.1, "The first model's steps, as a share of `steps`.", high=100, search=Range(0.02, 0.5)
    )

    def inspect(self, plan: Plan, context: StageContext, name: str) -> np.ndarray:
        return context.inspect(context.fit(plan, share_of_steps(self.first_share, context)), plan.examples, name)[name]


class Jtt(_FirstModel):
    """Just train twice: sum_i (1 + copies [a first model gets i wrong]) l_i.

    As in the authors' code, the errors are not weighted: copies of them are appended.

    Args:
      copies: The paper's lambda_up, less 1.
      first_share: The first model's steps, as a share of the run's.

    References:
      Liu et al. 2021, Just Train Twice: Improving Group Robustness without Training Group Information
    """

    requires, excludes = Capability.CATEGORICAL, Capability.LIKELIHOOD

    copies: int = setting(6, "Copies to add of each error.", high=1000, search=Range(2, 50))

    def before(self, plan: Plan, context: StageContext) -> Plan:
        errors = ~self.inspect(plan, context, "correct")
        context.report(errors=int(errors.sum()))
        return plan.replace(counts=plan.counts * (1 + self.copies * errors))


class _InferGroups(_FirstModel):
    def grouped(self, plan: Plan, context: StageContext, names: np.ndarray) -> Plan:
        if len(np.unique(names)) < 2:
            raise UserError("The first model puts all examples in one group. Lower the method's first_share.")
        return self._with_groups(plan, context, names)


class Eiil(_InferGroups):
    """Environment inference: the two environments on which a first model has the greatest IRM penalty.

    That objective is convex in the assignment, and greatest at the split by the sign of dl_i/ds, where s scales the
    logits. If all have one sign, as when the first model makes no error, the split is at their mean.

    Args:
      first_share: The first model's steps, as a share of the run's.

    References:
      Creager et al. 2021, Environment Inference for Invariant Learning
    """

    infers = "environments"

    def before(self, plan: Plan, context: StageContext) -> Plan:
        gradients = self.inspect(plan, context, "scale_gradient")
        above = gradients > 0
        if above.all() or not above.any():
            above = gradients > gradients.mean()
            context.report(split_at_mean=True)
        return self.grouped(plan, context, above)


class Clusters(_InferGroups):
    """Groups by k-means, min sum_i |h_i - mu_g(i)|^2, on a first model's features h within each class.

    Args:
      count: k.
      first_share: The first model's steps, as a share of the run's.

    References:
      Sohoni et al. 2020, No Subclass Left Behind
    """

    infers = "groups"

    count: int = setting(2, "Clusters in each class.", low=2, high=1000, search=Range(2, 8))

    def before(self, plan: Plan, context: StageContext) -> Plan:
        from sklearn.cluster import KMeans

        features = self.inspect(plan, context, "features")
        classes = plan.examples.labels if context.task.schema.can(Capability.LABEL_SET) else 0 * plan.groups
        names = classes * self.count
        for rows in (np.flatnonzero(classes == label) for label in np.unique(classes)):
            means = KMeans(min(self.count, len(rows)), random_state=context.generator().integers(2**31))
            names[rows] += means.fit_predict(features[rows])
        return self.grouped(plan, context, names)


def forgetting_counts(correct: np.ndarray) -> np.ndarray:
    """How often an example goes from right to wrong, in `correct` [look, example] (Toneva et al. 2019)."""
    return np.asarray((correct[:-1] & ~correct[1:]).sum(axis=0))


class Forgettables(Stage):
    """Fine-tunes on the examples that went from right to wrong in training, or were never right.

    They are found by a run of the same model, where the authors use a smaller one.

    Args:
      looks: How often that run predicts them.
      share: Of the run's steps, for the fine-tuning.
      rate_share: Of its learning rate.

    References:
      Yaghoobzadeh et al. 2021, Increasing Robustness to Spurious Correlations using Forgettable Examples
    """

    requires, excludes = Capability.CATEGORICAL, Capability.LIKELIHOOD

    looks: int = setting(5, "How often the first run predicts the training set.", low=2, high=1000)
    share: float = setting(0.05, "Steps of fine-tuning, as a share of `steps`.", high=100, search=Range(0.01, 0.3))
    rate_share: float = setting(0.2, "Its learning rate, as a share of the run's.", low=1e-6, search=Range(0.03, 1))

    def after(self, params: PyTree, plan: Plan, context: StageContext) -> PyTree:
        correct = context.track(plan, context.steps, self.looks)["correct"]
        counts = plan.counts * ((forgetting_counts(correct) > 0) | ~correct.any(axis=0))
        context.report(forgettable=int((counts > 0).sum()))
        if not counts.any():
            return params
        start = plan.replace(counts=counts, start=flat(params))
        return context.fit(start, share_of_steps(self.share, context), self.rate_share * context.learning_rate)
