"""The report's figures, as images that live inside the page."""

import base64
import io

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from robust_jax.reports.collect import Comparison
from robust_jax.reports.tables import heading

_MARKERS = "osD^vP*Xh<>"
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "text.parse_math": False,
    "svg.hashsalt": "robust_jax",
}


@matplotlib.rc_context(_STYLE)  # type: ignore[arg-type]
def shift(comparison: Comparison) -> str | None:
    """Each seed's score in distribution against its score out of it."""
    inside = f"{comparison.data['in_distribution']}/{comparison.metric}"
    outside = [key for key in comparison.columns if key != inside]
    if inside not in comparison.columns or not outside:
        return None
    figure = Figure((3.6 * len(outside) + 1.4, 3.3), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(outside), squeeze=False)[0], outside, strict=True):
        for index, winner in enumerate(comparison.winners):
            marker = _MARKERS[index % len(_MARKERS)]
            axes.scatter(
                winner.values(inside), winner.values(key), c=f"C{index}", marker=marker, alpha=0.7, label=winner.method
            )
        low, high = axes.get_xlim()
        axes.plot([0, 1], [0, 1], ":", color="0.5", label="no gap")
        axes.set(xlabel=f"{heading(inside)} (in distribution)", ylabel=heading(key), ylim=(-0.04, 1.04))
        axes.set_xlim(max(-0.02, low - 0.03), min(1.02, high + 0.03))
    return _finished(figure)


@matplotlib.rc_context(_STYLE)  # type: ignore[arg-type]
def curves(comparison: Comparison) -> str:
    """Means over seeds, in a band from the lowest to the highest."""
    logs = [winner.runs[0].log for winner in comparison.winners]
    keys = ["loss", *(key for key in comparison.columns if all(sum(key in row for row in log) > 1 for log in logs))]
    figure = Figure((max(5.5, 2.8 * len(keys) + 1.2), 2.9), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        for index, winner in enumerate(comparison.winners):
            # A penalty can be thousands of times the risk, which is the part that methods have in common.
            name = "risk" if key == "loss" and "risk" in winner.runs[0].log[0] else key
            steps = [row["step"] for row in winner.runs[0].log if name in row]
            values = np.array([[row[name] for row in run.log if name in row] for run in winner.runs])
            axes.plot(steps, values.mean(axis=0), color=f"C{index}", linewidth=1.2, label=winner.method)
            axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=f"C{index}", alpha=0.15, linewidth=0)
        axes.set_title("training loss, without penalties" if key == "loss" else heading(key), fontsize=9)
        axes.set_xlabel("step")
    return _finished(figure)


def _finished(figure: Figure) -> str:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    stream = io.BytesIO()
    figure.savefig(stream, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(stream.getvalue()).decode()
