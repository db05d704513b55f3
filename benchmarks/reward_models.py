"""Scores a reward model beside length and TF-IDF, on several draws of a data set's splits.

python benchmarks/reward_models.py DATA_DIR WORKDIR [KEY=VALUE ...]
"""

import pathlib
import sys

import pandas as pd
from tf_idf import bradley_terry

import robust_jax
from robust_jax.datasets import loading
from robust_jax.datasets.settings import DataSettings

_DRAWS = 5


def scores(keys: dict[str, str], draw: int, folder: pathlib.Path) -> dict[str, float]:
    results = robust_jax.train(robust_jax.default_config({**keys, "data.seed": draw, "seed": draw}), folder / str(draw))
    splits = loading.load_dataset(DataSettings(keys["data.name"], keys["data.dir"], seed=draw)).splits
    test, tf_idf = results["splits"]["test"], float(bradley_terry(splits["train"])(splits["test"]).mean())
    own = {"validation": results["splits"]["validation"]["accuracy"], "test": test["accuracy"]}
    own |= {f"{side} longer": one["accuracy"] for side, one in test["breakdowns"]["longer"].items()}
    return own | {"longer wins": test["longer_wins"], "tf-idf": tf_idf, "gain": test["accuracy"] - tf_idf}


def main(data: str, folder: str, *changes: str) -> None:
    keys = {"data.name": "hh_harmless", "data.dir": data} | dict(change.split("=", 1) for change in changes)
    table = pd.DataFrame([scores(keys, draw, pathlib.Path(folder)) for draw in range(_DRAWS)])
    print(table.agg(["mean", "std"]).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
