"""`compile`, for H100s with JAX's CUDA plugin and for TPUs without their library."""

import os
import subprocess

import helpers
import pytest

from robust_jax import UserError
from robust_jax.training import absent_hardware

METHODS = ("erm", "group_dro", "irm", "fish", "idgm")
FUSED = {"model.name": "transformer", "model.fused_attention": True, "model.attention_dropout": "never"}
FUSED |= {"model.dtype": "bfloat16"}


def compiled(hardware, variants, tmp_path, **environment):
    """In another process, whose JAX has traced nothing for the CPU."""
    shared = {**helpers.TINY, **helpers.for_method("erm", tmp_path), "model.width": 16, "batch_size": 24}
    commands = [
        ["compile", f"--hardware={hardware}", f"--out={tmp_path}/{name}.json", *helpers.flags(shared | changes)]
        for name, changes in variants.items()
    ]
    subprocess.run(helpers.many_commands(commands, tmp_path), env=os.environ | environment, check=True)
    return {name: helpers.record(tmp_path / f"{name}.json") for name in variants}


def every_method_and_backend():
    """The small model stands for the methods and their collectives, and the Transformer for the rest."""
    return {
        f"{method}-{backend}": {"method": method, "parallel.backend": backend}
        for method in METHODS
        for backend in ("jit", "pmap")
    }


def test_each_method_compiles_for_h100s_and_split_weights_are_gathered(tmp_path):
    if not (plugin := os.environ.get("ROBUST_JAX_TEST_CUDA")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set ROBUST_JAX_TEST_CUDA to the CUDA plugin's folder")
    split = {**FUSED, "method": "irm", "parallel.shard_weights": True, "model.width": 256}  # heads of 128
    split |= {"optimizer.clip_norm": 1.0}
    # Under `jit` XLA adds the collectives, so ERM and the split weights stand for it.
    variants = {name: own for name, own in every_method_and_backend().items() if "pmap" in name or "erm" in name}
    figures = compiled("h100:4", variants | {"split": split}, tmp_path, PYTHONPATH=plugin)
    trainer = helpers.trainer({**helpers.for_method("erm", tmp_path), "model.width": 16})
    weights = helpers.as_vector(trainer.initial_state().params)
    assert figures["erm-jit"]["state_bytes"] == figures["erm-pmap"]["state_bytes"] == 3 * weights.nbytes + 4
    for one in figures.values():
        assert one["collectives"]["all-reduce"] > 0
        assert "all-to-all" not in one["collectives"]
        assert one["peak_bytes"] > one["state_bytes"]
    assert figures["split"]["state_bytes"] < 0.3 * figures["split"]["whole_state_bytes"]
    assert figures["split"]["collectives"]["all-gather"] > 0
    assert figures["split"]["collectives"]["reduce-scatter"] > 1  # the losses' one, and those of split gradients
    assert figures["split"]["kernels"] > 1


def test_each_method_lowers_for_tpus(tmp_path):
    fused = {
        f"fused-{backend}": {**FUSED, "method": "fish", "parallel.backend": backend} for backend in ("jit", "pmap")
    }
    figures = compiled("tpu:4", every_method_and_backend() | fused, tmp_path)
    assert {name for name, one in figures.items() if one["kernels"]} == {*fused}
    assert {one["dtype"] for one in figures.values()} == {"bfloat16"}


@pytest.mark.parametrize(
    ("environment", "gigabytes"),
    [({}, 63.7), ({"XLA_CLIENT_MEM_FRACTION": ".9"}, 76.5), ({"XLA_PYTHON_CLIENT_ALLOCATOR": "platform"}, 85.0)],
)
def test_only_the_share_of_an_h100_that_jax_takes_counts(environment, gigabytes, monkeypatch):
    monkeypatch.setattr(os, "environ", environment)
    assert absent_hardware.usable_bytes() / 1e9 == pytest.approx(gigabytes, abs=0.05)
    monkeypatch.setattr(os, "environ", {"XLA_PYTHON_CLIENT_MEM_FRACTION": "most"})
    with pytest.raises(UserError, match="must be a share"):
        absent_hardware.usable_bytes()


def test_a_loss_that_needs_a_stage_is_refused(tmp_path):
    trainer = helpers.experiment(helpers.for_method("reweight", tmp_path)).trial_trainer()
    with pytest.raises(UserError, match="'bias', which no stage has added"):
        next(trainer.advance(trainer.initial_state(), 0, 1))


@pytest.mark.parametrize("hardware", ["a100", "h100:0", "h100:2000", "tpu:x"])
def test_unknown_hardware_is_refused(hardware):
    assert "--hardware" in helpers.cli("compile", f"--hardware={hardware}", status=2).stderr
