"""`eval`: scores a model on test sets, and tells how well it knows when it is wrong."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robust_jax.core import hosts, locks, storage
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.datasets import description, loading, units
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.grouping import Grouping
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation import calibration, detection, given, ood, page, scored_sets
from robust_jax.evaluation.model import settings_for_use
from robust_jax.evaluation.predictor import Predictor, Scores, right_answers
from robust_jax.evaluation.prompting import open_for_use
from robust_jax.experiment import run
from robust_jax.tasks import scoring

_MARKER = "request.json"
_NEEDING_A_MODEL = ("anomalies", "reference", "validation", "method", "dropout_samples", "demonstrations")


@dataclasses.dataclass(frozen=True)
class Request:
    """The flags of `eval`."""

    data: Sequence[str]
    model: str = ""
    predictions: str = ""
    method: str = ""
    anomalies: str = ""
    reference: str = ""
    validation: str = ""
    dropout_samples: int = 0
    prompt: str = ""
    demonstrations: str = ""


def evaluate(
    request: Request, folder: Path, changes: Mapping[str, Any], model: Predictor | None = None
) -> dict[str, Any]:
    """Returns what `results.json` holds. A given `model` is used as it is, and `request.model` is then only a name."""
    if bool(request.model) == bool(request.predictions):
        raise UserError("Give either --model or --predictions.")
    if request.prompt and not request.model:
        raise UserError("--prompt needs a --model.")
    if model is None and request.model:
        first = loading.named(request.data[0])[1]
        how = request.method, request.prompt, request.demonstrations, first * loading.is_named(first), first
        model = open_for_use(request.model, changes, *how)
    evaluation = _Evaluation(request, model, model.data_settings if model else settings_for_use(changes).data)
    evaluation.prepare()

    def write(results: dict[str, Any]) -> dict[str, Any]:
        for name, rows in evaluation.rows.items():
            storage.write_table(folder / "predictions" / f"{name}.jsonl", rows)
        storage.write_text(folder / "report.html", page.render(results, evaluation.evidence))
        storage.write_record(folder / run.RESULTS, results)
        return storage.read_record(folder / run.RESULTS)

    asked = as_asked(request, changes)
    with hosts.held_by_lead(lambda: locks.claim_for(folder, _MARKER, asked)):
        return dict(hosts.on_lead(functools.partial(write, evaluation.run())))


def _can_be_calibrated(model: Predictor) -> bool:
    schema = model.schema
    return schema.can(Capability.CATEGORICAL) and not schema.capabilities & (
        Capability.LIKELIHOOD | Capability.PARALLEL
    )


def as_asked(request: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the record that marks a folder as this command's."""
    return dataclasses.asdict(request) | {"changes": changes}


