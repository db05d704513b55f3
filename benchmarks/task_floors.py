"""Scores the plain baselines of docs/tasks.md.

python benchmarks/task_floors.py --data=DIR
"""

import json
from typing import Any

import pandas as pd
import sacrebleu
from absl import app, flags
from sklearn import compose, feature_extraction, linear_model, metrics, multiclass, pipeline, preprocessing

from robust_jax.auditing.entities import audit_entities
from robust_jax.config import files, schema
from robust_jax.datasets import loading
from robust_jax.datasets.dataset import Dataset
from robust_jax.datasets.entity_sets import CROSSNER_DOMAINS
from robust_jax.readers import features
from robust_jax.shortcuts.subject import Subject

_DATA = flags.DEFINE_string("data", None, "A folder with the catalogue's data sets.", required=True)


def loaded(name: str, **keys: Any) -> Dataset:
    changes = {f"data.{key}": value for key, value in {"name": name, "dir": _DATA.value, **keys}.items()}
    return loading.load_dataset(schema.data_settings_of(files.from_changes(changes).values))


def looking_names_up(dataset: Dataset) -> float:
    table = pd.concat([dataset.splits["train"], dataset.splits["test"]], ignore_index=True)
    is_test = table.index >= len(dataset.splits["train"])
    return float(
        audit_entities(Subject(dataset.name, dataset.schema, table, is_test, ~is_test, ()), None, 0)["lookup_f1"]
    )


def tf_idf_for_each_label(dataset: Dataset, class_weight: str | None) -> float:
    train, test, binarizer = dataset.splits["train"], dataset.splits["test"], preprocessing.MultiLabelBinarizer()
    each = multiclass.OneVsRestClassifier(linear_model.LogisticRegression(C=10, class_weight=class_weight))
    model = pipeline.make_pipeline(feature_extraction.text.TfidfVectorizer(), each)
    model.fit(train["text"], binarizer.fit_transform(train["label"].map(json.loads)))
    truth = binarizer.transform(test["label"].map(json.loads))
    return float(metrics.f1_score(truth, model.predict(test["text"]), average="micro"))


def logistic_regression(dataset: Dataset) -> float:
    train, test = dataset.splits["train"], dataset.splits["test"]
    numbers = [name for name in features.names_of(train) if train[name].str.isdecimal().all()]
    categories = [name for name in features.names_of(train) if name not in numbers]
    columns = compose.make_column_transformer(
        (preprocessing.StandardScaler(), numbers), (preprocessing.OneHotEncoder(handle_unknown="ignore"), categories)
    )
    model = pipeline.make_pipeline(columns, linear_model.LogisticRegression(max_iter=1000))
    return float(model.fit(train, train["label"]).score(test, test["label"]))


def main(_: list[str]) -> None:
    for domain in CROSSNER_DOMAINS:
        print(
            f"CrossNER, {domain}, looking names up: {looking_names_up(loaded('crossner', test_environment=domain)):.3f}"
        )
    for name in ("uner", "wnut17"):
        print(f"{name}, looking names up: {looking_names_up(loaded(name)):.3f}")
    captions = loaded("multi30k", tests="ntrex").splits
    for split in ("test", "ntrex"):
        sides = captions[split]["source"].tolist(), [captions[split]["target"].tolist()]
        print(
            f"Copying the source, {split}: {sacrebleu.corpus_bleu(*sides).score:.1f}, {sacrebleu.corpus_chrf(*sides)}"
        )
    for weight in (None, "balanced"):
        print(f"Targets, TF-IDF, weights {weight}: {tf_idf_for_each_label(loaded('hatexplain_targets'), weight):.3f}")
    print(f"Adult, logistic regression: {logistic_regression(loaded('adult')):.3f}")


if __name__ == "__main__":
    app.run(main)
