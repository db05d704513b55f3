"""Describes how two sets of texts differ: in their words, their lengths, their topics and their formatting."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from robust_jax.evaluation import two_samples

Texts = Sequence[str]

_WORDS, _TOPICS, _TOPIC_WORDS = 12, 8, 6
_SIGNIFICANCE = 0.05
_EXAMPLE_CHARACTERS = 160
_FORMATS = {
    "has a capital letter": r"[A-Z]",
    "has a space before a mark": r"\w [.,!?;:]",
    "has a mark right after a word": r"\w[.,!?;:](\s|$)",
    "ends with a mark": r"[.!?\u3002]\W*$",
    "has HTML": r"</?[a-zA-Z][^<>]*>|&\w+;",
    "has a line break": r"\n",
    "has several spaces in a row": r"\S {2,}\S",
    "has characters beyond ASCII": r"[^\x00-\x7f]",
}
_LEAST_CHANGE = 0.1  # in the share of the texts with a format


def words_and_topics(old: Texts, new: Texts) -> dict[str, list[dict[str, Any]]]:
    from sklearn.feature_extraction.text import CountVectorizer  # slow to import

    counter = CountVectorizer(analyzer=two_samples.as_words, binary=True, min_df=3, dtype=np.float32)
    try:
        present = scipy.sparse.csr_array(counter.fit_transform([*old, *new]))
    except ValueError:  # no word is that common
        return {"words": [], "topics": []}
    names, texts, is_new = counter.get_feature_names_out(), [*old, *new], np.arange(len(old) + len(new)) >= len(old)
    return {"words": _words(present, names, texts, is_new), "topics": _topics(present, names, texts, is_new)}


def lengths(old: Texts, new: Texts) -> tuple[dict[str, float], list[np.ndarray]]:
    """Returns the median numbers of words with a test of them, and each side's numbers."""
    counts = [np.array([len(two_samples.as_words(text)) for text in side]) for side in (old, new)]
    p_value = float(scipy.stats.ks_2samp(*counts, method="asymp").pvalue) if min(map(len, counts)) > 1 else 1.0
    return {"reference": float(np.median(counts[0])), "new": float(np.median(counts[1])), "p_value": p_value}, counts


def formats(old: Texts, new: Texts) -> list[dict[str, Any]]:
    """Returns the habits of typing whose share of the texts has clearly changed."""
    found = []
    for name, pattern in _FORMATS.items():
        counts = [sum(bool(re.search(pattern, text)) for text in side) for side in (old, new)]
        p_value = scipy.stats.fisher_exact([counts, [len(old) - counts[0], len(new) - counts[1]]]).pvalue
        shares = {"reference": counts[0] / len(old), "new": counts[1] / len(new)}
        if p_value < _SIGNIFICANCE / len(_FORMATS) and abs(shares["new"] - shares["reference"]) >= _LEAST_CHANGE:
            found.append({"format": name, **shares})
    return found


def _words(
    present: scipy.sparse.csr_array, names: np.ndarray, texts: Texts, is_new: np.ndarray
) -> list[dict[str, Any]]:
    """Returns the words that have risen and fallen most, as shares of all words so that length does not decide."""
    counts = np.stack([present[side].sum(axis=0) for side in (~is_new, is_new)]).astype(float)
    expected = counts[1].sum() / counts.sum()
    z = (counts[1] - expected * counts.sum(axis=0)) / np.sqrt(counts.sum(axis=0) * expected * (1 - expected) + 1e-12)
    tails = scipy.stats.binom.sf(counts - 1, counts.sum(axis=0), [[1 - expected], [expected]])
    shares, found = counts / [[(~is_new).sum()], [is_new.sum()]], []
    for side, sign in ((1, 1), (0, -1)):
        is_moved = (tails[side] < _SIGNIFICANCE / tails.size) & (shares[side] > 2 * shares[1 - side])
        for word in [word for word in np.argsort(-sign * z, kind="stable") if is_moved[word]][:_WORDS]:
            rows = np.flatnonzero((present[:, [word]].toarray()[:, 0] > 0) & (is_new == side))[:20]
            example = _around(min((texts[row] for row in rows), key=len), names[word])
            found.append(
                {"word": names[word], "reference": shares[0, word], "new": shares[1, word], "example": example}
            )
    return found


def _topics(
    present: scipy.sparse.csr_array, names: np.ndarray, texts: Texts, is_new: np.ndarray
) -> list[dict[str, Any]]:
    """Factors the texts of both sides into topics, and returns those whose share has moved, the most first."""
    from sklearn.decomposition import MiniBatchNMF
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer

    is_content = (present.sum(axis=0) < 0.3 * len(texts)) & ~np.isin(names, [*ENGLISH_STOP_WORDS])
    if (count := min(_TOPICS, len(texts) // 50, int(is_content.sum()) // _TOPIC_WORDS)) < 2:
        return []
    factoring = MiniBatchNMF(count, init="nndsvda", batch_size=len(texts), max_iter=200, tol=1e-2, random_state=0)
    weights = factoring.fit_transform(TfidfTransformer().fit_transform(present[:, np.flatnonzero(is_content)]))
    weights *= np.linalg.norm(factoring.components_, axis=1)
    found = []
    for topic, loadings in enumerate(factoring.components_):
        has_it = weights.argmax(axis=1) == topic
        table = [[(has_it & side).sum(), (~has_it & side).sum()] for side in (~is_new, is_new)]
        if scipy.stats.fisher_exact(table).pvalue < _SIGNIFICANCE / count:
            shares = {"reference": float(has_it[~is_new].mean()), "new": float(has_it[is_new].mean())}
            typical = int(np.argmax(weights[:, topic] * (is_new == (shares["new"] > shares["reference"]))))
            words = names[is_content][np.argsort(-loadings)[:_TOPIC_WORDS]].tolist()
            found.append({"words": words, **shares, "example": _around(texts[typical], words[0])})
    return sorted(found, key=lambda topic: -abs(topic["new"] - topic["reference"]))


def _around(text: str, word: str) -> str:
    start = max(0, min(text.lower().find(word) - _EXAMPLE_CHARACTERS // 2, len(text) - _EXAMPLE_CHARACTERS))
    stop = start + _EXAMPLE_CHARACTERS
    return "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))
