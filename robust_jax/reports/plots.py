"""The figures of a sweep's report."""

import numpy as np

from robust_jax.reports import pages
from robust_jax.reports.collect import Comparison, Winner
from robust_jax.reports.tables import heading

_MARKERS = "osD^vP*Xh<>"
_MOST_CURVES = 10  # as many as there are colours


def shift(comparison: Comparison) -> str | None:
    """Each seed's score in distribution against its score out of it."""
    inside = f"{comparison.data['in_distribution']}/{comparison.metric}"
    outside = [key for key in comparison.columns if key != inside][:3]
    if inside not in comparison.columns or not outside:
        return None
    with pages.drawing(len(outside), 3.6 + len(comparison.winners) // 16 * 1.5 / len(outside), 3.3) as picture:
        for axes, key in zip(picture.axes, outside, strict=True):
            for index, winner in enumerate(comparison.winners):
                style = {"c": f"C{index}", "marker": _MARKERS[index % len(_MARKERS)], "alpha": 0.7}
                axes.scatter(winner.values(inside), winner.values(key), label=winner.method, **style)
            (low, high), (bottom, top) = axes.get_xlim(), axes.get_ylim()
            is_fraction = all(max(one.values(inside) + one.values(key)) <= 1 for one in comparison.winners)
            axes.axline((0, 0), slope=1, linestyle=":", color="0.5", label="no gap")
            axes.set(xlabel=f"{heading(inside)} (in distribution)", ylabel=heading(key))
            axes.set_ylim(min(-0.04, bottom), 1.04 if is_fraction else top)
            axes.set_xlim(low - 0.03, min(1.02, high + 0.03) if is_fraction else high)
    return picture.source


def curves(comparison: Comparison) -> list[str]:
    winners = comparison.winners
    return [
        _curves(comparison, winners[first : first + _MOST_CURVES]) for first in range(0, len(winners), _MOST_CURVES)
    ]


def _curves(comparison: Comparison, winners: list[Winner]) -> str:
    """Means over seeds, in a band from the lowest to the highest."""
    logs = [winner.runs[0].log for winner in winners]
    keys = ["loss", *(key for key in comparison.columns if all(sum(key in row for row in log) > 1 for log in logs))][:4]
    with pages.drawing(len(keys), 2.8 if len(keys) > 1 else 4, 2.9) as picture:
        for axes, key in zip(picture.axes, keys, strict=True):
            for index, winner in enumerate(winners):
                # A penalty can be thousands of times the risk, which is the part that methods have in common.
                name = "risk" if key == "loss" and "risk" in winner.runs[0].log[0] else key
                steps = [row["step"] for row in winner.runs[0].log if name in row]
                values = np.array([[row[name] for row in run.log if name in row] for run in winner.runs])
                axes.plot(steps, values.mean(axis=0), color=f"C{index}", linewidth=1.2, label=winner.method)
                axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=f"C{index}", alpha=0.15, lw=0)
            axes.set_title("training loss, without penalties" if key == "loss" else heading(key), fontsize=9)
            axes.set_xlabel("step")
    return picture.source
