"""Measures `shift` and the guarantees of `predict`, with the default model, on ordered pairs of review domains."""

import argparse
import collections
import dataclasses
import functools
import itertools
import pathlib
import tempfile
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy
import tabulate

import robust_jax
from robust_jax.datasets.loading import load_given_splits
from robust_jax.datasets.settings import DataSettings
from robust_jax.evaluation import guarantees, predict, two_samples
from robust_jax.evaluation.history import History
from robust_jax.evaluation.outside.python_model import PythonModel
from robust_jax.evaluation.shift.diagnosis import SIGNIFICANCE, Diagnosis
from robust_jax.readers.in_memory import as_source
from robust_jax.tasks import intervals
from robust_jax.tasks.metrics import ACCURACY

Figures = Iterator[tuple[str, float]]

_DOMAINS = "books,kitchen_housewares,MR,electronics,baby,imdb"
_SPLITS, _SAME_TRIALS, _LABELS = 200, 25, 150


@dataclasses.dataclass
class Source:
    """Holds a domain's run, as a function that has every text's answer already."""

    model: PythonModel
    train: pd.DataFrame
    held_out: pd.DataFrame
    unseen: pd.DataFrame  # the domain's own test file
    generator: np.random.Generator

    def diagnosis(self, new: pd.DataFrame, held_out: pd.DataFrame | None = None) -> Diagnosis:
        held_out = (self.held_out if held_out is None else held_out).reset_index(drop=True)
        source = pd.concat([held_out, self.train], ignore_index=True)
        return Diagnosis(self.model, new.assign(label="").reset_index(drop=True), held_out, source)

    def stops(self, new: pd.DataFrame, known: pd.DataFrame) -> bool:
        try:
            predict.predict(
                self.model, predict.Request(as_source(new, "new"), validation=as_source(known, "known"), sets=0.9)
            )
        except robust_jax.UserError as error:
            assert "shifted" in str(error)
            return True
        return False

    def promises(self, known: pd.DataFrame | None, new: pd.DataFrame, size: int, where: str) -> Figures:
        """Calibrates on `known`, or on so many of the new rows, and checks the promises on the others."""
        scored = self.model.score(pd.concat([known, new], ignore_index=True))
        assert scored.logits is not None
        own = guarantees.nonconformity(scored.logits[:, 0])[np.arange(len(scored.logits)), scored.targets]
        confidence, right = scored.confidence(1), scored.predictions["accuracy"].to_numpy()
        for _ in range(_SPLITS if known is None else 1):
            order = self.generator.permutation(len(own)) if known is None else np.arange(len(own))
            fitted, tested = order[:size], order[size:]
            yield (
                f"coverage of 90% sets, {where}",
                (own[tested] <= guarantees.conformal_threshold(own[fitted], 0.9)).mean(),
            )
            # The true risk of a threshold is that on all the rows.
            pool = order if known is None else tested
            answered = right[pool][
                confidence[pool] >= guarantees.risk_threshold(confidence[fitted], right[fitted], 0.1)
            ]
            yield f"a risk of 0.1 is exceeded, {where}", (~answered).sum() > 0.1 * len(answered)
            yield f"share answered at that risk, {where}", len(answered) / len(pool)


