"""`predict`: labels new rows, abstains where it is unsure, and gives sets of labels that hold the right one."""

import dataclasses
import logging
import math

import numpy as np
import pandas as pd

from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import UserError
from robust_jax.datasets import description, units
from robust_jax.datasets.dataset import input_hashes, input_text
from robust_jax.datasets.grouping import Grouping
from robust_jax.evaluation import calibration, guarantees, labelled_sample, two_samples
from robust_jax.evaluation.opening import answers_file
from robust_jax.evaluation.outside.prediction_files import PredictionFile
from robust_jax.evaluation.predictor import Predictor, Scores, right_answers
from robust_jax.readers.features import has_features
from robust_jax.tasks import predictions_file

_FALSE_ALARMS = 0.005
_FEWEST_TO_TEST = 20
_BY_CLASS = ("class", "label")
_WITHOUT = "--no_guarantee (in Python, guarantee=False)"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    """Holds the flags of `predict`, besides those that choose the model."""

    data: str
    risk: float | None = None
    coverage: float | None = None
    validation: str = ""
    labelled: str = ""
    sets: float | None = None
    sets_by: str = ""
    guarantee: bool = True

    def __post_init__(self) -> None:
        wanted = [share for share in (self.risk, self.coverage) if share is not None]
        if len(wanted) > 1 or not all(0 <= share <= 1 for share in wanted):
            raise UserError("Give one of --risk and --coverage, between 0 and 1.")
        if (self.sets is not None and not 0 < self.sets < 1) or (self.sets_by and self.sets is None):
            raise UserError(
                "--sets takes how often a set is to hold the right label, above 0 and under 1, such as 0.9."
            )
        if self.risk == 0 and self.guarantee:
            raise UserError(f"No number of rows can guarantee a risk of 0. Allow some, or add {_WITHOUT}.")

    @property
    def promises(self) -> bool:
        return self.guarantee and (self.sets is not None or self.risk not in (None, 1))


def predict(model: Predictor, request: Request) -> pd.DataFrame:
    """Returns each row's prediction, its calibrated confidence, whether the model abstains, and any set of labels."""
    _check_task(model, request)
    if isinstance(model, PredictionFile):  # its file is for the first rows that it reads
        dataset, held_out = model.rows_to_predict(request.data), _calibration_rows(model, request)
    else:  # and labelled rows tell a function's task and labels
        held_out, dataset = _calibration_rows(model, request), model.rows_to_predict(request.data)
    _check_task(model, request)  # which a function has only now
    table, read_as = dataset.splits["test"], description.log(dataset, labelled=False)
    with model.keeping_answers(answers_file(None, model.name, request.data)):
        model.announce(model.unasked(table, *([] if held_out is None else [held_out])))
        scored = model.score(table)
        if scored.truncated:
            _log.warning("%d rows are longer than the model's limit, and were cut to it.", scored.truncated)
        rows = predictions_file.without_scores(table, scored.predictions)
        rows["prediction"] = model.typed(rows["prediction"])
        if "confidence" in scored.predictions:
            known = None if held_out is None else _Known(model, held_out, model.score(held_out))
            rows = rows.assign(**_decided(request, table, scored, known))
        elif (request.risk, request.coverage, request.sets) != (None, None, None):
            raise UserError("This model gives no confidence, so it cannot abstain or give sets.")
    rows.attrs["read_as"], rows.attrs["notes"] = read_as, [*dataset.notes, *model.notes]
    return rows


def _check_task(model: Predictor, request: Request) -> None:
    if request.sets is not None and not model.schema.can(Capability.LABEL_SET):
        advice = ", or abstain on unsure rows with --risk or --coverage" * model.schema.can(Capability.OPTIONS)
        raise UserError(
            f"--sets is for classifiers, and {model.name} is for {model.schema.name}. Leave it out{advice}."
        )


@dataclasses.dataclass(frozen=True)
class _Known:
    """Holds the calibration rows, and what the model made of them."""

    model: Predictor
    table: pd.DataFrame
    scored: Scores