class _Evaluation:
    def __init__(self, request: Request, model: Predictor | None, data: DataSettings) -> None:
        self._request, self._model, self._data = request, model, data
        self._metrics = model.metrics if model else given.METRICS
        self._sets: dict[str, Dataset] = {}
        self._groupings: dict[str, dict[str, Grouping]] = {}
        self._notes: dict[str, list[str]] = {}
        self._read_as: dict[str, list[str]] = {}
        self.rows: dict[str, pd.DataFrame] = {}
        self._validation: pd.DataFrame | None = None
        self.evidence = page.Evidence()

    def prepare(self) -> None:
        """Reads every file, so that a mistake is found before anything is written."""
        request, model = self._request, self._model
        for item in request.data:
            name, what = loading.named(item)
            name = "test" if len(request.data) == 1 and what == item else name
            if name in (*self._sets, "anomalies"):
                raise UserError(f"--data: the name {name!r} is taken. Give another, as in NAME={what}.")
            self._sets[name] = (
                model.rows(what) if model else loading.load_rows(what, self._data, given.SCHEMA, split="")
            )
            self._groupings[name], self._notes[name] = scored_sets.groupings_of(
                self._sets[name], model, self._data.groups
            )
            rules = " ".join(one.rule for one in self._groupings[name].values())
            self._read_as[name] = description.log(self._sets[name], rules=rules)
        first = next(iter(self._sets.values())).splits["test"].reset_index(drop=True)
        if model is None:
            if len(self._sets) > 1:
                raise UserError("--predictions takes one --data.")
            if unused := [name for name in _NEEDING_A_MODEL if getattr(request, name)]:
                raise UserError(f"--{unused[0]} needs a --model, and has no use with --predictions. Leave it out.")
            self._given, notes = given.read_predictions(request.predictions, first, self._data)
            self._notes[next(iter(self._sets))] += notes
            return
        self._validation = model.validation(request.validation)
        for name, dataset in self._sets.items():
            self._notes[name] += scored_sets.notes_on_reuse(model, dataset.splits["test"], self._validation)
        if request.anomalies:
            self._anomalies = model.rows(request.anomalies, labelled=False, join_pairs="text_pair" not in first).splits[
                "test"
            ]
            self._reference = (
                model.rows(request.reference, False).splits["test"]
                if request.reference
                else model.history.sample("train")
            )

    def run(self) -> dict[str, Any]:
        model, request, splits = self._model, self._request, dict[str, dict[str, Any]]()
        results: dict[str, Any] = {"model": request.model or request.predictions}
        if model and model.commit:
            results["commit"] = model.commit
        if model and self._validation is not None and _can_be_calibrated(model):
            results["temperature"] = model.score(self._validation).fit_temperature()
        if model and model.prompting:
            results["prompt"] = model.prompting.task.described(next(iter(self._sets.values())).splits["test"])
        for name, dataset in self._sets.items():
            table = units.added_to(dataset.splits["test"].reset_index(drop=True), dataset.schema)
            scorer = scoring.Scorer(self._metrics, table, self._groupings[name])
            detecting = bool(request.anomalies) and not splits
            if model:
                scored = model.score_with_features(table) if detecting else model.score(table)
            else:
                scored = Scores(self._given)
            self.rows[name] = scorer.rows(scored.predictions)
            splits[name] = scorer.scores(scored.predictions, scored.truncated)
            if "confidence" in scored.predictions:
                splits[name] |= self._calibration(name, scored, results.get("temperature", 1))
            elif model and model.schema.can(Capability.LABEL_SET):
                self._notes[name].append("Calibration was skipped, since the model gives no confidence.")
            if model and detecting:
                splits[name] |= self._detection(name, model, scored)
        of_run = model.history.in_distribution_scores() if model and model.ensemble_size == 1 else None
        inside_name, inside = of_run or next(iter(splits.items()))
        for scores in splits.values():
            if scores is not inside:
                scores["gap"] = scoring.gap(self._metrics[0], inside_name, inside, scores)
        data = {
            name: {
                "name": one.name,
                "hashes": one.hashes,
                "read_as": self._read_as[name],
                "notes": [*one.notes, *self._notes[name]],
            }
            for name, one in self._sets.items()
        }
        return {
            **results,
            "members": model.ensemble_size if model else 0,
            **scoring.described(self._metrics, splits.values()),
            "data": data,
            "splits": splits,
        }

    def _calibration(self, name: str, scored: Scores, temperature: float) -> dict[str, float]:
        confidence, scaled = scored.confidence(1), scored.confidence(temperature)
        right = right_answers(scored.predictions)
        self.evidence.confidences[name] = scaled, right
        measures = {
            "calibration_error": calibration.calibration_error(confidence, right),
            "risk_coverage_area": calibration.risk_coverage(scaled, right).area,
        }
        if self._validation is not None:
            measures["scaled_calibration_error"] = calibration.calibration_error(scaled, right)
        return measures

    def _detection(self, name: str, model: Predictor, in_distribution: Scores) -> dict[str, Any]:
        out_of_distribution = model.score_with_features(self._anomalies)
        scores = detection.anomaly_scores(
            model, in_distribution, out_of_distribution, self._reference, self._request.dropout_samples
        )
        self._notes[name] += detection.notes_on_skipped(in_distribution)
        anomalous = np.repeat([False, True], [len(in_distribution.predictions), len(self._anomalies)])
        self.evidence.anomaly_scores, self.evidence.anomalous = scores, anomalous
        self.rows[name] = self.rows[name].assign(**{key: values[~anomalous] for key, values in scores.items()})
        rows = (
            scoring.Scorer(self._metrics, self._anomalies, {})
            .rows(out_of_distribution.predictions)
            .drop(columns=["target", "group", *(metric.name for metric in self._metrics)], errors="ignore")
        )
        self.rows["anomalies"] = rows.assign(**{key: values[anomalous] for key, values in scores.items()})
        detectors = {key: ood.separation(values, anomalous) for key, values in scores.items()}
        counts = {"count": int(anomalous.sum()), "truncated": out_of_distribution.truncated}
        fitted_on = "the other folds of the in-distribution rows" if self._reference is None else "reference rows"
        return {
            **next(iter(detectors.values())),
            "detectors": detectors,
            "anomalies": {**counts, "features_fitted_on": fitted_on},
        }