def in_domain(source: Source) -> Figures:
    pool, size = pd.concat([source.held_out, source.unseen], ignore_index=True), len(source.held_out)
    yield from source.promises(None, pool, size, "in the domain")
    for _ in range(_SAME_TRIALS):
        order = source.generator.permutation(len(pool))
        known, new = pool.iloc[order[:size]], pool.iloc[order[size:]]
        yield (
            "false alarms of shift",
            two_samples.corrected([*source.diagnosis(new, known).tests.values()]) < SIGNIFICANCE,
        )
        yield "false alarms of predict", source.stops(new, known)
    for common in source.model.labels:
        many, few = (source.unseen[(source.unseen["label"] == common) == side] for side in (True, False))
        classes = source.diagnosis(new := pd.concat([many, few.head(len(many) // 9)])).classes()
        truth = len(many) / len(new)
        yield "L1 of the shares at 90:10", 2 * abs(classes["proportions"][common] - truth)
        yield (
            "  of the predicted labels' shares",
            2 * abs((source.model.score(new).predictions["prediction"] == common).mean() - truth),
        )
        yield "  called a shift of the shares alone", classes["only_class_shares"]


def across(source: Source, target: pd.DataFrame) -> Figures:
    diagnosis, right = source.diagnosis(target), source.model.score(target).predictions["accuracy"].mean()
    yield "shifts found", two_samples.corrected([*diagnosis.tests.values()]) < SIGNIFICANCE
    yield "predict stops", source.stops(target, source.held_out)
    accuracy = diagnosis.accuracy()["accuracy"]
    yield "error of the accuracy's estimate", abs(accuracy["estimate"] - right)
    yield from ((f"  by {name}", abs(estimate - right)) for name, estimate in accuracy["methods"].items())
    yield "  of the held-out accuracy", abs(accuracy["reference"] - right)
    # The interval depends only on how many of the 150 rows are right, so its coverage is a binomial sum.
    chances, (low, high) = scipy.stats.binom.pmf(range(_LABELS + 1), _LABELS, right), _intervals()
    yield f"the interval from {_LABELS} labels covers", chances @ ((low <= right) & (right <= high))
    yield "  its width", chances @ (high - low)
    yield from source.promises(source.held_out, target, len(source.held_out), "in a new domain, unchecked")
    yield from source.promises(None, target, 100, "with 100 labels from there")


@functools.cache
def _intervals() -> np.ndarray:
    each = ({"accuracy": np.arange(_LABELS) < count} for count in range(_LABELS + 1))
    return np.array([intervals.estimate(ACCURACY, rows, np.random.default_rng(0)).interval() for rows in each]).T


def trained(train: pd.DataFrame, test: pd.DataFrame, texts: list[str], folder: pathlib.Path) -> Source:
    robust_jax.train(robust_jax.default_config(), folder, data=train)
    run, history = robust_jax.load_model(folder), History(folder)
    answers = dict(zip(texts, run.predict_proba(texts).tolist(), strict=True))
    names = run.classes.tolist()
    model = PythonModel(
        "run", lambda batch: [dict(zip(map(str, names), answers[x], strict=True)) for x in batch], DataSettings()
    )
    model.adopt(model.schema, train)
    fitted, *held_out = (
        pd.DataFrame(history.sample(name))[["text", "label"]] for name in ("train", "validation", "calibration")
    )
    return Source(model, fitted, pd.concat(held_out, ignore_index=True), test, np.random.default_rng(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder of public data sets")
    parser.add_argument("--domains", default=_DOMAINS)
    arguments, figures = parser.parse_args(), collections.defaultdict(list)
    domains, splits = arguments.domains.split(","), load_given_splits(DataSettings("fdu_mtl", arguments.data)).splits
    rows = pd.concat(splits).loc[lambda own: own["group"].isin(domains) & (own["text"] != "")].drop_duplicates("text")
    of = {name: rows.loc[rows["group"] == name, ["text", "label"]] for name in domains}
    with tempfile.TemporaryDirectory() as folder:
        for name, own in of.items():
            source = trained(own.loc["train"], own.loc["test"], rows["text"].tolist(), pathlib.Path(folder, name))
            others = (across(source, other.reset_index(drop=True)) for target, other in of.items() if target != name)
            for figure, value in itertools.chain(in_domain(source), *others):
                figures[figure].append(float(value))
    table = [(name, np.mean(values), np.std(values), max(values), len(values)) for name, values in figures.items()]
    print(
        tabulate.tabulate(
            table, ["", "mean", "deviation", "greatest", "trials"], floatfmt=".3f", preserve_whitespace=True
        )
    )


if __name__ == "__main__":
    main()