def _calibration_rows(model: Predictor, request: Request) -> pd.DataFrame | None:
    """Returns labelled rows to fit thresholds on. For a promise, they had no part in making or choosing the model."""
    table = labelled_sample.read(model, request.labelled) if request.labelled else model.validation(request.validation)
    if table is None:
        if (request.risk, request.coverage, request.sets) != (None, None, None):
            raise UserError(
                "--risk, --coverage and --sets need labelled rows to fit on. Give --labelled or --validation."
            )
        return None
    if not request.promises:
        return table
    spare = None if request.labelled or request.validation else model.history.sample("calibration")
    table = pd.concat([table, spare], ignore_index=True).pipe(units.removed_from)
    if (is_used := model.history.was_fitted_on(table) | model.history.was_chosen_on(table)).all():
        raise UserError(
            f"The model was trained or chosen on all {len(table):,} calibration rows, so they can guarantee nothing. "
            f"Give other labelled rows with --labelled, or add {_WITHOUT}."
        )
    table = table[~is_used]
    return table.iloc[np.sort(two_samples.independent(table, model.schema))].reset_index(drop=True)


def _decided(request: Request, table: pd.DataFrame, scored: Scores, known: _Known | None) -> dict[str, object]:
    """Returns the columns `confidence`, `abstain` and any `set`."""
    temperature = known.scored.fit_temperature() if known else 1.0
    confidence, abstain = scored.confidence(temperature), np.zeros(len(table), bool)
    if not known:
        return {"confidence": confidence.round(6), "abstain": abstain}
    if request.promises:
        _check_enough(request, len(known.table))
        _check_no_shift(request, table, scored, known)
    if request.promises and request.risk not in (None, 1):
        abstain = scored.confidence(1) < _certified_threshold(known, float(request.risk or 0))
    elif (request.risk, request.coverage) != (None, None):
        abstain = confidence < _plain_threshold(request, known, temperature)
    sets = {} if request.sets is None else {"set": _sets(request, request.sets, table, scored, known)}
    return {"confidence": confidence.round(6), "abstain": abstain, **sets}


def _check_enough(request: Request, count: int, of_whom: str = "") -> None:
    needs = {f"--sets={request.sets}": guarantees.rows_for_sets(request.sets)} if request.sets else {}
    if request.risk and request.risk < 1 and not of_whom:
        needs[f"--risk={request.risk}"] = guarantees.rows_for_risk(request.risk)
    for flag, needed in needs.items():
        if count < needed:
            raise UserError(
                f"{flag} needs at least {needed:,} calibration rows{of_whom}, and there are {count:,}. Give more with "
                "--labelled or --validation, or ask for less."
            )


def _check_no_shift(request: Request, table: pd.DataFrame, scored: Scores, known: _Known) -> None:
    """Stops if the new rows are unlike the calibration rows, on which alone the promise rests."""
    schema = known.model.schema
    new = two_samples.independent(table, schema)
    is_seen = np.isin(input_hashes(table), input_hashes(known.table)) | known.model.history.was_fitted_on(table)
    new = new[~is_seen[new]]
    if len(new) < _FEWEST_TO_TEST:
        _log.warning(
            "Too few rows are new to test for shift. The guarantee holds if they are like the calibration rows."
        )
        return
    old_outputs, new_outputs = (two_samples.outputs(one, schema) for one in (known.scored, scored))
    p_values = {"the model's scores": two_samples.of_scores(old_outputs, new_outputs.iloc[new])}
    if not (has_features(table) or isinstance(known.model, PredictionFile)):  # the latter's rows may have no texts
        old = input_text(known.table).sample(frac=1, random_state=0).tolist()
        texts = input_text(table.iloc[new[: two_samples.MOST_TEXTS]]).tolist()
        p_values["the words"] = two_samples.of_texts(old, texts, two_samples.as_words).p_value
    if (p_value := two_samples.corrected([*p_values.values()])) < _FALSE_ALARMS:
        rows = "rows of --labelled" if request.labelled else "calibration rows"
        raise UserError(
            f"The new rows have shifted: {min(p_values, key=p_values.__getitem__)} differ from those of the {rows} "
            f"({two_samples.in_words(p_value)}), so the guarantee would be void. Label a random sample of the new "
            "rows, such as the to_label.csv that `shift` writes, and give it as --labelled. "
            f"Or add {_WITHOUT} for answers without one."
        )


