"""`gs://` workdirs, through the real clients and a stand-in store."""

import threading
import time

import bucket
import helpers
import pytest
from etils.epath import gpath

import robust_jax
from robust_jax.core import locks, storage
from robust_jax.core.errors import BusyError


@pytest.fixture(scope="module")
def store():
    with bucket.Store() as running, pytest.MonkeyPatch.context() as patch:
        for name, value in running.environment.items():
            patch.setenv(name, value)
        threading.Thread(target=running.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield running
        running.shutdown()


def test_a_sweep_in_a_bucket_resumes_and_equals_one_on_a_disk(store, tmp_path, monkeypatch):
    changes = {**helpers.TINY, **helpers.for_method("jtt", tmp_path), "steps": 8, "checkpoint_every": 2}
    config = robust_jax.default_config({**changes, "sweep.seeds": 0})
    expected = robust_jax.sweep(config, tmp_path / "disk")
    helpers.interrupt_at(6, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        robust_jax.sweep(config, "gs://bucket/sweep")
    assert any("/checkpoints/4/" in name for name in store.objects)
    assert robust_jax.sweep(config, "gs://bucket/sweep").equals(expected)
    (trial,) = (tmp_path / "disk").glob("jtt-*")
    for name, content in helpers.outcome(trial).items():
        assert store.objects[f"sweep/{trial.name}/{name}"][1] == content
    assert not any(f"{trial.name}/checkpoints/2/" in name for name in store.objects)
    assert any("/tensorboard/events" in name and content for name, (_, content) in store.objects.items())
    assert len(robust_jax.predict("gs://bucket/sweep", changes["data.train"])) == 90


def test_a_lease_keeps_others_out_until_it_lapses(store, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    folder = storage.locate("gs://bucket/leased")
    with locks.claim(folder, "config.json"):
        assert locks.is_held(folder)
        with pytest.raises(BusyError), locks.claim(folder, "config.json"):
            pass
    assert not locks.is_held(folder)
    store.objects["leased/.lock/7"] = 1, str(time.time() + 0.5).encode()  # as a killed command leaves it
    with locks.claim(folder, "config.json"):
        assert "leased/.lock/8" in store.objects


def test_a_lease_outlives_a_refusal_that_is_no_os_error(store, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    with locks.claim(storage.locate("gs://bucket/refused"), "config.json"):
        first = store.objects["refused/.lock/0"]
        store.refusals.append(409)  # gcsfs raises HttpError for this at once, and for 429 and 503 after its retries
        while store.objects["refused/.lock/0"] == first:
            assert any(thread.name.endswith("(_renew)") for thread in threading.enumerate())
            time.sleep(0.05)
    assert not store.refusals


def test_a_bucket_never_goes_through_tensorflow(store, monkeypatch):
    monkeypatch.delenv("EPATH_USE_TF", raising=False)
    storage.locate("gs://bucket/any")
    assert not gpath._epath_use_tf()
