"""What speed rests on. Speed itself is measured in benchmarks/."""

import json

import helpers
import jax
import numpy as np
import pytest

import robust_jax
from robust_jax.training.throughput import peak_of


def test_a_sweep_compiles_its_step_once(tmp_path, caplog):
    space = {
        "sweep.space.optimizer.learning_rate": (0.1, 0.2),
        "sweep.space.irm.penalty_weight": (1, 2),
        "sweep.seeds": (0, 1),
    }
    config = {**helpers.TINY, **helpers.for_method("irm", tmp_path), **space, "model.width": 6}
    with jax.log_compiles():
        robust_jax.sweep(robust_jax.default_config(config), tmp_path / "sweep")
    assert sum("Compiling jit(on_all_devices)" in message for message in caplog.messages) == 1


def test_a_run_logs_its_speed_and_a_profile(tmp_path):
    changes = {"steps": 250, "parallel.profile": True, "parallel.peak_tflops": 2}
    robust_jax.train(
        robust_jax.default_config({**helpers.TINY, **helpers.for_method("erm", tmp_path), **changes}), tmp_path / "run"
    )
    figures = json.loads((tmp_path / "run/throughput.json").read_text())
    assert figures["model_flop_utilisation"] == pytest.approx(figures["model_tflops"] / 2)
    assert figures["tokens_per_second"] / figures["steps_per_second"] == pytest.approx(22 * 10, rel=0.1)
    assert list((tmp_path / "run/tensorboard").rglob("*.xplane.pb"))


def test_thousands_of_groups(tmp_path):
    table = helpers.reviews(9000).assign(domain=np.arange(9000) % 3000)
    changes = {
        **helpers.TINY,
        "data.train": helpers.saved(table, tmp_path / "rows.csv"),
        "method": "group_dro",
        "steps": 60,
    }
    results = robust_jax.train(
        robust_jax.default_config({**changes, "optimizer.learning_rate": 0.03}), tmp_path / "run"
    )
    assert results["splits"]["test"]["percentile_10_accuracy"] == 1
    assert len(results["splits"]["test"]["groups"]) > 300


def test_a_peak_goes_by_a_device_s_whole_name():
    kinds = {"TPU v5e": 197, "TPU v5 lite": 197, "TPU v5": 459, "TPU7x": 1155, "TPU v4 lite": 0, "NVIDIA RTX A1000": 0}
    kinds |= {"NVIDIA A100-SXM4-80GB": 312, "NVIDIA H100 80GB HBM3": 989, "NVIDIA A100-SXM4-40GB MIG 1g.5gb": 0}
    assert {kind: peak_of(kind) for kind in kinds} == kinds
