"""Builds the plain baselines on TF-IDF, for labelled texts and for preferences."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression


def tf_idf_inputs(splits: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """Returns each split's TF-IDF features, from one vectorizer for each text field, fitted on `train`."""
    train = splits["train"]
    fitted = {field: TfidfVectorizer().fit(train[field]) for field in ("text", "text_pair") if field in train}
    return {name: scipy.sparse.hstack([one.transform(t[f]) for f, one in fitted.items()]) for name, t in splits.items()}


def bradley_terry(train: pd.DataFrame) -> Callable[[pd.DataFrame], np.ndarray]:
    """Fits a reward on the answers' words and word pairs. Its result says which pairs it gets right, a draw as half."""
    from robust_jax.readers.preferences import answers_of

    chosen, rejected = answers_of(train)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(chosen + rejected)

    def differences(table: pd.DataFrame) -> scipy.sparse.csr_matrix:
        first, second = map(words.transform, answers_of(table))
        return first - second

    both = scipy.sparse.vstack([differences(train), -differences(train)])
    model = LogisticRegression(fit_intercept=False).fit(both, np.repeat([1, 0], len(train)))
    return lambda table: np.heaviside(model.decision_function(differences(table)), 0.5)
