"""Renders an evaluation's report as an HTML page."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_jax.evaluation import calibration, ood
from robust_jax.reports import over_time, pages, splits

_FEWEST_ROWS = 5  # of a bin that is drawn


@dataclasses.dataclass
class Evidence:
    """The values for each row that the report's plots are drawn from."""

    confidences: dict[str, tuple[np.ndarray, np.ndarray]] = dataclasses.field(default_factory=dict)  # and if right
    anomaly_scores: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    anomalous: np.ndarray | None = None


def render(results: Mapping[str, Any], evidence: Evidence) -> str:
    pictures = {
        "confidence": evidence.confidences and _confidence(evidence),
        "detection": evidence.anomalous is not None and _detection(evidence.anomaly_scores, evidence.anomalous),
        "periods": over_time.of_evaluation(results),
    }
    return pages.render("eval.html", results=results, pictures=pictures, splits=splits)


@pages.picture(2)
def _confidence(axes: Any, evidence: Evidence) -> None:
    for name, (confidence, right) in evidence.confidences.items():
        bins, curve = calibration.reliability(confidence, right), calibration.risk_coverage(confidence, right)
        bins = bins[bins["share"] * len(right) >= min(_FEWEST_ROWS, len(right) / 10)]
        axes[0].plot(bins["confidence"], bins["right"], "o-", markersize=3, label=name)
        axes[1].plot(curve.coverage, curve.risk)
    axes[0].plot([0, 1], [0, 1], ":", color="0.5", label="calibrated")
    axes[0].set(xlabel="confidence", ylabel="share right")
    axes[1].set(xlabel="coverage: share answered", ylabel="risk: share of answers wrong", xlim=(0, 1), ylim=(0, None))


@pages.picture(2)
def _detection(axes: Any, scores: dict[str, np.ndarray], anomalous: np.ndarray) -> None:
    for name, values in scores.items():
        axes[0].plot(*ood.rates(values, anomalous), linewidth=1.2, label=name)
    axes[0].axhline(0.95, linestyle=":", color="0.5")
    axes[0].set(xlabel="share of in-distribution rows flagged", ylabel="share of anomalies caught")
    name, values = next(iter(scores.items()))
    edges = np.histogram_bin_edges(values, 30)
    axes[1].hist(values[~anomalous], edges, color="0.7", log=True)
    axes[1].hist(values[anomalous], edges, color="black", histtype="step", log=True)
    axes[1].set(xlabel=f"{name} score: in distribution (grey), out (black)", ylabel="rows")
