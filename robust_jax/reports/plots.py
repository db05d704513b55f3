"""The figures of a sweep's report."""

from typing import Any

import numpy as np
import pandas as pd

from robust_jax.reports import pages
from robust_jax.reports.collect import Comparison, Winner
from robust_jax.reports.layout import Column, Table, heading

_MOST_CURVES = 10  # as many as there are colours
_INCHES_PER_METHOD = 0.3
_COLOURS = ("0.5", "C0", "C1")


def shift(table: Table) -> str | None:
    """Plots each method's scores by seed, in and out of distribution, and its difference from the baseline."""
    if not table.judged:
        return None
    first, block, methods = table.first, table.judged[0].block, table.methods
    inside = f"{first.data['in_distribution']}/{first.metric}"
    keys = dict.fromkeys(key for key in (inside, *(column.key for column in table.judged)) if block.cells.get(key))
    compared = [column for column in table.judged if any(cell.verdict for cell in column.cells.values())]
    with pages.drawing(1 + len(compared), 3.1, 1.2 + _INCHES_PER_METHOD * len(methods)) as picture:
        for index, key in enumerate(keys):
            cells, offset = block.cells[key], 0.22 * (index - (len(keys) - 1) / 2)
            points = [(x, methods.index(method) + offset) for method in cells for x in cells[method].by_seed.values()]
            style = {"color": _COLOURS[index], "marker": "osD"[index], "s": 16, "alpha": 0.75}
            picture.axes[0].scatter(*np.reshape(points, (-1, 2)).T, label=heading(key), linewidths=0, **style)
        picture.axes[0].set_xlabel(
            ("each seed" if first.rule.name else "score") + ", averaged over the domains" * table.by_domain
        )
        for axes, column in zip(picture.axes[1:], compared, strict=True):
            _intervals(axes, column, methods, _COLOURS[list(keys).index(column.key)])
            axes.set_xlabel(f"{heading(column.key)},\nless that of {first.baseline}")
        for axes in picture.axes:
            axes.set_yticks(range(len(methods)), methods if axes is picture.axes[0] else [""] * len(methods))
            axes.set_ylim(len(methods) - 0.5, -0.5)
            axes.set_axisbelow(True)
            axes.grid(axis="y", color="0.92")
            axes.locator_params(axis="x", nbins=4)
    return picture.source


def _intervals(axes: Any, column: Column, methods: list[str], colour: str) -> None:
    """Draws each method's difference from the baseline with its interval. The point is filled if it is significant."""
    axes.axvline(0, color="0.5", linewidth=0.8)
    for method, cell in column.cells.items():
        if verdict := cell.verdict:
            row = methods.index(method)
            axes.plot([verdict.delta_low, verdict.delta_high], [row, row], color=colour, linewidth=1.2)
            axes.plot(verdict.delta, row, "o", color=colour, markerfacecolor=colour if verdict.holds else "white")


def curves(comparison: Comparison) -> list[str]:
    winners = [winner for winner in comparison.winners if "loss" in winner.runs[0].log[0]]  # a prompt has none
    pieces = (winners[first : first + _MOST_CURVES] for first in range(0, len(winners), _MOST_CURVES))
    return [_curves(comparison, piece) for piece in pieces]


def _curves(comparison: Comparison, winners: list[Winner]) -> str:
    """Plots the loss and the scores over steps, as means over seeds in a band from the lowest to the highest."""
    logs = [winner.runs[0].log for winner in winners]
    minor = ("train_weighted_", "macro_") if comparison.metric != "macro_f1" else "train_weighted_"
    main = (key for key in comparison.columns if not key.partition("/")[2].startswith(minor))
    keys = ["loss", *(key for key in main if all(sum(key in row for row in log) > 1 for log in logs))][:4]
    with pages.drawing(len(keys), 2.8 if len(keys) > 1 else 4, 2.9) as picture:
        for axes, key in zip(picture.axes, keys, strict=True):
            for index, winner in enumerate(winners):
                # A penalty can be thousands of times the risk, which is the part that methods have in common.
                name = "risk" if key == "loss" and "risk" in winner.runs[0].log[0] else key
                seeds = [{row["step"]: row[name] for row in run.log if name in row} for run in winner.runs]
                values = pd.DataFrame(seeds).sort_index(axis=1)  # under `patience` they end at different steps
                axes.plot(values.mean(), color=f"C{index}", linewidth=1.2, label=winner.method)
                axes.fill_between(values.columns, values.min(), values.max(), color=f"C{index}", alpha=0.15, lw=0)
            axes.set_title("training loss, without penalties" if key == "loss" else heading(key), fontsize=9)
            axes.set_xlabel("step")
    return picture.source
