import numpy as np
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from robust_jax.input_pipeline import terms
from robust_jax.input_pipeline.encoded import Ragged

TEXT = st.lists(st.integers(0, 4), max_size=8)


def matrix(fitted, tokens):
    values, rows = fitted.annotate(tokens).values, np.repeat(np.arange(len(tokens.lengths)), tokens.lengths)
    shape = len(tokens.lengths), len(fitted)
    each = (scipy.sparse.coo_array((values[f"{k}_weights"], (rows, values[f"{k}_terms"])), shape) for k in terms.KINDS)
    return sum(each).toarray()


@given(st.lists(TEXT, min_size=1, max_size=6).filter(any), st.lists(TEXT, min_size=1, max_size=4))
def test_the_weights_are_scikit_learn_s(train, test):
    """Each training row comes twice, so that every bigram is kept."""
    train = train * 2
    theirs = TfidfVectorizer(token_pattern=r"\d", ngram_range=(1, 2), sublinear_tf=True).fit(map(str, train))
    theirs.idf_ = theirs.idf_**0.5
    fitted = terms.Terms.from_json(terms.Terms.fit(Ragged.of(ids=train), "abcde", 100).as_json())
    ours, expected = matrix(fitted, Ragged.of(ids=train + test)), theirs.transform(map(str, train + test)).toarray()
    np.testing.assert_allclose(ours @ ours.T, expected @ expected.T, atol=1e-6)


def test_a_pair_s_terms_know_what_the_other_text_has(monkeypatch):
    monkeypatch.setattr(terms, "_TOKENS_PER_PIECE", 4)
    tokens = Ragged.of(ids=[[1, 2, 3, 2, 3, 4], [2, 1]], types=[[0, 0, 0, 1, 1, 1], [0, 1]])
    values = terms.Terms.fit(tokens, "abcde", 100).annotate(tokens).values
    assert values["word_shared"].tolist() == [0, 1, 1, 1, 1, 0, 0, 0]
    assert values["bigram_shared"].tolist() == [0, 0, 1, 0, 1, 0, 0, 0]
    assert len(set(values["word_terms"][[1, 3, 6]])) == 3


def test_the_commonest_terms_are_kept():
    fitted = terms.Terms.fit(Ragged.of(ids=[[1], [1], [1], [2], [3], [3]]), "abcde", 2)
    assert matrix(fitted, Ragged.of(ids=[[1], [2], [3]])).sum(axis=1).tolist() == [1, 0, 1]


def test_words_that_begin_alike_share_a_stem():
    tokens = Ragged.of(ids=[[0], [1], [2], [2]])
    rows = matrix(terms.Terms.fit(tokens, ["loved", "lovely", "low"], 100), tokens)
    assert (rows[0] @ rows[1:3].T > 0).tolist() == [True, False]
