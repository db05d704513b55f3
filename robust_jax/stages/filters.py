"""Stages that leave training examples out."""

import numpy as np
import pandas as pd

from robust_jax.bias_models import ngrams
from robust_jax.core.capabilities import Capability
from robust_jax.core.settings import Range, setting
from robust_jax.readers.features import require_text
from robust_jax.stages.base import Stage, StageContext, share_of_steps
from robust_jax.training.plan import Plan

_FEWEST_ROWS = 10  # of an n-gram that is balanced
_SHOWN = 10


def _keeping(kept: np.ndarray, plan: Plan, context: StageContext) -> Plan:
    counts = plan.counts * np.isin(np.arange(len(plan.counts)), kept)
    context.report(kept=int((counts > 0).sum()), removed=int((plan.counts > 0).sum() - (counts > 0).sum()))
    return plan.replace(counts=counts)


class Subsample(Stage):
    """Keeps min_g n_g examples of every group, at random.

    References:
      Sagawa et al. 2020, An Investigation of Why Overparameterization Exacerbates Spurious Correlations
      Idrissi et al. 2022, Simple Data Balancing Achieves Competitive Worst-Group-Accuracy
    """

    needs = "groups"

    def before(self, plan: Plan, context: StageContext) -> Plan:
        shuffled = pd.Series(context.generator().permutation(np.flatnonzero(plan.counts)))
        by_group = shuffled.groupby(plan.partition(self.needs)[shuffled])
        return _keeping(by_group.head(by_group.size().min()).to_numpy(), plan, context)


class DataMap(Stage):
    """Keeps one region of a data map, which plots the true class's probability p over a first run.

    Args:
      region: `ambiguous` has the highest standard deviation of p, `hard` the lowest mean, and `easy` the highest.
      keep: The share of examples.
      looks: How often p is measured.

    References:
      Swayamdipta et al. 2020, Dataset Cartography: Mapping and Diagnosing Datasets with Training Dynamics
    """

    requires = Capability.CATEGORICAL

    region: str = setting("ambiguous", "By the variation or mean of confidence.", choices=("ambiguous", "hard", "easy"))
    keep: float = setting(0.75, "The share to keep.", low=1e-6, high=1, search=Range(0.6, 0.9, log=False))
    looks: int = setting(5, "How often the first run predicts the training set.", low=2, high=1000)

    def before(self, plan: Plan, context: StageContext) -> Plan:
        present = np.flatnonzero(plan.counts)
        confidence = context.track(plan, context.steps, self.looks)["confidence"][:, present]
        mean = confidence.mean(axis=0)
        order = np.argsort(
            {"ambiguous": -confidence.std(axis=0), "hard": mean, "easy": -mean}[self.region], kind="stable"
        )
        return _keeping(present[order[: max(1, round(self.keep * len(order)))]], plan, context)


