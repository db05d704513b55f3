"""Times robust_jax beside PyTorch. docs/performance.md has the method and the figures.

python benchmarks/compare.py --out=FILE [--data=DIR] [--only=NAME,...]
"""

import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import workloads
from absl import app, flags

from robust_jax.cli import process

_OUT = flags.DEFINE_string("out", None, "The JSON file to write.", required=True)
_DATA = flags.DEFINE_string(
    "data", os.environ.get("ROBUST_JAX_TEST_DATA"), "A folder with MultiNLI and COGS, as for the tests."
)
_ONLY = flags.DEFINE_list("only", [], "Workloads to run. Unset, all that suit the hardware.")
_ROUNDS = flags.DEFINE_integer("rounds", 5, "Timings of each side.")
_STRONGER = flags.DEFINE_list("stronger", ["grouped"], "Further baselines: grouped, and compiled, which takes minutes.")
_RATES, _SEEDS, _SWEEP_STEPS = (1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2), (0, 1, 2), 1000
_SAME_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_ARENA_MAX": "1"}


def _run(*arguments: object, **environment: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def sweep(folder: pathlib.Path) -> dict[str, Any]:
    """24 IRM trials from an empty cache, against a process for each. Then the start-up times."""
    changes = {**workloads.small(folder, "irm").changes, "steps": _SWEEP_STEPS, "defaults": "fixed"}
    keys = [f"--config.{key}={value}" for key, value in changes.items()]
    space = f"--config.sweep.space.optimizer.learning_rate={','.join(map(str, _RATES))}"
    cold = {"ROBUST_JAX_CACHE": str(folder / "cache"), "JAX_COMPILATION_CACHE_DIR": str(folder / "cache/compiled")}
    ours = _run("-m", "robust_jax", "sweep", "--config=custom", f"--workdir={folder}/sweep", *keys, space, **cold)
    script = pathlib.Path(__file__).with_name("baseline_trial.py")
    theirs = len(_SEEDS) * sum(  # every seed is the same work, so one is timed
        _run(script, changes["data.train"], folder / "trial", rate, 0, _SWEEP_STEPS, **_SAME_ALLOCATOR)
        for rate in _RATES
    )
    one_step = _run(
        "-m", "robust_jax", "train", "--config=custom", f"--workdir={folder}/run", *keys, "--config.steps=1", **cold
    )
    return {
        "ratio": round(theirs / ours, 2),
        "seconds": {"ours": round(ours, 1), "eager": round(theirs, 1)},
        "warm_run_of_one_step_seconds": round(one_step, 1),
        "help_seconds": round(_run("-m", "robust_jax", "--help"), 2),
    }


def main(_: list[str]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch shares the GPU
    process.set_up()
    import jax
    import timing

    jax.config.update("jax_enable_compilation_cache", False)
    beside = pathlib.Path(__file__).resolve().parents[2] / "shared/data"
    data, rounds, stronger = _DATA.value or (str(beside) if beside.is_dir() else ""), _ROUNDS.value, _STRONGER.value
    on_cpu = jax.default_backend() == "cpu"
    cpu: dict[str, Callable[[pathlib.Path], Any]] = {
        "small_irm": lambda folder: timing.training(workloads.small(folder, "irm"), rounds, stronger),
        "small_fish": lambda folder: timing.training(workloads.small(folder, "fish"), rounds, stronger),
        "scan_transformer": lambda _: timing.training(workloads.scan(128, 6), rounds, stronger),
        "minilm_mnli": lambda _: timing.training(workloads.minilm(data), rounds, stronger),
        "decode_cogs": lambda _: timing.decoding(workloads.decoding(data), rounds),
        "cost_over_erm": lambda _: timing.cost_over_erm(workloads.scan(96, 6, layers=1), rounds),
        "small_cost_over_erm": lambda folder: timing.cost_over_erm(workloads.small(folder, "erm"), rounds),
        "sweep": sweep,
    }
    accelerator: dict[str, Callable[[pathlib.Path], Any]] = {
        "bert_base": lambda folder: timing.training(workloads.bert_base(folder), rounds, stronger),
        "csordas_scan": lambda _: timing.training(workloads.scan(256, 100), rounds, stronger),
        "decode_scan": lambda _: timing.decoding(workloads.decoding(""), rounds),
    }
    results = {}
    for name in _ONLY.value or (cpu if on_cpu else accelerator):
        with tempfile.TemporaryDirectory() as folder:
            results[name] = (cpu | accelerator)[name](pathlib.Path(folder))
        print(name, json.dumps(results[name]), flush=True)
        pathlib.Path(_OUT.value).write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    app.run(main)
