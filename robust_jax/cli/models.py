"""The commands that use a finished model."""

import argparse
import pathlib

from robust_jax.cli import outputs
from robust_jax.core import hosts
from robust_jax.evaluation import evaluate as evaluation
from robust_jax.evaluation import export as exporting
from robust_jax.evaluation import predict as predicting
from robust_jax.evaluation import systems
from robust_jax.evaluation.model import open_model
from robust_jax.evaluation.opening import Choice
from robust_jax.evaluation.shift import report as shifting
from robust_jax.reports import splits


def evaluate(arguments: argparse.Namespace) -> None:
    folder, request = outputs.workdir(arguments), outputs.request(evaluation.Request, arguments)
    results = evaluation.evaluate(request, outputs.request(Choice, arguments), folder, arguments.overrides)
    if hosts.is_lead():
        text = systems.as_text(folder, results) if "systems" in results else splits.as_text(results)
        print(f"{text}\n\nThe report is {folder / 'report.html'}")


def predict(arguments: argparse.Namespace) -> None:
    path = hosts.on_lead(lambda: str(outputs.new_table(arguments.out)))
    model = outputs.request(Choice, arguments).or_predictions(
        arguments.predictions, arguments.overrides, arguments.data
    )
    rows = predicting.predict(model, outputs.request(predicting.Request, arguments))
    hosts.on_lead(lambda: outputs.write(pathlib.Path(path), rows))


def shift(arguments: argparse.Namespace) -> None:
    folder, request = outputs.workdir(arguments), outputs.request(shifting.Request, arguments)
    results = shifting.shift(request, outputs.request(Choice, arguments), folder, arguments.overrides)
    print("\n".join([*shifting.in_words(results), "", f"The report is {folder / 'report.html'}"]))


def export(arguments: argparse.Namespace) -> None:
    folder = pathlib.Path(arguments.out).expanduser()
    exporting.export(open_model(arguments.model, {}, arguments.method), folder)
    print(f"{folder} is ready for transformers' `from_pretrained`.")
