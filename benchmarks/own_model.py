"""Measures the time and memory that `evaluate` adds to a model's own, on 100,000 texts."""

import argparse
import pathlib
import resource
import tempfile
import time

import numpy as np
import pandas as pd

import robust_jax


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=100_000)
    parser.add_argument("--classes", type=int, default=3)
    arguments, generator, own_seconds = parser.parse_args(), np.random.default_rng(0), []
    classes = [f"class {number}" for number in range(arguments.classes)]
    texts = [" ".join(f"w{word}" for word in row) for row in generator.integers(20_000, size=(arguments.texts, 30))]
    rows = pd.DataFrame({"text": texts, "label": generator.choice(classes, len(texts))})
    rows["domain"] = generator.choice(["books", "films", "toys", "music"], len(texts))

    def model(batch: list[str]) -> list[dict[str, float]]:
        started = time.perf_counter()
        shares = generator.dirichlet(np.ones(len(classes)), len(batch)).tolist()
        answers = [dict(zip(classes, row, strict=True)) for row in shares]
        own_seconds.append(time.perf_counter() - started)
        return answers

    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(path := pathlib.Path(folder, "rows.csv"), index=False)
        started, memory = time.perf_counter(), _peak_megabytes()
        robust_jax.evaluate(model, rows.head(100), pathlib.Path(folder, "first"))
        print(f"Imports and a first call: {time.perf_counter() - started:.1f} s, {_peak_megabytes() - memory:.0f} MB.")
        own_seconds.clear()
        started, memory = time.perf_counter(), _peak_megabytes()
        robust_jax.evaluate(model, path, pathlib.Path(folder, "whole"))
        seconds, megabytes = time.perf_counter() - started - sum(own_seconds), _peak_megabytes() - memory
    print(f"{len(texts):,} texts in {len(own_seconds)} calls: {seconds:.1f} s and {megabytes:.0f} MB of our own.")


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    main()
