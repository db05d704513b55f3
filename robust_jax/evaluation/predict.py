"""`predict`: labels new rows, and abstains where it is unsure."""

import logging

import pandas as pd

from robust_jax.core.errors import UserError
from robust_jax.datasets import description
from robust_jax.evaluation import calibration
from robust_jax.evaluation.opening import answers_file
from robust_jax.evaluation.outside.prediction_files import PredictionFile
from robust_jax.evaluation.predictor import Predictor, right_answers
from robust_jax.tasks import predictions_file

_log = logging.getLogger(__name__)


def predict(
    model: Predictor, data: str, risk: float | None = None, coverage: float | None = None, validation: str = ""
) -> pd.DataFrame:
    """Returns each row's prediction, its calibrated confidence, and whether the model abstains on it.

    The temperature and the threshold are fitted on validation rows, so under shift the risk can be higher.
    """
    wanted = [share for share in (risk, coverage) if share is not None]
    if len(wanted) > 1 or not all(0 <= share <= 1 for share in wanted):
        raise UserError("Give one of --risk and --coverage, between 0 and 1.")
    if validation and not isinstance(model, PredictionFile):  # labelled rows tell a function's task and labels
        held_out, dataset = model.validation(validation), model.rows_to_predict(data)
    else:
        dataset, held_out = model.rows_to_predict(data), model.validation(validation)
    table, read_as = dataset.splits["test"], description.log(dataset, labelled=False)
    if wanted and held_out is None:
        raise UserError("--risk and --coverage need labelled rows to fit a threshold on. Give --validation.")
    with model.keeping_answers(answers_file(None, model.name, data)):
        model.announce(model.unasked(table, *([] if held_out is None else [held_out])))
        scored = model.score(table)
        known = model.score(held_out) if held_out is not None and "confidence" in scored.predictions else None
    if scored.truncated:
        _log.warning("%d rows are longer than the model's limit, and were cut to it.", scored.truncated)
    rows = predictions_file.without_scores(table, scored.predictions)
    rows["prediction"] = model.typed(rows["prediction"])
    rows.attrs["read_as"], rows.attrs["notes"] = read_as, [*dataset.notes, *model.notes]
    if "confidence" not in scored.predictions:
        if wanted:
            raise UserError("This model gives no confidence, so it cannot abstain.")
        return rows
    temperature, threshold = 1.0, 0.0
    if known:
        temperature = known.fit_temperature()
        curve = calibration.risk_coverage(known.confidence(temperature), right_answers(known.predictions))
        if wanted:
            place = curve.at_coverage(wanted[0]) if risk is None else curve.at_risk(risk)
            threshold = curve.thresholds[place] if curve.coverage[place] < 1 else 0.0
            message = "Abstaining below %.4f: on %d validation rows that answers %.1f%%, of which %.1f%% wrongly."
            _log.info(message, threshold, len(known.predictions), 100 * curve.coverage[place], 100 * curve.risk[place])
    confidence = scored.confidence(temperature)
    return rows.assign(confidence=confidence.round(6), abstain=confidence < threshold)
