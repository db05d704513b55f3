import os
import time

import helpers
import numpy as np
import pytest

from robust_jax.input_pipeline import token_cache


@pytest.mark.parametrize("ending", ["npz", "tokens"])
def test_tokens_are_cached_by_content(ending, tmp_path, monkeypatch):
    monkeypatch.setenv("ROBUST_JAX_CACHE", str(tmp_path))
    table = helpers.reviews(20).assign(text=lambda t: t["text"] * 2000)

    def cached(rows, settings, value):
        pieces = [({"ids": np.full(40, value)}, {"lengths": np.array([40])})]
        return token_cache.cached_tokens(token_cache.digest_of(rows), settings, lambda: pieces)[0].values["ids"][-1]

    assert (cached(table, "a", 1), cached(table.assign(label="other"), "a", 2)) == (1, 1)
    assert (cached(table[::-1], "a", 3), cached(table, "b", 4)) == (3, 4)
    for path in (tmp_path / "tokens").glob(f"*.{ending}"):
        path.write_bytes(path.read_bytes()[:-60] + bytes(60))
    assert cached(table, "a", 5) == 5


def test_the_cache_is_listed_and_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBUST_JAX_CACHE", str(tmp_path))
    files = {"tokens/old": 100, "features/a/middle": 10, "compiled/new": 0, "data/download": 100}
    for name, days in files.items():
        (path := tmp_path / name).parent.mkdir(parents=True)
        path.write_bytes(bytes(2_000_000))
        os.utime(path, (time.time() - days * 86_400,) * 2)

    def left(*flags):
        helpers.cli("cache", "prune", *flags)
        return [name for name in files if (tmp_path / name).exists()]

    assert helpers.cli("cache", "list").stdout.count("2.00MB") == 4
    assert "--days" in helpers.cli("cache", "prune", status=2).stderr
    assert left("--gigabytes=0", "--dry_run") == [*files]
    assert left("--days=30") == [*files][1:]
    assert left("--gigabytes=0.003") == [*files][2:]
    assert left("--gigabytes=0") == ["data/download"]
