"""Formats one model's scores on its splits as rows of text."""

from collections.abc import Iterator, Mapping
from typing import Any

import tabulate

from robust_jax.compositional import unseen_structures
from robust_jax.datasets.dataset import VALIDATION_SPLITS
from robust_jax.readers.preferences import LONGER
from robust_jax.tasks.identities import AUCS
from robust_jax.tasks.scoring import PERIOD, sign_of

Row = dict[str, str]
_DETECTION = ("auroc", "aupr", "far95", "ks")
_MOST_GROUPS, _MOST_PRINTED_GROUPS = 60, 16
_WIDEST = 120  # characters of a printed table whose headers are not wrapped


def _interval(bounds: list[float] | None) -> str:
    return f"{bounds[0]:.3f} to {bounds[1]:.3f}" if bounds else ""


def is_below(accuracy: float, of_commonest_label: float) -> bool:
    return round(accuracy, 3) < round(of_commonest_label, 3)


def scores(results: Mapping[str, Any]) -> list[Row]:
    metric, rows = results["metrics"][0], []
    for name, split in results["splits"].items():
        numbers = {
            key: f"{value:.4f}" for key, value in split.items() if isinstance(value, float) and key not in _DETECTION
        }
        row, own = {"split": name, "rows": f"{split['count']:,}", metric: numbers.pop(metric)}, split["bootstrap"]
        row["95% interval"] = _interval(own["interval"])
        intervals = {**own.get("intervals", {}), f"worst_group_{metric}": own.get("worst_group_interval")}
        if "gap" in split:
            numbers, intervals["gap"] = {"gap": f"{split['gap']['size']:.3f}"} | numbers, split["gap"]["interval"]
        brackets = {key: f"\n({_interval(bounds)})" for key, bounds in intervals.items() if bounds}
        rows.append(row | {key: number + brackets.get(key, "") for key, number in numbers.items()})
    fullest = sorted(rows, key=lambda row: ("gap" in row, len(row)), reverse=True)
    names = list(dict.fromkeys(key for row in fullest for key in row))
    tested = {key for row in rows if row["split"] not in VALIDATION_SPLITS for key in row}
    names = [name for name in names if name in tested or not (tested and name.startswith("train_weighted"))]
    return [{name.replace("_", " "): row.get(name, "") for name in names} for row in rows]


def detectors(results: Mapping[str, Any]) -> list[Row]:
    detectors = (item for split in results["splits"].values() for item in split.get("detectors", {}).items())
    return [{"detector": name, **{key.upper(): f"{row[key]:.4f}" for key in _DETECTION}} for name, row in detectors]


def abstention(results: Mapping[str, Any]) -> list[Row]:
    return [
        {
            "split": name,
            "risk on validation": f"{row['validation_risk']:.0%}",
            "threshold": f"{row['threshold']:.3f}",
            "answered": f"{row['coverage']:.1%}",
            "of which wrong": "" if row["risk"] is None else f"{row['risk']:.1%}",
        }
        for name, split in results["splits"].items()
        for row in split.get("abstention", ())
    ]


def groups(results: Mapping[str, Any]) -> dict[str, list[Row]]:
    """Returns a table of the worst groups for each split and grouping, by title."""
    metric, tables = results["metrics"][0], dict[str, list[Row]]()
    for name, split in results["splits"].items():
        for rule, groups in {"group": split["groups"], **split.get("breakdowns", {})}.items():
            worst = _worst(rule, groups, metric, sign_of(metric, results))
            cut = f": the worst {len(worst)} of {len(groups)}" if len(worst) < len(groups) else ""
            bounds = {"group": split["bootstrap"].get("groups"), **split["bootstrap"].get("breakdowns", {})}.get(rule)
            title = f"{rule} (group)" if rule in ("rows", metric) else rule
            fewest = 1 if rule in (unseen_structures.RULE, unseen_structures.EACH) else 2
            if len(worst) >= fewest and (rule != PERIOD or groups.keys() != split["groups"].keys()):
                tables[f"{name} by {rule}{cut}"] = [
                    {title: group, "rows": f"{groups[group]['count']:,}", metric: f"{groups[group][metric]:.4f}"}
                    | ({"95% interval": _interval(bounds[group])} if bounds else {})
                    for group in worst
                ]
        if aucs := split.get("identity_aucs"):
            tables[f"{name}: AUCs by identity"] = [
                {"identity": identity, "rows": f"{own['count']:,}"}
                | {key.replace("_", " "): f"{own[key]:.4f}" if key in own else "" for key in AUCS}
                for identity, own in sorted(aucs.items(), key=lambda item: item[1].get("bpsn_auc", 1))[:_MOST_GROUPS]
            ]
    return tables


def _worst(rule: str, groups: Mapping[str, Mapping[str, float]], metric: str, sign: int) -> list[str]:
    if rule == unseen_structures.EACH:  # these are many and small, so the number of errors says more than their share
        return sorted(groups, key=lambda name: groups[name]["count"] * (groups[name][metric] - 1))[
            :_MOST_PRINTED_GROUPS
        ]
    return sorted(groups, key=lambda name: sign * groups[name][metric])[:_MOST_GROUPS]


def notes(results: Mapping[str, Any]) -> list[str]:
    splits = results["splits"]
    references = {split["gap"]["to"] for split in splits.values() if "gap" in split}
    own_notes = [f"A gap is how much worse a score is than that of {name}." for name in sorted(references)]
    own_notes += [f"{name}: {signature}" for name, signature in results.get("signatures", {}).items()]
    if "tok:char" in results.get("signatures", {}).get("bleu", ""):
        own_notes.append(
            "BLEU counts characters here. For Japanese and Korean, the extra `mecab` makes it count words."
        )
    own_notes += _below_commonest(results)
    for name, split in {**splits, "anomalies": next(iter(splits.values())).get("anomalies", {})}.items():
        if count := split.get("truncated"):
            own_notes.append(f"{count:,} rows of {name} are longer than the model's limit, and were cut to it.")
    return own_notes + [f"{name}: {note}" for name, data in results.get("data", {}).items() for note in data["notes"]]


def _below_commonest(results: Mapping[str, Any]) -> Iterator[str]:
    """Yields warnings. A run knows the commonest label of its training rows, and an evaluation each test set's."""
    for name, split in results["splits"].items():
        of_training = results.get("majority_accuracy", {}).get(name)
        share = split.get("commonest", {}).get("share", 0) if of_training is None else of_training
        if share < 1 and is_below(split.get("accuracy", 1), share):
            label = "its commonest label" if of_training is None else "the commonest training label"
            yield f"Warning: the accuracy on {name} is below {share:.3f}, which always giving {label} would have."


def as_text(results: Mapping[str, Any]) -> str:
    def grid(rows: list[Row]) -> str:
        plain = tabulate.tabulate(rows, "keys", disable_numparse=True)
        if max(map(len, plain.splitlines())) <= _WIDEST:
            return plain
        return tabulate.tabulate(rows, "keys", disable_numparse=True, maxheadercolwidths=12)

    grids = [grid(rows) for rows in (scores(results), detectors(results)) if rows]
    tested = {name: split for name, split in results["splits"].items() if name not in VALIDATION_SPLITS}
    for title, rows in groups({**results, "splits": tested or results["splits"]}).items():
        if (
            title.endswith((" by group", f" by {LONGER}", f" by {unseen_structures.RULE}"))
            and len(rows) <= _MOST_PRINTED_GROUPS
        ):
            grids.append(f"{title}\n{grid(rows)}")
    return "\n".join(["\n\n".join(grids), *notes(results)])
