"""A folder belongs to what produced it: values, data, and the contents of code, word lists and weights."""

import json
import pathlib
import sys

import helpers
import pytest
import safetensors.numpy

import robust_jax
from robust_jax.config import schema

METHOD = """
from robust_jax import Algorithm, Objective, register_method, setting

import own_helper


class Scaled(Algorithm):
    weight: float = setting(1.0)

    def loss(self, params, state, step):
        return Objective(own_helper.scaled(2 * self.weight * step.risk(params)))


register_method("scaled", Scaled)
"""
EDITS = {
    "method": ("own.py", "2 * self", "3 * self"),
    "default": ("own.py", "setting(1.0)", "setting(2.0)"),
    "helper": ("own_helper.py", "x / 2", "x / 3"),
    "word list": ("words.txt", "a,b", "a,c"),
}


@pytest.fixture
def flags(tmp_path, monkeypatch, registries):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    helpers.reviews().to_csv("rows.csv", index=False)
    pathlib.Path("own.py").write_text(METHOD)
    pathlib.Path("own_helper.py").write_text("def scaled(x):\n    return x / 2\n")
    pathlib.Path("words.txt").write_text("a,b\n")
    changes = {**helpers.TINY, "data.train": "rows.csv", "imports": "own.py", "method": "word_swap+scaled"}
    yield ["--config=custom", *helpers.flags({**changes, "augment.word_list": "words.txt"}), "--workdir=out"]
    sys.modules.pop("own_helper", None)


