"""The two promises: programs keep working, and stored folders keep opening."""

import argparse
import dataclasses
import inspect
import json
import pathlib
import shutil

import helpers
import pandas as pd
import pytest

import robust_jax
from robust_jax.cli.arguments import make_parser
from robust_jax.config import files, schema
from robust_jax.config.methods import METHODS
from robust_jax.datasets.catalogue import CATALOGUE
from robust_jax.reports.writing import write_report

HERE = pathlib.Path(__file__).parent
STEP = ["forward", "losses", "mean", "group_means", "risk", "column", "gathered", "number", "progress", "group_sizes"]


def public_names():
    yield from (f"key {key}={json.dumps(default)}" for key, default in schema.defaults().items())
    yield from (f"choice {key}={c}" for key, field in schema.fields().items() for c in field.metadata["choices"])
    for kind, names in {"method": METHODS, "data": CATALOGUE, "config": files.shipped()}.items():
        yield from (f"{kind} {name}" for name in names)
    for name in robust_jax.__all__:
        yield f"python {name}"
        if name not in ("Algorithm", "Step", "UserError", "DivergedError"):
            parameters = inspect.signature(getattr(robust_jax, name)).parameters.values()
            for place, one in enumerate(parameters):
                yield f"python {name}({one.name}{'' if one.kind == one.KEYWORD_ONLY else f' at {place}'})"
    fields = [field.name for field in dataclasses.fields(robust_jax.Step)]
    yield from (f"python Step.{name}" for name in STEP if name in fields or hasattr(robust_jax.Step, name))
    yield from flags_of(make_parser())


def flags_of(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags_of(command)
        else:
            yield from (
                f"{parser.prog} {flag}" for flag in action.option_strings if not flag.startswith(("-h", "--help"))
            )


def test_no_public_name_is_removed_and_no_default_changes():
    assert set((HERE / "public_names.txt").read_text().splitlines()) - set(public_names()) == set()


@pytest.fixture(params=sorted(HERE.glob("stored/format*")), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    """`run` is finished. Of the sweep's two runs, one stopped after its first stage and two of its four steps."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return json.loads(pathlib.Path("configs.json").read_text())


def test_a_stored_run_opens_and_predicts(stored):
    before = helpers.outcome(pathlib.Path("run"))
    assert robust_jax.train(robust_jax.default_config(stored["run"]), "run") == json.loads(before["results.json"])
    assert len(write_report(pathlib.Path("run")).summary)
    expected = pd.read_json("run/predictions/test.jsonl", lines=True)
    found = robust_jax.predict("run", "rows.csv").iloc[expected["id"]]
    assert found["prediction"].tolist() == expected["prediction"].tolist()
    assert helpers.outcome(pathlib.Path("run")) == before


def test_a_stored_sweep_resumes_to_what_its_release_gave(stored):
    assert write_report(pathlib.Path("sweep")).summary["method"].unique().tolist() == ["erm"]
    robust_jax.sweep(robust_jax.default_config(stored["sweep"]), "sweep")
    (resumed,) = pathlib.Path("sweep").glob("jtt+group_dro-*")
    assert {path.name for path in (resumed / "checkpoints").iterdir()} == {"2", "4"}
    wanted = helpers.lines(pathlib.Path("unbroken.jsonl"))
    assert helpers.lines(resumed / "metrics.jsonl") == [pytest.approx(row, abs=1e-5) for row in wanted]


def test_a_new_key_orphans_nothing(stored, monkeypatch):
    class New(robust_jax.Algorithm):
        weight: float = robust_jax.setting(1.0)

    monkeypatch.setitem(METHODS, "new", type(METHODS["erm"])(New))
    fields = {**schema.fields(), "model.newer": schema.fields()["model.remat"]}
    monkeypatch.setattr(schema, "fields", lambda: fields)
    assert robust_jax.train(robust_jax.default_config(stored["run"]), "run")["step"] == 4
    assert set(robust_jax.sweep(robust_jax.default_config(stored["sweep"]), "sweep")["seeds"]) == {1}