def _certified_threshold(known: _Known, risk: float) -> float:
    confidence, right = known.scored.confidence(1), right_answers(known.scored.predictions)
    threshold = guarantees.risk_threshold(confidence, right, risk)
    if threshold == math.inf:
        message = "The %d calibration rows certify no threshold for a risk of %g, so the model abstains on every row."
        _log.warning(message, len(right), risk)
    else:
        message = (
            "With 90%% certainty, at most %g of the answers are wrong. It answers %.1f%% of the %d calibration rows."
        )
        _log.info(message, risk, 100 * (confidence >= threshold).mean(), len(right))
    return threshold


def _plain_threshold(request: Request, known: _Known, temperature: float) -> float:
    curve = calibration.risk_coverage(known.scored.confidence(temperature), right_answers(known.scored.predictions))
    place = curve.at_coverage(request.coverage or 0) if request.risk is None else curve.at_risk(request.risk)
    threshold = float(curve.thresholds[place]) if curve.coverage[place] < 1 else 0.0
    message = (
        "Abstaining below %.4f, with no guarantee: on %d labelled rows that answers %.1f%%, of which %.1f%% wrongly."
    )
    _log.info(message, threshold, len(known.table), 100 * curve.coverage[place], 100 * curve.risk[place])
    return threshold


def _sets(request: Request, coverage: float, table: pd.DataFrame, scored: Scores, known: _Known) -> list[list[object]]:
    """Returns each row's labels, the likeliest first, with one threshold for all or one for each class or group."""
    model = known.model
    if scored.logits is None or known.scored.logits is None:
        raise UserError(f"--sets needs a probability for each class of a classifier, and {model.name} gives none.")
    if (targets := pd.Index(model.labels).get_indexer(pd.Index(known.table["label"]))).min() < 0:
        raise UserError(
            f"--sets needs calibration rows with the model's own labels, which are {', '.join(model.labels):.200}."
        )
    own, scores = (guarantees.nonconformity(one[:, 0]) for one in (known.scored.logits, scored.logits))
    own = own[np.arange(len(own)), targets]
    if request.sets_by in _BY_CLASS:
        old, new = known.table["label"].to_numpy(), np.array([model.labels], object)
    else:
        old, new = _groups(request.sets_by, known.table, table)
    thresholds = np.zeros(new.shape)
    for name in pd.unique(new.ravel()):
        _check_enough(request, int((old == name).sum()), f" of {name!r}" if request.sets_by else "")
        thresholds[new == name] = guarantees.conformal_threshold(own[old == name], coverage)
    is_in, names = scores <= thresholds, np.array(model.typed(pd.Series(model.labels, dtype=object)).tolist(), object)
    _log.info(
        "A set has %.2f labels on average, and %.1f%% are empty.",
        is_in.sum(axis=1).mean(),
        100 * (~is_in.any(axis=1)).mean(),
    )
    return [names[order[kept[order]]].tolist() for order, kept in zip(np.argsort(scores, axis=1), is_in, strict=True)]


def _groups(rule: str, known: pd.DataFrame, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Returns the calibration rows' groups, and those of the new rows as a column."""
    if not rule:
        return np.zeros(len(known)), np.zeros((1, 1))
    grouping = Grouping(rule, known)
    if "label" in rule.split("*") or (names := grouping.names(table)) is None:
        raise UserError(f"--sets_by takes `class`, or a column that the new rows have too, and not {rule!r}.")
    return pd.Series(grouping.names(known)).to_numpy(), names.to_numpy()[:, None]
