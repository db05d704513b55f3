import itertools
import json
import pathlib

import helpers
import pytest

from robust_jax.config import schema
from robust_jax.core import progress

TINY = helpers.flags(helpers.TINY)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("rows", "dev", "new")):
        helpers.reviews(50 + seed, seed).to_csv(f"{name}.csv", index=False)


def test_files_and_a_model_need_no_config_and_no_workdir():
    flags = [
        "--data=rows.csv",
        "--validation=dev.csv",
        "--test",
        "new.csv",
        "--model=lstm",
        "--config.model.name=bag",
        *TINY,
    ]
    for _ in range(2):
        helpers.cli("train", *flags)
    (folder,) = pathlib.Path("runs").glob("rows-*")
    record = helpers.record(folder / "config.json")
    assert (record["data"]["rows"], record["config"]["model.name"]) == (
        {"train": 50, "validation": 51, "test": 52},
        "bag",
    )
    helpers.cli("train", *flags, "--config.seed=1")
    assert len(list(pathlib.Path("runs").iterdir())) == 2


def test_a_launcher_passes_them_on():
    shown = helpers.cli("launch", "slurm", "train", "--data=*.csv", "--model=bag", "--dry_run").stdout
    assert "--config.data.train=*.csv" in shown
    assert "--config.model.name=bag" in shown


def test_config_prints_one_line_for_each_key():
    lines = helpers.cli("config", "--data=rows.csv", "--config.steps=7").stdout.splitlines()[1:]
    assert [line.partition(" = ")[0] for line in lines] == list(schema.defaults())
    assert {"steps = 7", "model.name = ngrams"} <= {line.partition("  # ")[0] for line in lines}


def test_off_a_terminal_progress_is_a_line_now_and_then(monkeypatch, caplog):
    monkeypatch.setattr(progress.time, "monotonic", itertools.count().__next__)
    shown = progress.Progress("erm", 100, "step")
    with caplog.at_level("INFO", "robust_jax"):
        for _ in range(40):
            shown.add(1, "loss 0.5")
    assert caplog.messages == [
        "erm: step 15 of 100, loss 0.5, 0:01:25 left",
        "erm: step 30 of 100, loss 0.5, 0:01:10 left",
    ]


def records_in(log):
    """LevelDB's log format, within its first block: a checksum, a length and a type come before each record."""
    place = 7
    while place < len(log):
        end = place + 7 + int.from_bytes(log[place + 4 : place + 6], "little")
        yield log[place + 7 : end]
        place = end


def test_weights_and_biases_offline(tmp_path, monkeypatch):
    for name in ("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / "wandb_home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    flags = ["train", "--data=rows.csv", "--workdir=run", *TINY, "--config.log_every=1"]
    helpers.cli(*flags, "--config.wandb.project=mine")
    wandb.teardown()
    (path,) = pathlib.Path("run").glob("wandb/offline-*/*.wandb")
    histories = (Record.FromString(data).history.item for data in records_in(path.read_bytes()))
    rows = [
        {"/".join(item.nested_key) or item.key: json.loads(item.value_json) for item in row} for row in histories if row
    ]
    logged = helpers.lines(pathlib.Path("run/metrics.jsonl"))
    assert [(row["_step"], row["loss"]) for row in rows] == [
        (row["step"], pytest.approx(row["loss"])) for row in logged
    ]
    assert rows[-1]["validation/accuracy"] == pytest.approx(logged[-1]["validation/accuracy"])
    helpers.cli(*flags)  # logging is no part of a run's identity
