"""Nothing stored is lost or trusted blindly."""

import json
import os
import shutil

import helpers
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest

import robust_jax
from robust_jax.core.errors import DamagedError
from robust_jax.core.version import VERSION
from robust_jax.experiment import integrity, stage_arrays
from robust_jax.training.checkpoints import Checkpoints

CHANGES = {**helpers.TINY, "sweep.seeds": "0,1", "steps": 6, "checkpoint_every": 2}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    flags = helpers.flags({**CHANGES, "data.train": helpers.saved(helpers.reviews(), folder / "rows.csv")})
    helpers.cli("sweep", *flags, f"--workdir={folder}/sweep")
    return folder, flags


@pytest.fixture
def copy(made, tmp_path):
    """The sweep, one of its runs, and that run as it was."""
    shutil.copytree(made[0] / "sweep", tmp_path / "sweep")
    run = next(tmp_path.glob("sweep/erm-seed0-*"))
    return tmp_path / "sweep", run, made[0] / "sweep" / run.name


def zeroed(path):
    content = bytearray(path.read_bytes())
    content[-40:-8] = bytes(32)
    path.write_bytes(content)


def cut(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model/weights.safetensors", zeroed),
        ("predictions/test.jsonl", cut),
        ("results.json", cut),
        ("results.json", lambda path: path.write_text(path.read_text().replace('"seed": 0', '"seed": 7'))),
        ("checksums.json", zeroed),
        ("metrics.jsonl", lambda path: path.unlink()),
        ("config.json", cut),
    ],
)
def test_a_sweep_rebuilds_a_damaged_trial_alone(name, damage, made, copy):
    sweep, run, original = copy
    other = next(sweep.glob("erm-seed1-*/results.json"))
    written = other.stat().st_mtime_ns
    damage(run / name)
    if (run / name).exists():
        assert f"{name} is damaged" in helpers.cli("status", f"--workdir={sweep}", status=1).stdout
    helpers.cli("sweep", *made[1], f"--workdir={sweep}")
    assert helpers.outcome(run) == helpers.outcome(original)
    assert not integrity.damaged(run, missing=True)
    assert other.stat().st_mtime_ns == written


def test_a_damaged_plan_is_rebuilt_and_finds_its_trials(made, copy):
    sweep, run, _ = copy
    written = (run / "results.json").stat().st_mtime_ns
    cut(sweep / "sweep.json")
    assert "sweep.json is damaged" in helpers.cli("report", f"--workdir={sweep}", status=2).stderr
    assert "2 of 2 runs have finished" in helpers.cli("sweep", *made[1], f"--workdir={sweep}").stdout
    assert ((run / "results.json").stat().st_mtime_ns, len(list(sweep.glob("erm-*")))) == (written, 2)


def test_damaged_weights_are_named_when_they_are_used(copy):
    zeroed(copy[1] / "model/weights.safetensors")
    for folder in copy[:2]:
        with pytest.raises(robust_jax.UserError, match=r"weights\.safetensors is damaged"):
            robust_jax.load_model(folder)


def test_a_report_goes_on_without_damaged_results_and_names_damaged_predictions(copy):
    sweep, run, _ = copy
    cut(run / "predictions/test.jsonl")
    assert "test.jsonl is damaged" in helpers.cli("report", f"--workdir={sweep}", status=2).stderr
    cut(run / "results.json")
    assert "is damaged" in helpers.cli("report", f"--workdir={sweep}").stdout


def test_files_that_were_deleted_to_save_space_start_no_training(copy):
    for name in ("model", "checkpoints"):
        shutil.rmtree(copy[1] / name)
    assert not integrity.reopen_if_damaged(copy[1])


def test_cut_predictions_are_found_without_checksums_too(copy):
    (copy[1] / "checksums.json").unlink()
    assert not integrity.damaged(copy[1])
    cut(copy[1] / "predictions/test.jsonl")
    assert integrity.damaged(copy[1]) == ["predictions/test.jsonl"]


def test_a_resume_says_what_has_changed_on_the_machine(made, copy):
    sweep, run, _ = copy
    stored = helpers.record(run / "config.json")
    stored["versions"]["jax"], stored["devices"]["platform"] = "0.1.0", "tpu"
    stored["versions"]["robust_jax"] = "0.0.1"
    (run / "config.json").write_text(json.dumps(stored))
    (run / "results.json").unlink()
    with helpers.logged() as messages:
        helpers.cli("sweep", *made[1], f"--workdir={sweep}")
    assert f"other versions (robust_jax 0.0.1, now {VERSION}; jax 0.1.0, now " in messages.getvalue()
    assert helpers.record(run / "config.json")["versions"]["robust_jax"] == "0.0.1" and (run / "results.json").exists()
    assert "on a TPU in float32. It keeps that number type on this CPU" in messages.getvalue()


def test_a_stage_s_array_has_a_checksum(tmp_path):
    stage_arrays.save(path := tmp_path / "kept.npy", np.arange(1.0, 50))
    assert stage_arrays.load(path).tolist() == [*range(1, 50)]
    path.write_bytes(path.read_bytes().replace(np.float64(7).tobytes(), bytes(8)))
    with pytest.raises(DamagedError, match=r"kept\.npy is damaged"):
        stage_arrays.load(path)


@pytest.fixture
def two_steps(tmp_path):
    arrays, checkpoints = {"weights": jnp.arange(4.0)}, Checkpoints(tmp_path)
    for step in (1, 2):
        checkpoints.save(step, {"weights": step * arrays["weights"]}, {"rows": [step]})
    checkpoints.close()
    return Checkpoints(tmp_path), arrays


@pytest.mark.parametrize(("error", "times"), [(TimeoutError(), 1), (ValueError("?"), 1), (TimeoutError(), 9)])
def test_a_read_that_fails_deletes_no_checkpoint(error, times, two_steps, tmp_path, monkeypatch):
    restore, failures = ocp.CheckpointManager.restore, [error] * times

    def failing(*arguments, **options):
        if failures:
            raise failures.pop()
        return restore(*arguments, **options)

    monkeypatch.setattr(ocp.CheckpointManager, "restore", failing)
    if times == 1:
        assert two_steps[0].restore(two_steps[1])[::2] == (2, {"rows": [2]})
    else:
        with pytest.raises(OSError, match="Could not read"):
            two_steps[0].restore(two_steps[1])
    assert (tmp_path / "2").is_dir()


def test_a_checkpoint_that_reads_but_is_wrong_is_passed_over(two_steps, tmp_path):
    path = tmp_path / "2/progress/metadata"
    path.write_text(path.read_text().replace("[2]", "[3]"))
    assert two_steps[0].restore(two_steps[1])[0] == 1


def test_a_file_that_runs_share_is_read_once_and_again_when_it_changes(tmp_path, monkeypatch):
    runs = [tmp_path / name for name in "ab"]
    for folder in (run / name for run in runs for name in ("model", "predictions")):
        folder.mkdir(parents=True)
    (shared := runs[0] / "model/encoder").write_bytes(b"weights" * 10)
    (runs[1] / "model/encoder").hardlink_to(shared)
    os.utime(shared, (0, 0))  # so that the change below has another time, however coarse the clock is
    reads, read = [], integrity._read_digest
    monkeypatch.setattr(integrity, "_read_digest", lambda path: reads.append(path.name) or read(path))
    for run in runs:
        integrity.finish(run, {})
    assert reads == ["encoder"]
    assert not integrity.damaged(runs[1])
    zeroed(shared)
    assert [integrity.damaged(run) for run in runs] == [["model/encoder"]] * 2
