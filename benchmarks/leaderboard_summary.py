"""Stores what the leaderboard's page needs of a finished column, in docs/leaderboard/, under its folder's name.

python benchmarks/leaderboard_summary.py runs/leaderboard/fever --data=DIR
"""

import dataclasses
import json
import pathlib
import statistics
import subprocess
from typing import TYPE_CHECKING, Any

import pandas as pd
import scipy
from absl import app, flags
from leaderboard_floors import floors

from robust_jax.cli import process

if TYPE_CHECKING:
    from robust_jax.reports.collect import Comparison, Winner
    from robust_jax.reports.differences import ByScore

_STORED = pathlib.Path(__file__).parents[1] / "docs/leaderboard"
_METRICS = ("accuracy", "worst_group_accuracy")
_WITH_THE_BATCHES_OF = {"groups": "balanced_erm", "environments": "domain_balanced_erm"}


def baseline_of(winner: "Winner") -> str:
    """Returns the ERM that draws its batches as the method does. Inferred groups are the method's own work."""
    from robust_jax.config import schema
    from robust_jax.experiment import record

    method = schema.method_of(record.config_of(record.of_run(winner.runs[0].folder)).values)
    baseline = "erm" if method.inferred else _WITH_THE_BATCHES_OF.get(method.algorithm.needs or "", "erm")
    return "erm" if baseline == winner.method else baseline


def paired_with(comparison: "Comparison", baselines: dict[str, str]) -> "ByScore":
    """Returns each method's differences from its own baseline."""
    from robust_jax.reports import differences

    by_score: ByScore = {}
    for baseline in dict.fromkeys(baselines.values()):
        winners = [one for one in comparison.winners if baseline in (one.method, baselines[one.method])]
        for key, own in differences.paired(dataclasses.replace(comparison, baseline=baseline, winners=winners)).items():
            by_score.setdefault(key, {}).update(own)
    return by_score


def rows_of(comparisons: list["Comparison"], summary: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Returns each method's figures under one rule. The `comparisons` are those of the left-out domains."""
    from robust_jax.reports import differences

    baselines = {winner.method: baseline_of(winner) for winner in comparisons[0].winners}
    rows: dict[str, dict[str, Any]] = {}
    for comparison in comparisons:
        for winner in comparison.winners:
            row = rows.setdefault(winner.method, {"uses": winner.uses, "baseline": baselines[winner.method]})
            row.setdefault("settings", {})[comparison.test_environment] = winner.runs[0].trial.setting
    paired = differences.averaged([paired_with(comparison, baselines) for comparison in comparisons])
    verdicts = differences.verdicts(paired, comparisons[0])
    for line in summary.to_dict("records"):
        key, method = f"{line['split']}/{line['metric']}", line["method"]
        figures = {name: line[name] for name in ("mean", "stderr", "seeds")}
        if line["split"] == "test" and (verdict := verdicts.get(key, {}).get(method)):
            by_seed = paired[key][method].difference.observed
            figures |= {
                "delta": verdict.delta,
                "margin": (verdict.delta_high - verdict.delta_low) / 2,
                "p_holm": verdict.p_holm,
            }
            figures["seeds_margin"] = scipy.stats.t.ppf(0.975, len(by_seed) - 1) * scipy.stats.sem(by_seed)
        rows[method][key] = {name: round(figure, 4) for name, figure in figures.items()}
    return rows


def summarise(folder: pathlib.Path, data: str) -> dict[str, Any]:
    from robust_jax.experiment import record
    from robust_jax.reports.collect import collect
    from robust_jax.sweeps import manifest

    found, benchmarks = collect(folder), manifest.read(folder)
    if found.finished + len(found.failures) < found.planned:
        raise app.UsageError(f"{folder} has not finished.")
    table = pd.read_csv(folder / "summary.csv", dtype={"test_environment": "str"})
    table = table[table["metric"].isin(_METRICS) & (table["test_environment"].fillna("average") == "average")]
    each = [floors(one.config.values | {"data.dir": data}) for one in benchmarks]
    return {
        "device": record.of_run(found.comparisons[0].winners[0].runs[0].folder)["devices"]["kind"],
        "data_hashes": benchmarks[0].data_hashes,
        "runs": found.finished,
        "failures": found.failures,
        "floors": {
            name: {key: round(statistics.fmean(one[name][key] for one in each), 4) for key in own}
            for name, own in each[0].items()
        },
        "rules": {
            rule: rows_of([one for one in found.comparisons if one.rule.name == rule], own)
            for rule, own in table.groupby("selection", sort=False)
        },
    }


def as_json(summary: dict[str, Any]) -> str:
    """Returns the summary as JSON with a line for each method, so that a diff reads well."""
    rules = ",\n".join(
        f"{json.dumps(rule)}: {{\n" + ",\n".join(json.dumps({m: row})[1:-1] for m, row in rows.items()) + "\n}"
        for rule, rows in summary.pop("rules").items()
    )
    return f'{json.dumps(summary, indent=1)[:-2]},\n "rules": {{\n{rules}\n}}}}\n'


def main(arguments: list[str]) -> None:
    process.set_up()
    head = ["git", "rev-parse", "--short", "HEAD"]
    commit = flags.FLAGS.commit or subprocess.check_output(head, cwd=_STORED.parent, text=True).strip()
    for folder in map(pathlib.Path, arguments[1:]):
        summary = {"commit": commit, **summarise(folder, flags.FLAGS.data)}
        (_STORED / f"{folder.name}.json").write_text(as_json(summary))


if __name__ == "__main__":
    flags.DEFINE_string("data", None, "The folder with the catalogue's data sets.", required=True)
    flags.DEFINE_string("commit", "", "The commit that made the runs. Unset, it is the one that is checked out.")
    app.run(main)
