"""Kills, a full disk, Ctrl-C, and input past the limits. test_resume and test_runs have the other faults."""

import gzip
import json
import pathlib
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile

import helpers
import jax
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import robust_jax
from robust_jax.core import stopping
from robust_jax.core.errors import Stopped
from robust_jax.experiment import training
from robust_jax.training.evaluator import Evaluator

# A shell ignores it for what it runs in the background, and children inherit that.
_HEEDING_CTRL_C = "import os, signal as s, sys; s.signal(s.SIGINT, s.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"


def capped(limits, command):
    return ["bash", "-c", f'ulimit {limits} && exec "$@"', "bash", *command]


def test_a_dozen_kills_at_random_moments(tmp_path):
    changes = {**helpers.TINY, **helpers.for_method("group_dro", tmp_path), "steps": 8, "checkpoint_every": 2}
    changes |= {"log_every": 1, "eval_every": 3, "select": "validation/accuracy"}
    robust_jax.train(robust_jax.default_config(changes), tmp_path / "whole")
    (tmp_path / "config.json").write_text(json.dumps(changes))
    script = helpers.SUPPORT / "killed_often.py"
    subprocess.run([sys.executable, script, tmp_path / "config.json", tmp_path / "killed", "12"], check=True)
    folders = list((tmp_path / "killed").iterdir())
    assert folders
    for folder in folders:
        assert helpers.outcome(folder) == helpers.outcome(tmp_path / "whole")


