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
    """Just train twice (Liu et al. 2021). As in the authors' code, copies of the first model's errors are appended."""

    requires = Capability.CATEGORICAL

    copies: int = setting(6, "Copies to add of each error.", high=1000, search=Range(2, 50))

    def before(self, plan: Plan, context: StageContext) -> Plan:
        errors = ~self.inspect(plan, context, "correct")
        context.report(errors=int(errors.sum()))
        return plan.replace(counts=plan.counts * (1 + self.copies * errors))


class _InferGroups(_FirstModel):
    """The parts that follow get what it infers, whatever the data has."""

    def grouped(self, plan: Plan, context: StageContext, names: np.ndarray) -> Plan:
        _, groups, sizes = np.unique(names, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise UserError("The first model puts all examples in one group. Lower the method's first_share.")
        context.report(inferred_group_sizes=sizes.tolist())
        return plan.with_inferred(self.infers, groups)


class Eiil(_InferGroups):
    """Environment inference (Creager et al. 2021). Its objective is convex, and greatest at the split by dl/ds."""

    infers = "environments"

    def before(self, plan: Plan, context: StageContext) -> Plan:
        return self.grouped(plan, context, self.inspect(plan, context, "scale_gradient") > 0)


class Clusters(_InferGroups):
    """k-means on the first model's features, within each class (after Sohoni et al. 2020)."""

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
    """Fine-tunes on the examples that were forgotten or never learned (Yaghoobzadeh et al. 2021).

    They are found by a run of the same model, where the authors use a smaller one.
    """

    requires = Capability.CATEGORICAL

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