class Aflite(Stage):
    """Removes the most predictable examples, in rounds.

    Predictability is the share of linear models, on a first model's features, that get a held-out example right.

    Args:
      keep: It stops at this share of the examples.
      threshold: It also stops when a round finds too few this predictable to remove its twentieth of the examples.
      exhaustive: It goes on until a round finds none. The paper does not, and it can take a hundred rounds.
      models: In each round.
      first_share: The first model's steps, as a share of the run's.

    References:
      Le Bras et al. 2020, Adversarial Filters of Dataset Biases
    """

    requires = Capability.LABEL_SET

    keep: float = setting(0.4, "The least share to keep.", low=1e-3, high=1, search=Range(0.2, 0.8, log=False))
    threshold: float = setting(0.75, "An example may go if this share of models is right about it.", high=1)
    exhaustive: bool = setting(False, "Go on until a round finds no example over the threshold.")
    models: int = setting(32, "Linear models in each round, each fitted on a random tenth.", low=1, high=1000)
    first_share: float = setting(0.1, "The first model's steps, on a tenth of the examples.", high=100)

    def before(self, plan: Plan, context: StageContext) -> Plan:
        generator = context.generator()
        kept = generator.permutation(np.flatnonzero(plan.counts))
        tenth, least = len(kept) // 10 + 1, max(2, round(self.keep * len(kept)))
        warm_up = plan.replace(counts=np.bincount(kept[:tenth], minlength=len(plan.counts)))
        x = context.inspect(context.fit(warm_up, share_of_steps(self.first_share, context)), plan.examples, "features")[
            "features"
        ]
        x = np.pad((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-6), ((0, 0), (0, 1)), constant_values=1)
        full_round = tenth // 2 + 1
        while len(kept) > least:
            scores = self._predictability(x[kept], plan.examples.labels[kept], tenth, generator)
            count = min(int((scores >= self.threshold).sum()), full_round, len(kept) - least)
            kept = np.delete(kept, np.argsort(-scores, kind="stable")[:count])
            if count < (1 if self.exhaustive else full_round):
                break
        return _keeping(kept, plan, context)

    def _predictability(self, x: np.ndarray, y: np.ndarray, size: int, generator: np.random.Generator) -> np.ndarray:
        """The models are ridge classifiers, which have a closed form."""
        from sklearn.linear_model import ridge_regression

        right, tried, targets = np.zeros(len(y)), np.zeros(len(y)), np.eye(y.max() + 1, dtype=x.dtype)
        for _ in range(self.models):
            seen = generator.permutation(len(y)) < min(size, len(y) // 2)
            weights = ridge_regression(x[seen], targets[y[seen]], 1.0, solver="cholesky")
            right += ~seen & ((x @ weights.reshape(len(targets), -1).T).argmax(axis=1) == y)
            tried += ~seen
        return right / np.maximum(tried, 1)


class ZBalance(Stage):
    """Removes the rows with the greatest sum of z^2, until no n-gram leans significantly to a label.

    z = (p(label | n-gram) - p_0) / sqrt(p_0 (1 - p_0) / n), for an n-gram in n rows. It reports the leaning n-grams
    that remain, and those one word longer, which it does not look at. Too little balancing leaves shortcuts, and too
    much leaves no signal.

    Args:
      order: The longest n-gram.
      keep: It stops at this share of the rows.

    References:
      Wu et al. 2022, Generating Data to Mitigate Spurious Correlations in Natural Language Inference Datasets
      Schwartz and Stanovsky 2022, On the Limitations of Dataset Balancing
    """

    requires = Capability.LABEL_SET

    order: int = setting(1, "The longest n-gram to balance.", low=1, high=4)
    keep: float = setting(0.5, "The least share to keep.", low=1e-3, high=1, search=Range(0.2, 0.9, log=False))

    def check(self, context: StageContext) -> None:
        require_text(context.table, "z_balance")

    def before(self, plan: Plan, context: StageContext) -> Plan:
        y, kept = plan.examples.labels, plan.counts > 0
        balanced = ngrams.of_fields(context.table, 1, self.order, _FEWEST_ROWS)
        longer = ngrams.of_fields(context.table, self.order + 1, self.order + 1, _FEWEST_ROWS)
        prior, least = ngrams.null_prior(np.bincount(y, kept)), max(1, round(self.keep * kept.sum()))

        def leaning(phrases: ngrams.Ngrams) -> np.ndarray:
            counts = ngrams.label_counts(phrases.present, y, kept)
            return ngrams.z_scores(counts, prior) * ngrams.significant(counts, prior)

        def listed(phrases: ngrams.Ngrams) -> dict[str, object]:
            z = leaning(phrases).max(axis=1)
            return {
                "count": int((z > 0).sum()),
                "strongest": {phrases.names[i]: z[i].round(1) for i in np.argsort(-z)[:_SHOWN] if z[i]},
            }

        context.report(leaning_before=listed(balanced), longer_leaning_before=listed(longer))
        while kept.sum() > least and (z := leaning(balanced) ** 2).any():
            blame = (balanced.present @ z)[np.arange(len(y)), y] * kept
            count = min(len(y) // 200 + 1, kept.sum() - least, (blame > 0).sum())
            kept[np.argsort(-blame, kind="stable")[:count]] = False
        context.report(leaning_after=listed(balanced), longer_leaning_after=listed(longer))
        return _keeping(np.flatnonzero(kept), plan, context)
