"""Compares new rows with a model's reference rows, and returns what `shift.json` holds."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.datasets import units
from robust_jax.datasets.dataset import input_hashes, input_text
from robust_jax.evaluation import two_samples
from robust_jax.evaluation.predictor import Predictor, Scores, right_answers
from robust_jax.evaluation.shift import changes, estimates
from robust_jax.tasks import scoring
from robust_jax.tasks.metrics import ACCURACY

SIGNIFICANCE = 0.05

_MOVED_SHARES = 0.1  # in L1
_SAME_TEXTS = 0.65  # the AUROC under which the classes' texts count as unchanged, once their shares are matched


@dataclasses.dataclass(frozen=True)
class Diagnosis:
    model: Predictor
    new: pd.DataFrame
    held_out: pd.DataFrame  # labelled rows from the source, which the model was not fitted on
    source: pd.DataFrame  # those and any others, whose texts are as good
    labelled: pd.DataFrame | None = None

    @functools.cached_property
    def known(self) -> Scores:
        return self.model.score(self.held_out)

    @functools.cached_property
    def scored(self) -> Scores:
        return self.model.score(self.new)

    @functools.cached_property
    def lengths(self) -> tuple[dict[str, float], list[np.ndarray]]:
        return changes.lengths(*self._texts)

    @functools.cached_property
    def tests(self) -> dict[str, float]:
        """Returns the p-value of each test of shift."""
        old, new = (two_samples.outputs(one, self.model.schema) for one in (self.known, self.scored))
        independent = two_samples.independent(self.held_out, self.model.schema)
        of_scores = two_samples.of_scores(old.iloc[independent], new.iloc[self._fresh])
        return {name: test.p_value for name, test in self._separations.items()} | {"scores": of_scores}

    def results(self) -> dict[str, Any]:
        tests, has_classes = self.tests, self.model.schema.can(Capability.LABEL_SET)
        p_value = two_samples.corrected([*tests.values()])
        classes = self.classes() if has_classes else {"proportions": None}
        is_formatting = tests["words"] >= SIGNIFICANCE / len(tests) > tests["texts"]
        moved = changes.words_and_topics(*self._texts) if p_value < SIGNIFICANCE else {"words": [], "topics": []}
        return {
            "shifted": p_value < SIGNIFICANCE,
            "p_value": p_value,
            "only_formatting": is_formatting,
            "tests": tests,
            "separation": {name: test.auroc for name, test in self._separations.items()},
            **self.accuracy(),
            **classes,
            **moved,
            "lengths": self.lengths[0],
            "formats": changes.formats(*self._texts),
        }

    @functools.cached_property
    def _separations(self) -> dict[str, two_samples.Separation]:
        splits = {"texts": two_samples.as_typed, "words": two_samples.as_words}
        return {name: two_samples.of_texts(*self._texts, split) for name, split in splits.items()}

    @functools.cached_property
    def _fresh(self) -> np.ndarray:
        """Returns independent new rows. Those that the source has too are left out, unless they are most."""
        chosen = two_samples.independent(self.new, self.model.schema)
        is_fresh = ~np.isin(input_hashes(self.new)[chosen], input_hashes(self.source))
        return chosen[is_fresh] if is_fresh.mean() > 0.5 else chosen

    @functools.cached_property
    def _shuffled_source(self) -> pd.DataFrame:
        return self.source.iloc[two_samples.independent(self.source, self.model.schema)[: two_samples.MOST_TEXTS]]

    @functools.cached_property
    def _texts(self) -> tuple[list[str], list[str]]:
        new = self.new.iloc[self._fresh[: two_samples.MOST_TEXTS]]
        return input_text(self._shuffled_source).tolist(), input_text(new).tolist()

    def accuracy(self) -> dict[str, Any]:
        """Returns `accuracy`, and where rows are not simply right or wrong, the task's `score` on the labelled rows."""
        accuracy: dict[str, Any] = dict.fromkeys(("estimate", "low", "high", "reference"))
        if is_counted := bool({"accuracy", "exact_match"} & {*self.known.predictions}):
            reference = float(right_answers(self.known.predictions).mean())
            methods = {"thresholded confidence": estimates.thresholded_confidence(self.known, self.scored)}
            if self.model.schema.can(Capability.LABEL_SET):
                train = self._shuffled_source[
                    ~np.isin(input_hashes(self._shuffled_source), input_hashes(self.held_out))
                ]
                if (agreement := estimates.agreement(train, self.held_out, reference, self._texts[1])) is not None:
                    methods["agreement"] = agreement
            accuracy |= {"estimate": float(np.mean([*methods.values()])), "reference": reference, "methods": methods}
        if self.labelled is None:
            return {"accuracy": accuracy, "score": None}
        table, predictions = (
            units.added_to(self.labelled, self.model.schema),
            self.model.score(self.labelled).predictions,
        )
        metrics = [ACCURACY] * is_counted + [self.model.metrics[0]]
        predictions = predictions.assign(accuracy=right_answers(predictions)) if is_counted else predictions
        scores = scoring.Scorer(list(dict.fromkeys(metrics)), table, {}).scores(predictions)
        each = {
            one.name: (scores[one.name], *(scores["bootstrap"]["intervals"][one.name] or [None] * 2)) for one in metrics
        }
        measured = {name: dict(zip(("estimate", "low", "high"), own, strict=True)) for name, own in each.items()}
        accuracy |= {"without_labels": accuracy["estimate"], **measured.pop("accuracy", {})}
        return {"accuracy": accuracy, "score": next(({"metric": name, **own} for name, own in measured.items()), None)}

    def classes(self) -> dict[str, Any]:
        """Returns the classes' shares. EM's are used only where they explain the change in the texts."""
        names, before = list(self.model.labels), self._counted(self.source)
        corrected, plain = estimates.shares(names, self.known, self.scored)
        is_label_shift = self._is_explained_by(dict(zip(names, corrected, strict=True)))
        shares, basis = (corrected, "label shift") if is_label_shift else (plain, "predictions")
        if self.labelled is not None:
            shares, basis = self._counted(self.labelled), "labels"
        return {
            "proportions": dict(zip(names, shares.tolist(), strict=True)),
            "proportions_from": basis,
            "reference_proportions": dict(zip(names, before.tolist(), strict=True)),
            "only_class_shares": is_label_shift and bool(np.abs(corrected - before).sum() > _MOVED_SHARES),
        }

    def _counted(self, table: pd.DataFrame) -> np.ndarray:
        return table["label"].value_counts(normalize=True).reindex(self.model.labels, fill_value=0.0).to_numpy()

    def _is_explained_by(self, shares: dict[str, float]) -> bool:
        """Tells whether source rows that are drawn in these shares look like the new rows."""
        labels = self._shuffled_source["label"]
        weights = (labels.map(shares).fillna(0) / labels.map(labels.value_counts())).to_numpy()
        is_drawn = np.random.default_rng(0).random(len(labels)) * weights.max() < weights
        drawn = input_text(self._shuffled_source[is_drawn]).tolist()
        test = two_samples.of_texts(drawn, self._texts[1], two_samples.as_words)
        return test.auroc < _SAME_TEXTS or test.p_value >= SIGNIFICANCE
