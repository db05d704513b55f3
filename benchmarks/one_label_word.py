"""Plants a word in half of one label's training rows and half of the other's test rows, and follows the audit.

python benchmarks/one_label_word.py DATA_DIR WORKDIR [DATA_SET ...]
"""

import pathlib
import shlex
import sys

import numpy as np
import pandas as pd

import robust_jax
from robust_jax.cli import main
from robust_jax.cli.arguments import parse
from robust_jax.datasets import loading
from robust_jax.datasets.settings import DataSettings
from robust_jax.tasks import registry  # noqa: F401  (it tells the readers of the tasks)

_MOST_ROWS = 6000


def planted(table: pd.DataFrame, label: str, generator: np.random.Generator) -> pd.DataFrame:
    def with_word(text: str) -> str:
        words = text.split()
        words.insert(generator.integers(len(words) + 1), "zebra")
        return " ".join(words)

    table = table[["text", "label"]].sample(min(len(table), _MOST_ROWS), random_state=0, ignore_index=True)
    is_marked = (table["label"] == label) & (generator.random(len(table)) < 0.5)
    return table.assign(text=table["text"].mask(is_marked, table["text"].map(with_word)))


def follow_the_audit(name: str, data: str, folder: pathlib.Path) -> None:
    splits, generator = loading.load_given_splits(DataSettings(name, data)).splits, np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    for split, label in zip(("test", "train"), sorted({*splits["train"]["label"]}), strict=True):
        planted(splits[split], label, generator).to_csv(folder / f"{split}.csv", index=False)
    first = robust_jax.audit(str(folder / "train.csv"), folder / "audit", test=str(folder / "test.csv"))["findings"][0]
    print(first["title"], first["command"], sep="\n")
    words = [word for word in shlex.split(first["command"])[1:] if not word.startswith("--workdir")]
    main.execute(parse(["robust-jax", *words, f"--workdir={folder / 'sweep'}"]))


if __name__ == "__main__":
    for data_set in sys.argv[3:] or ("sst2", "product_reviews"):
        follow_the_audit(data_set, sys.argv[1], pathlib.Path(sys.argv[2]) / data_set)
