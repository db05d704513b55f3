"""Without an extra, a user is told which to install."""

import importlib.util
import subprocess
import sys

import helpers
import pytest


@pytest.mark.parametrize(
    ("extra", "rows", "workdir"),
    [("xlsx", "rows.xlsx", "run"), ("gcs", "rows.csv", "gs://bucket/run")],
)
def test_the_message_names_the_extra(extra, rows, workdir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    helpers.reviews().to_excel("rows.xlsx", index=False)
    helpers.reviews().to_csv("rows.csv", index=False)
    find_spec, missing = importlib.util.find_spec, ("openpyxl", "gcsfs")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name in missing else find_spec(name))
    for name in missing:
        monkeypatch.setitem(sys.modules, name, None)
    refusal = helpers.cli("train", "--config=custom", f"--config.data.train={rows}", f"--workdir={workdir}", status=2)
    assert f"pip install '.[{extra}]'" in refusal.stderr


def test_a_run_needs_no_extra_and_no_pytorch(tmp_path):
    changes = {**helpers.TINY, "data.train": helpers.task_file("classification", tmp_path)}
    program = (
        "import sys; sys.modules.update(openpyxl=None, gcsfs=None, tensorboard=None); import robust_jax as r\n"
        f"r.train(r.default_config({changes}), 'run'); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "run/results.json").exists()