def test_a_full_disk_ctrl_c_and_sigterm_each_stop_with_a_message(tmp_path):
    changes = {**helpers.TINY, **helpers.for_method("erm", tmp_path), "steps": 1500, "checkpoint_every": 250}
    changes |= {"model.width": 48, "log_every": 100}
    robust_jax.train(robust_jax.default_config(changes), tmp_path / "whole")
    command = helpers.command("train", "--config=custom", f"--workdir={tmp_path}/run", *helpers.flags(changes))
    full = subprocess.run(capped("-f 30", command), capture_output=True, text=True, check=False)
    assert full.returncode == 1
    after_the_defaults = full.stderr.partition("Defaults chosen")[2].splitlines()[1:]
    assert [line for line in after_the_defaults if "has no effect here" not in line] == [
        f"Error: The disk is full: there is no room for {tmp_path}/run/checkpoints. Free some space, and give the same "
        "command again."
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:  # alone, a process must heed SIGTERM all the same
        command += [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", "--processes=1", "--process=0"]
    for step, sent, status in ((250, signal.SIGINT, 130), (750, signal.SIGTERM, 143)):
        with subprocess.Popen(
            [sys.executable, "-c", _HEEDING_CTRL_C, *command], stderr=subprocess.PIPE, text=True
        ) as process:
            helpers.wait_for(tmp_path / f"run/checkpoints/{step}", process)
            process.send_signal(sent)
            message = process.communicate()[1]
        assert process.returncode == status
        assert "The same command goes on" in message
        assert "Traceback" not in message
    robust_jax.train(robust_jax.default_config(changes), tmp_path / "run")
    assert helpers.outcome(tmp_path / "run") == helpers.outcome(tmp_path / "whole")


@pytest.mark.skipif(sys.platform != "linux", reason="reads which signals a process handles")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("seconds", [0, 0.7])
def test_a_signal_during_the_imports_gives_one_line(sent, seconds, tmp_path):
    command = helpers.command("train", "--config=shortcut", f"--workdir={tmp_path}/run")
    with subprocess.Popen(
        [sys.executable, "-c", _HEEDING_CTRL_C, *command], stderr=subprocess.PIPE, text=True
    ) as process:
        status = pathlib.Path(f"/proc/{process.pid}/status")
        while not int(status.read_text().partition("SigCgt:")[2].split()[0], 16) >> (signal.SIGTERM - 1) & 1:
            assert process.poll() is None
        time.sleep(seconds)
        process.send_signal(sent)
        assert process.communicate()[1] == stopping.MESSAGES[128 + sent] + "\n"
    assert process.returncode == 128 + sent


@pytest.mark.parametrize("evaluation", [1, 2])
def test_sigterm_while_scoring_saves_the_step_and_leaves_the_scoring(evaluation, tmp_path, monkeypatch):
    changes = {**helpers.for_method("erm", tmp_path), "steps": 6, "eval_every": 3, "select": "validation/accuracy"}
    helpers.train(changes, tmp_path / "whole")
    read, count = Evaluator.read, iter(range(1, 99))

    def asked_meanwhile(*arguments):
        if next(count) == evaluation:
            stopping.ask()
        return read(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(stopping, "_asked", threading.Event())
        patch.setattr(Evaluator, "read", asked_meanwhile)
        helpers.train(changes, tmp_path / "run")
    assert [path.name for path in (tmp_path / "run/checkpoints").iterdir()] == [str(3 * evaluation)]
    helpers.train(changes, tmp_path / "run")
    assert helpers.outcome(tmp_path / "run") == helpers.outcome(tmp_path / "whole")


def test_running_out_of_memory_names_the_settings_to_lower(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "train_and_score", lambda *_: jax.numpy.zeros((2**24, 2**24)).block_until_ready())
    flags = helpers.flags({**helpers.TINY, **helpers.for_method("erm", tmp_path)})
    assert (
        "Out of memory. Lower batch_size" in helpers.cli("train", *flags, f"--workdir={tmp_path}/run", status=1).stderr
    )


_REFUSALS = """
import json, sys, robust_jax
for changes in json.loads(sys.argv[1]):
    try:
        robust_jax.sweep(robust_jax.default_config(changes), "unused")
    except robust_jax.UserError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the data segment")
def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_time(tmp_path):
    block = gzip.compress(b"a,b\n" * 2**22)
    (tmp_path / "huge.csv.gz").write_bytes(gzip.compress(b"text,label\n") + block * 400)
    (tmp_path / "long.csv").write_text(f"text,label\n{'a' * 10_000_001},b\n")
    (tmp_path / "long.json").write_text(json.dumps([{"text": "a" * 10_000_001, "label": "b"}]))
    (tmp_path / "deep.jsonl").write_text(f'{{"text": {"[" * 101}{"]" * 101}, "label": "b"}}')
    repeated = pa.DictionaryArray.from_arrays([0] * 100_000, ["a" * 1_000_000])
    pq.write_table(
        pa.table({"text": repeated, "label": ["b"] * 100_000}),
        tmp_path / "huge.parquet",
        store_schema=False,
        dictionary_pagesize_limit=2**22,
    )
    with (
        zipfile.ZipFile(tmp_path / "huge.xlsx", "w", zipfile.ZIP_DEFLATED) as book,
        book.open("sheet.xml", "w") as sheet,
    ):
        for _ in range(260):
            sheet.write(bytes(2**20))
    (tmp_path / "classes.csv").write_text("text,label\n" + "".join(f"a,c{i}\n" for i in range(10_001)))
    (tmp_path / "groups.csv").write_text("text,label,group\n" + "".join(f"{i},{i % 2},{i}\n" for i in range(1_000_001)))
    expected = {
        **dict.fromkeys(["huge.csv.gz", "huge.parquet", "huge.xlsx"], "unpacks to more than the limit"),
        **dict.fromkeys(["long.csv", "long.json"], "over the limit of 10,000,000 characters"),
        "deep.jsonl": "past 100 levels",
        "classes.csv": "2 to 10,000 are allowed",
        "groups.csv": "over the limit of 1,000,000",
    }
    cases = [{"data.train": name, "method": "group_dro"} for name in expected]
    cases.append({"data.name": "shortcut", "sweep.trials": 100_000})
    command = capped("-d 4000000 -t 100", [sys.executable, "-c", _REFUSALS, json.dumps(cases)])
    messages = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    for message, part in zip(messages, [*expected.values(), "limit of 100,000 runs"], strict=True):
        assert part in message
    assert not (tmp_path / "unused").exists()
