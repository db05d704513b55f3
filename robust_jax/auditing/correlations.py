"""Words and surface measures that lean to a label."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from robust_jax.auditing.subject import Finding, Subject
from robust_jax.bias_models import ngrams, views

FEWEST_ROWS = 5
_LISTED = 200  # for each field and label
_RARE_VALUE = 20  # rarer values are merged, since the chi-squared test overstates them
_SIGNIFICANCE = 1e-4  # for each of about twenty measures
_LEAST_EFFECT = 0.005
_WORD_FINDINGS = 3  # for each field


def token_table(
    phrases: ngrams.Ngrams, counts: np.ndarray, names: list[str], prior: np.ndarray, tests: int
) -> pd.DataFrame:
    """A row for each n-gram, with the label that it leans to most."""
    z, rows = ngrams.z_scores(counts, prior), np.arange(len(counts))
    best, totals = z.argmax(axis=1), np.maximum(counts.sum(axis=1), 1)
    pmi = np.log2(np.maximum(counts[rows, best], 1e-9) / totals / prior[best])
    columns = {"token": phrases.names, "label": np.array(names)[best], "z": z[rows, best], "count": totals.astype(int)}
    columns |= {"share": counts[rows, best] / totals, "pmi": pmi, "lmi": counts[rows, best] * pmi / totals.sum()}
    table = pd.DataFrame({**columns, "significant": ngrams.significant(counts, prior, tests)[rows, best]})
    return table[totals >= FEWEST_ROWS]


def listed(tokens: pd.DataFrame) -> list[dict[Any, Any]]:
    strongest = tokens.sort_values("z", ascending=False, kind="stable").groupby(["field", "label"]).head(_LISTED)
    return strongest[["field", "token", "label", "z", "significant", "count", "share", "pmi", "lmi"]].to_dict("records")


def words(subject: Subject) -> tuple[pd.DataFrame, list[Finding]]:
    classes, names = pd.factorize(subject.table["label"], sort=True)
    sizes = np.bincount(classes, subject.counted)
    classes, names, sizes = (
        np.where(sizes[classes] > 0, np.cumsum(sizes > 0)[classes] - 1, 0),
        names[sizes > 0],
        sizes[sizes > 0],
    )
    by_field = {field: ngrams.find_ngrams(subject.table[field], min_rows=FEWEST_ROWS) for field in subject.fields}
    tests, tables, findings = sum(len(phrases.names) for phrases in by_field.values()) * len(names), [], []
    for field, phrases in by_field.items():
        counts = ngrams.label_counts(phrases.present, classes, subject.counted)
        table = token_table(phrases, counts, list(names), ngrams.null_prior(sizes), tests).assign(field=field)
        rates = counts[table.index] / sizes
        table["effect"] = (rates.max(axis=1) - rates.min(axis=1)) / len(names)
        tables.append(table)
        taken: list[str] = []
        for row in (
            table[table["significant"]]
            .sort_values(["effect", "count"], ascending=False, kind="stable")
            .head(50)
            .itertuples()
        ):
            token = str(row.token)
            if len(taken) < _WORD_FINDINGS and not {*token.split()} & {*" ".join(taken).split()}:
                taken.append(token)
                findings.append(_word_finding(subject, row, phrases.present[:, [row.Index]].toarray()[:, 0] > 0))
    return pd.concat(tables, ignore_index=True), findings


def _word_finding(subject: Subject, row: Any, present: np.ndarray) -> Finding:
    is_label = (subject.table["label"] == row.label).to_numpy()
    title = f"“{row.token}” in {row.field} points to {row.label}"
    base_rate = is_label[subject.counted].mean()
    detail = f"{row.share:.0%} of the {row.count:,} rows with it are {row.label}, against {base_rate:.0%} of all"
    detail += f" (z = {row.z:.1f})."
    values = np.where(present, f"with {row.token}", f"without {row.token}")
    return Finding(
        "token",
        title,
        detail,
        row.effect,
        values,
        present == is_label,
        subject.examples(present & is_label),
        token=row.token,
    )


def measures(subject: Subject) -> tuple[list[dict[str, Any]], list[Finding]]:
    """Every measure's effect, and a finding for each that is significant."""
    table, rows, findings = subject.table, [], []
    for kind in ("negation", "length", "style", *["overlap"] * ("text_pair" in table)):
        for name, raw in views.MEASURES[kind](table, "").items():
            values = views.binned(raw).astype("str")
            values = values.where(values.map(values[subject.counted].value_counts()) >= _RARE_VALUE, "other")
            counts = pd.crosstab(values[subject.counted], table["label"][subject.counted])
            rates = counts / counts.sum()
            effect, tested = (rates.max(axis=1).sum() - 1) / counts.shape[1], counts[counts.sum(axis=1) >= _RARE_VALUE]
            tested = tested.loc[:, tested.sum() > 0]
            flagged = min(tested.shape) > 1 and scipy.stats.chi2_contingency(tested).pvalue < _SIGNIFICANCE
            rows.append({"kind": kind, "measure": name, "effect": float(effect), "significant": bool(flagged)})
            if flagged and effect >= _LEAST_EFFECT:
                findings.append(_measure_finding(subject, kind, str(name), values, counts, effect))
    return rows, findings


def _measure_finding(
    subject: Subject, kind: str, name: str, values: pd.Series, counts: pd.DataFrame, effect: float
) -> Finding:
    prior = (counts.sum() / counts.sum().sum()).to_numpy()
    place, side = np.unravel_index(ngrams.z_scores(counts.to_numpy(), prior).argmax(), counts.shape)
    value, label, total = counts.index[place], counts.columns[side], counts.iloc[place].sum()
    share = counts.iloc[place, side] / total
    where = {"True": "that holds", "False": "that does not hold"}.get(value, f"it is “{value}”")
    detail = f"Where {where}, {share:.0%} of {total:,} rows are {label}, against {prior[side]:.0%} of all."
    leaning = values.map((counts / counts.sum()).idxmax(axis=1)).fillna(label)
    agrees = (leaning == subject.table["label"]).to_numpy()
    examples = subject.examples(((values == value) & (subject.table["label"] == label)).to_numpy())
    return Finding(
        kind, f"{kind.capitalize()}: {name}", detail, effect, ("suggests " + leaning).to_numpy(), agrees, examples
    )
