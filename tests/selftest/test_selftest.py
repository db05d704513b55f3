"""`selftest` passes sound training, fails spoiled training, and outlives its parts."""

import os
import subprocess
import sys

import helpers
import jax
import pytest

from robust_jax.cli import selftest
from robust_jax.methods.shared.step import Step
from robust_jax.selftest import checks, supervisor, worker
from robust_jax.selftest.parts import CHECKS, PARTS, SPEED, Part
from robust_jax.training import devices

BY_NAME = {(part.section, part.name): part for part in PARTS}
NEEDLESS = ("torch", "transformers", "huggingface_hub", "tensorflow_datasets", "array_record", "matplotlib", "sklearn")
NEEDLESS += ("sacrebleu", "sentencepiece", "pooch", "ijson", "jinja2", "tabulate", "wandb", "gcsfs", "openpyxl")

FAULTS = """
import json, os, time
def crash(*_): os.abort()
def hang(*_): time.sleep(600)
def fill(*_): raise MemoryError
def look(_, path): return {"passed": True, "difference": 0, "tolerance": 0, "seen": json.load(open(path))["checks"]}
sys.modules["robust_jax.selftest.faults"] = sys.modules[__name__]
"""
ON_ABSENT_HARDWARE = """
import pathlib, sys
from robust_jax.selftest import speed
from robust_jax.training import absent_hardware

hardware, load = absent_hardware.Hardware.parse(sys.argv[1]), speed.ON_LARGE_ACCELERATOR
load = load._replace(bert=load.bert._replace(layers=1, rows=600))
with hardware.tracing():
    experiment = speed.timed_bert(pathlib.Path(), "irm", load, hardware.count)
    trainer = experiment.trainer(experiment.trial_plan(), hardware.devices())
    print(absent_hardware.figures(trainer, hardware)["whole_state_bytes"])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Shared, so that checks share their baseline as they do in the command."""
    return tmp_path_factory.mktemp("selftest")


@pytest.fixture
def starting_with(tmp_path, monkeypatch):
    """Has each new Python process run some code first."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return lambda code: (tmp_path / "sitecustomize.py").write_text(f"import sys\n{code}")


def test_the_checks_pass_on_four_devices(folder):
    results = {
        part.name: worker.result_of(part, folder) for part in PARTS if part.section == CHECKS and part.name != "resume"
    }
    assert not {name: result for name, result in results.items() if not result["passed"] or "skipped" in result}
    assert results["devices"]["devices"] == 4
    assert results["sharded_weights"]["share_on_each_device"] < 0.3


def test_one_gradient_that_is_a_hundredth_too_large_fails(tmp_path, monkeypatch):
    descend = Step.descend

    def spoiled(self, params, state, gradient, **of_loss):
        def of(path, x):
            return 1.01 * x if "'up']['kernel" in jax.tree_util.keystr(path) else x

        return descend(self, params, state, jax.tree.map_with_path(of, gradient), **of_loss)

    monkeypatch.setattr(Step, "descend", spoiled)
    monkeypatch.setattr(devices, "_compile", devices._compile.__wrapped__)  # or the sound program would be reused
    result = checks.against_reference(tmp_path, "erm", "sgd")
    assert not result["passed"]
    assert 0.005 < result["difference"] < 0.02


def test_the_command_resumes_and_times_without_the_packages_that_it_does_not_use(starting_with, tmp_path, monkeypatch):
    starting_with(f"sys.modules.update(dict.fromkeys({NEEDLESS}))")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    parts = [BY_NAME[CHECKS, "resume"], BY_NAME[SPEED, "stacked_sweep"], BY_NAME[SPEED, "erm"]._replace(is_alone=False)]
    monkeypatch.setattr(selftest, "PARTS", parts)
    assert "All checks passed. The results" in helpers.cli("selftest", f"--out={tmp_path}/out.json").stdout
    report = helpers.record(tmp_path / "out.json")
    assert report["machine"]["count"] == 1
    assert report["checks"]["resume"]["difference"] == 0
    assert report["speed"]["stacked_sweep"]["trials"] == 4
    timed = report["speed"]["erm"]
    layer = 4 * 128**2 + 2 * 128 * 512
    assert 1e12 * timed["model_tflops"] / timed["tokens_per_second"] == pytest.approx(6 * 2 * layer, rel=0.35)


def test_a_part_that_crashes_or_fills_the_memory_costs_only_itself(starting_with, tmp_path, monkeypatch):
    starting_with(FAULTS)
    parts = [Part(CHECKS, name, f"faults.{name}", (f"{tmp_path}/out.json",)) for name in ("crash", "fill", "look")]
    monkeypatch.setattr(selftest, "PARTS", parts)
    assert "Failed: crash, fill." in helpers.cli("selftest", f"--out={tmp_path}/out.json", status=1).stdout
    seen = helpers.record(tmp_path / "out.json")["checks"]["look"]["seen"]
    errors = [result["error"] for result in seen.values()]
    assert errors == ["Its process crashed (Aborted).", "Out of memory.", "It has not run."]


def test_a_part_that_hangs_is_ended(starting_with):
    starting_with(FAULTS)
    ((_, result),) = supervisor.Supervisor([Part(SPEED, "hang", "faults.hang")], seconds=0.5).results()
    assert "ran out of time" in result["error"]


def test_a_folder_is_refused_as_the_file(tmp_path):
    assert "--out must name a local file" in helpers.cli("selftest", f"--out={tmp_path}", status=2).stderr


@pytest.mark.parametrize("hardware", ["h100:2", "tpu:4"])
def test_a_layer_of_the_accelerators_bert_compiles_for_them(hardware, tmp_path):
    if not (plugin := os.environ.get("ROBUST_JAX_TEST_CUDA", "")) and "h100" in hardware:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set ROBUST_JAX_TEST_CUDA to the CUDA plugin's folder")
    command, environment = [sys.executable, "-c", ON_ABSENT_HARDWARE, hardware], {**os.environ, "PYTHONPATH": plugin}
    state_bytes = int(subprocess.check_output(command, cwd=tmp_path, env=environment))
    weights = 109_482_240 - 11 * 7_087_872 + 2 * 769  # BERT-base's, less eleven layers, with a head
    assert state_bytes == pytest.approx(3 * 4 * weights, abs=100)
