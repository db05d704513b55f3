"""A seeded part of what support/fuzzing.py does at length."""

import itertools

import fuzzing
import pytest


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_any_bytes_give_a_result_or_a_clear_error(parser):
    faults = []
    for name, content, attempt in itertools.islice(fuzzing.trials(parser, seed=0), 60):
        try:
            attempt()
        except Exception as error:
            faults.append((name, content[:300], error))
    assert not faults
