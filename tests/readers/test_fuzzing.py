"""A seeded part of what support/fuzzing.py does at length."""

import itertools

import fuzzing
import pytest

from robust_jax import UserError


@pytest.mark.parametrize("parser", fuzzing.PARSERS)
def test_any_bytes_give_a_result_or_a_clear_error(parser):
    faults = []
    for name, content, attempt in itertools.islice(fuzzing.trials(parser, seed=0), 60):
        try:
            attempt()
        except Exception as error:
            faults.append((name, content[:300], error))
    assert not faults


def test_a_huge_integer_does_not_crash_cfq_s_parser(tmp_path):
    (path := tmp_path / "dataset.json").write_text(f'[{{"id": {"9" * 5000}}}]')
    with pytest.raises(UserError, match="not CFQ"):
        fuzzing.PARSERS["cfq"][1](path, None)
