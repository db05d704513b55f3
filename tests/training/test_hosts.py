"""Commands in two real processes with two devices each, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess

import helpers
import numpy as np
import pandas as pd
import pytest
from helpers import outcome, wait_for
from safetensors.numpy import load_file

import robust_jax


@contextlib.contextmanager
def pair(command_of):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2"}
    processes = [subprocess.Popen(command_of(port, index), env=environment) for index in (0, 1)]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def statuses(processes):
    return [process.wait(timeout=400) for process in processes]


def assert_close(folder, expected):
    weights, wanted = (load_file(one / "model/weights.safetensors") for one in (folder, expected))
    np.testing.assert_allclose(helpers.as_vector(weights), helpers.as_vector(wanted), atol=1e-5, rtol=0)
    for name in ("metrics.jsonl", "predictions/test.jsonl"):
        assert helpers.lines(folder / name) == [pytest.approx(row, abs=1e-4) for row in helpers.lines(expected / name)]


def test_two_processes_give_one_s_result_and_lose_nothing_when_stopped_or_killed(tmp_path):
    """One test, since starting a pair of processes takes longer than their work."""
    changes = {**helpers.TINY, **helpers.SGD, **helpers.for_method("group_dro", tmp_path), "parallel.devices": 0}
    changes |= {"steps": 30, "checkpoint_every": 5, "log_every": 1, "optimizer.learning_rate": 0.01}
    assert_every_kind_of_method_agrees(tmp_path, {str(tmp_path / "whole"): changes})
    assert_nothing_is_lost(tmp_path, changes)


def assert_every_kind_of_method_agrees(tmp_path, jobs):
    pmap = {"pmap": {"parallel.backend": "pmap"}}
    kinds = [  # second derivatives, gathered features, stages, and decoding
        *((method, None, pmap) for method in ("group_dro", "idgm", "coral+product_of_experts")),
        ("jtt+forgettables", None, {"split": {"parallel.shard_weights": True}}),
        ("irm", "seq2seq", pmap),
    ]
    alone = {}
    for method, kind, variants in kinds:
        changes = {**helpers.TINY, **helpers.SGD, **helpers.for_method(method, tmp_path, kind), "forgettables.looks": 2}
        robust_jax.train(robust_jax.default_config(changes), tmp_path / method)
        for name, variant in variants.items():
            jobs[str(tmp_path / f"{method}-{name}")] = {**changes, **variant, "parallel.devices": 0}
            alone[tmp_path / f"{method}-{name}"] = tmp_path / method
    commands = [["train", f"--workdir={folder}", *helpers.flags(changes)] for folder, changes in jobs.items()]
    for words in other_commands(tmp_path, "one", 1):
        helpers.cli(*words)
    command = helpers.many_commands([*commands, *other_commands(tmp_path, "two", 0)], tmp_path)
    with pair(lambda port, index: [*command, str(port), str(index)]) as processes:
        assert statuses(processes) == [0, 0]
    for name in ("eval/predictions/test.jsonl", "predicted.jsonl", "decoded.jsonl"):
        one, two = (helpers.lines(tmp_path / where / name) for where in ("one", "two"))
        assert two == [pytest.approx(row, abs=1e-4) for row in one]
    one, two = (pd.read_csv(tmp_path / where / "sweep/summary.csv") for where in ("one", "two"))
    pd.testing.assert_frame_equal(one, two, atol=1e-4)
    for folder, expected in alone.items():
        assert json.loads((folder / "config.json").read_text())["devices"]["count"] == 4
        assert_close(folder, expected)


def other_commands(tmp_path, name, devices):
    """A sweep and what uses its models."""
    folder, changes = tmp_path / name, {**helpers.TINY, **helpers.SGD, **helpers.for_method("group_dro", tmp_path)}
    sweep = {**changes, "sweep.seeds": "0,1", "parallel.devices": devices}
    use = [f"--model={folder}/sweep", f"--data={changes['data.train']}", f"--config.parallel.devices={devices}"]
    sources = helpers.saved(helpers.reversals(1100)[["source"]], tmp_path / "sources.csv")
    return [
        ["sweep", f"--workdir={folder}/sweep", *helpers.flags(sweep)],
        ["eval", f"--workdir={folder}/eval", *use],
        ["predict", f"--out={folder}/predicted.jsonl", *use],
        ["predict", f"--out={folder}/decoded.jsonl", f"--model={tmp_path}/irm", f"--data={sources}", use[-1]],
    ]


def assert_nothing_is_lost(tmp_path, changes):
    def training(name):
        flags = ["--config=custom", *helpers.flags(changes), f"--workdir={tmp_path / name}", "--processes=2"]
        return pair(
            lambda port, i: helpers.command("train", *flags, f"--coordinator=127.0.0.1:{port}", f"--process={i}")
        )

    checkpoints = tmp_path / "broken/checkpoints"
    with training("broken") as processes:
        wait_for(tmp_path / "broken/tensorboard", processes[0])
        processes[1].terminate()
        assert statuses(processes) == [143, 143]
    assert max(int(path.name) for path in checkpoints.iterdir()) < 15
    with training("broken") as processes:
        wait_for(checkpoints / "15", processes[0])
        processes[1].kill()
        assert processes[1].wait() == -signal.SIGKILL
    assert not (tmp_path / "broken/results.json").exists()
    subprocess.run(["cp", "-r", tmp_path / "broken", tmp_path / "moved"], check=True)
    with training("broken") as processes:
        assert statuses(processes) == [0, 0]
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    robust_jax.train(robust_jax.default_config({**changes, "parallel.devices": 1}), tmp_path / "moved")
    assert_close(tmp_path / "moved", tmp_path / "whole")