def replace(name, old, new):
    path = pathlib.Path(name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    sys.modules.pop("own_helper", None)  # as in a new process


@pytest.mark.parametrize("command", [["train"], ["sweep", "--config.sweep.seeds=0"]], ids=lambda words: words[0])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_refused_by_name_until_it_is_undone(edit, command, flags):
    name, old, new = EDITS[edit]
    helpers.cli(*command, *flags)
    before = helpers.contents(pathlib.Path("out"))
    replace(name, old, new)
    assert name.replace("_helper", "") in helpers.cli(*command, *flags, status=2).stderr
    assert helpers.contents(pathlib.Path("out")) == before
    replace(name, new, old)
    helpers.cli(*command, *flags)


@pytest.mark.parametrize("edit", ["method", "word list"])
def test_a_worker_does_not_mix_two_versions_in_one_sweep(edit, flags):
    helpers.cli("sweep", "--plan", "--config.sweep.seeds=0,1", *flags)
    first, second = (line.split()[1:] for line in pathlib.Path("out/commands.txt").read_text().splitlines())
    helpers.cli(*first)
    replace(*EDITS[edit])
    assert EDITS[edit][0] in helpers.cli(*second, status=2).stderr


def test_changed_weights_are_refused_by_name(tmp_path):
    folder = helpers.needed_tiny_models().save("bert", "base", tmp_path / "model")
    changes = {"model.name": folder, "data.train": helpers.task_file("classification", tmp_path)}
    helpers.train(changes, tmp_path / "run")
    weights = safetensors.numpy.load_file(path := tmp_path / "model/model.safetensors")
    safetensors.numpy.save_file({name: 2 * weight for name, weight in weights.items()}, path)
    with pytest.raises(robust_jax.UserError, match=r"model/model.safetensors has changed"):
        helpers.train(changes, tmp_path / "run")


def test_a_method_that_a_notebook_redefines_is_not_the_same(tmp_path, registries):
    def define(factor):
        class Own(robust_jax.Algorithm):
            def loss(self, params, state, step):
                return robust_jax.Objective(factor * step.risk(params))

        robust_jax.register_method("own", Own)

    changes = {"method": "own", "data.train": helpers.task_file("classification", tmp_path)}
    define(1.0)
    first = helpers.train(changes, tmp_path / "run")
    define(1.0)
    assert helpers.train(changes, tmp_path / "run") == first
    define(2.0)
    with pytest.raises(robust_jax.UserError, match=r"The method own.* has changed"):
        helpers.train(changes, tmp_path / "run")


def test_stages_are_not_shared_between_word_lists(tmp_path):
    def stage_of(words):
        (tmp_path / "words.txt").write_text(words)
        changes = {"method": "word_swap+jtt", "augment.word_list": str(tmp_path / "words.txt")}
        experiment = helpers.experiment({**changes, "data.train": helpers.task_file("classification", tmp_path)})
        return helpers.StageRunner(experiment, tmp_path)._names.of_training(10)

    assert stage_of("a,b\n") == stage_of("a,b\n") != stage_of("a,c\n")


def test_a_run_records_every_value_with_no_auto_left(tmp_path):
    helpers.train({"method": "irm", "data.train": helpers.task_file("classification", tmp_path)}, tmp_path / "run")
    recorded = json.loads((tmp_path / "run/config.json").read_text())["config"]
    assert {"optimizer.b2", "irm.anneal_steps", "model.min_count", "data.validation_fraction"} <= recorded.keys()
    undecided = {key for key, value in recorded.items() if value == "auto"}
    assert undecided == {
        "data.quoting",
        "prompt.balance",
        "prompt.calibration",
        "data.decimal_mark",
        "data.date_order",
        "model.sentence_prompt",
    }  # each file has its own


def test_a_run_resolves_its_config_once(tmp_path, monkeypatch):
    calls, settings_of = [], schema.settings_of
    monkeypatch.setattr(schema, "settings_of", lambda values: calls.append(values) or settings_of(values))
    helpers.train({"method": "jtt+irm", "data.train": helpers.task_file("classification", tmp_path)}, tmp_path / "run")
    assert len(calls) == 1


def test_a_stopped_run_keeps_its_defaults_and_a_new_one_gets_today_s(tmp_path, monkeypatch):
    changes = {"data.train": helpers.task_file("classification", tmp_path), "steps": 4, "checkpoint_every": 2}
    helpers.train(changes, tmp_path / "unbroken")
    helpers.interrupt_at(4, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        helpers.train(changes, tmp_path / "stopped")
    helpers.change_defaults({"optimizer.learning_rate": 0.1, "model.min_count": 9}, monkeypatch)
    for name in ("stopped", "new"):
        helpers.train(changes, tmp_path / name)
    assert helpers.outcome(tmp_path / "stopped") == helpers.outcome(tmp_path / "unbroken")
    assert helpers.outcome(tmp_path / "new") != helpers.outcome(tmp_path / "unbroken")
    with pytest.raises(robust_jax.UserError, match=r"learning_rate was '0.001', is '0.1'"):
        helpers.train({**changes, "optimizer.learning_rate": 0.1}, tmp_path / "stopped")


def test_a_sweep_keeps_its_defaults_and_search_ranges_as_it_grows(tmp_path, monkeypatch):
    changes = {"data.train": helpers.task_file("classification", tmp_path), "method": "focal", "sweep.trials": 2}
    helpers.sweep({**changes, "sweep.seeds": (0,)}, tmp_path / "sweep")
    helpers.change_defaults({"focal.gamma": 0.1, "optimizer.b1": 0.5}, monkeypatch)
    field = schema.fields()["focal.gamma"]
    monkeypatch.setattr(field, "metadata", {**field.metadata, "search": robust_jax.Range(7, 9)})
    assert set(helpers.sweep({**changes, "sweep.seeds": (0, 1)}, tmp_path / "sweep")["seeds"]) == {2}
    configs = [json.loads(path.read_text())["config"] for path in tmp_path.glob("sweep/focal-*/config.json")]
    assert len(configs) == 4
    assert len({(config["focal.gamma"], config["optimizer.b1"]) for config in configs}) == 2


def test_two_benchmarks_that_differ_only_in_their_files_get_their_own_runs(tmp_path):
    for seed in (0, 1):
        changes = {"data.train": helpers.saved(helpers.reviews(seed=seed), tmp_path / f"rows{seed}.csv")}
        text = f"import robust_jax\ndef get_config():\n    return robust_jax.default_config({changes})\n"
        (tmp_path / f"config{seed}.py").write_text(text)
    changes = {"sweep.configs": tuple(map(str, sorted(tmp_path.glob("*.py")))), "sweep.seeds": (0,)}
    for _ in range(2):
        helpers.sweep(changes, tmp_path / "sweep")
        assert len(list(tmp_path.glob("sweep/erm-*/results.json"))) == 2
