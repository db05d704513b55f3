"""Finds the words and surface measures that correlate with a label."""

import collections
import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
import scipy

from robust_jax.shortcuts import ngrams, shift, views
from robust_jax.shortcuts.subject import Finding, Subject

FEWEST_ROWS = 5
_LISTED = 200  # for each field and label
_RARE_VALUE = 20  # rarer values are merged, since the chi-squared test overstates them
_SIGNIFICANCE = 1e-4  # for each of about twenty measures
_LEAST_EFFECT = 0.005
_WORD_FINDINGS = 3  # for each field
_CANDIDATES = 50  # whose cost is measured, by each of three statistics
_LONGEST_UNSPACED = 4  # characters of an n-gram, in a script without spaces
_NEARLY = 0.95


def token_table(
    phrases: ngrams.Ngrams, counts: np.ndarray, names: list[str], prior: np.ndarray, tests: int
) -> pd.DataFrame:
    """Returns a table of each n-gram's statistics, for the label that it leans to most."""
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


def cues(subject: Subject) -> tuple[pd.DataFrame, list[dict[str, Any]], list[Finding]]:
    """Returns every n-gram's and every measure's statistics, and findings for those that are significant."""
    classes, names = pd.factorize(subject.table["label"], sort=True)
    sizes = np.bincount(classes, subject.counted)
    classes, names = np.where(sizes[classes] > 0, np.cumsum(sizes > 0)[classes] - 1, 0), names[sizes > 0]
    tokens, present = _words(subject, classes, list(names))
    labels = names.get_indexer(pd.Index(tokens["label"]))
    links = shift.links(subject, classes, present, labels)
    tokens["spread"], tokens["differs"] = (links.spread, links.differs) if links else (0.0, False)
    suspects = tokens[tokens["significant"] | tokens["differs"]]
    leaders = [suspects[key].nlargest(_CANDIDATES).index for key in ("effect", "z", "spread")]
    strongest = np.unique(np.concatenate(leaders))
    # A phrase that only repeats what one of its words says would take a part of that word's weight.
    is_word = tokens["words"].map(len) == 1
    explained = [i for i in strongest if _is_explained(tokens.loc[i], suspects)]
    candidates = np.setdiff1d(strongest, explained)
    features = np.setdiff1d(np.union1d(np.flatnonzero(is_word), strongest), explained)
    reliance = functools.cache(lambda: shift.Reliance(subject, classes, present[:, features]))
    costs = {
        i: reliance().of_word(int(np.searchsorted(features, i)), labels[i], tokens["spread"][i] / 2)
        * (links.discount[i] if links else 1)
        for i in candidates
    }
    taken: dict[str, list[set[str]]] = collections.defaultdict(list)
    chosen = []
    for i in sorted(costs, key=lambda i: (-round(costs[i], 3), -tokens["effect"][i])):
        row = tokens.loc[i]
        if len(taken[row["field"]]) < _WORD_FINDINGS and not any(one & {*row["words"]} for one in taken[row["field"]]):
            taken[row["field"]].append({*row["words"]})
            chosen.append(i)
    findings = [
        _word_finding(subject, row, present[:, [i]].toarray()[:, 0] > 0, costs[i], links.describe(i) if links else "")
        for i, row in tokens.loc[chosen].sort_values(["effect", "count"], ascending=False).iterrows()
    ]
    described, flagged = measures(subject)
    return tokens, described, findings + [_with_cost(subject, classes, one, reliance()) for one in flagged]


def _words(subject: Subject, classes: np.ndarray, names: list[str]) -> tuple[pd.DataFrame, scipy.sparse.csr_array]:
    """Returns the statistics of each field's n-grams, and a matrix [row, n-gram] of where they occur."""
    sizes, by_field = np.bincount(classes, subject.counted), {}
    for field in subject.fields:
        longest = _LONGEST_UNSPACED if ngrams.is_unspaced(subject.table[field]) else 2
        by_field[field] = ngrams.find_ngrams(subject.table[field], 1, longest, FEWEST_ROWS)
    tests, tables, columns = sum(len(phrases.names) for phrases in by_field.values()) * len(names), [], []
    for field, phrases in by_field.items():
        counts = ngrams.label_counts(phrases.present, classes, subject.counted)
        table = token_table(phrases, counts, names, ngrams.null_prior(sizes), tests).assign(field=field)
        rates = counts[table.index] / sizes
        table["effect"] = (rates.max(axis=1) - rates.min(axis=1)) / len(names)
        tables.append(table.assign(words=table["token"].map(str.split), token=table["token"].map(ngrams.as_written)))
        columns.append(phrases.present[:, table.index.to_numpy()])
    return pd.concat(tables, ignore_index=True), scipy.sparse.hstack(columns, "csr")


def _is_explained(phrase: Any, suspects: pd.DataFrame) -> bool:
    """Tells whether a part of the phrase leans to its label clearly more surely, or a longer phrase as surely."""
    others = suspects[(suspects["field"] == phrase["field"]) & (suspects["label"] == phrase["label"])]
    others = others[(others["z"] >= _NEARLY * phrase["z"]) & (others.index != phrase.name)]
    return any(
        {*words} > {*phrase["words"]} or ({*words} < {*phrase["words"]} and _NEARLY * z > phrase["z"])
        for words, z in zip(others["words"], others["z"], strict=True)
    )


def _word_finding(subject: Subject, row: Any, present: np.ndarray, cost: float, of_domains: str) -> Finding:
    token, label = row["token"], row["label"]
    is_label = (subject.table["label"] == label).to_numpy()
    claim = f"points to {label}" if row["significant"] else "points to different labels in different domains"
    base_rate = is_label[subject.counted].mean()
    detail = f"{row['share']:.0%} of the {row['count']:,} rows with it are {label}, against {base_rate:.0%} of all"
    detail += f" (z = {row['z']:.1f}).{of_domains}"
    values, examples = np.where(present, f"with {token}", f"without {token}"), subject.examples(present & is_label)
    title = f"“{token}” in {row['field']} {claim}"
    own: dict[str, Any] = {"token": token, "words": len(row["words"]), "field": row["field"], "label": label}
    return Finding("token", title, detail, row["effect"], values, present == is_label, examples, cost=cost, **own)


def _with_cost(subject: Subject, classes: np.ndarray, finding: Finding, reliance: shift.Reliance) -> Finding:
    """Returns a measure's finding with its cost. Domains are compared on the label that it suggests most often."""
    values = pd.factorize(finding.values)[0]
    is_commonest = values == np.bincount(values).argmax()
    rates = np.bincount(classes, is_commonest & subject.counted) / np.bincount(classes, subject.counted)
    present = scipy.sparse.csr_array(1.0 * is_commonest[:, None])
    links = shift.links(subject, classes, present, np.array([rates.argmax()]))
    return dataclasses.replace(finding, cost=reliance.of_measure(values) * (links.discount[0] if links else 1))


def measures(subject: Subject) -> tuple[list[dict[str, Any]], list[Finding]]:
    """Returns every surface measure's effect, and a finding for each that is significant."""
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
    suggested = ("suggests " + leaning).to_numpy()
    return Finding(kind, f"{kind.capitalize()}: {name}", detail, effect, suggested, agrees, examples)
