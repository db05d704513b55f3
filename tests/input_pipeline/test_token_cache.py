import helpers
import numpy as np

from robust_jax.input_pipeline import token_cache


def test_tokens_are_cached_by_content(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBUST_JAX_CACHE", str(tmp_path))
    table = helpers.reviews(20).assign(text=lambda t: t["text"] * 2000)

    def cached(rows, settings, value):
        return token_cache.cached(rows, settings, lambda: {"x": np.array(value)})["x"]

    assert (cached(table, "a", 1), cached(table.assign(label="other"), "a", 2)) == (1, 1)
    assert (cached(table[::-1], "a", 3), cached(table, "b", 4)) == (3, 4)
    for path in (tmp_path / "tokens").iterdir():
        path.write_bytes(path.read_bytes()[:50])
    assert cached(table, "a", 5) == 5
