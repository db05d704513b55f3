"""`sweep.json`, which lists a sweep's trials, and where each of them stands."""

import shlex
from typing import Any, NamedTuple

from robust_jax.config.schema import Values
from robust_jax.core import locks, storage
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.experiment import run
from robust_jax.sweeps.selection import Rule

NAME = "sweep.json"
STATES = ("done", "running", "failed", "waiting")


class Trial(NamedTuple):
    folder: str
    method: str
    candidate: int  # which of the method's settings
    setting: Values
    seed: int
    holdout: str  # for the extra runs of leave-one-domain-out selection
    after_selection: bool = False  # a winner's extra seed, which has no say in who wins


class Benchmark(NamedTuple):
    """The trials on one data set."""

    name: str
    config: Values  # what they share, as changes to the defaults
    rules: list[Rule]
    trials: list[Trial]

    def changes(self, trial: Trial) -> Values:
        own: Values = {"method": trial.method, **trial.setting, "seed": trial.seed}
        return {**self.config, **own, **({"data.holdout": trial.holdout} if trial.holdout else {})}


def write(folder: Path, benchmarks: list[Benchmark]) -> None:
    """`commands.txt` is for other schedulers: its lines may run in any order, at once, and again."""

    def record(one: Benchmark) -> dict[str, Any]:
        return {**one._asdict(), "rules": [r._asdict() for r in one.rules], "trials": [t._asdict() for t in one.trials]}

    storage.write_record(folder / NAME, {"benchmarks": list(map(record, benchmarks))})
    commands = (["robust-jax", "work", f"--workdir={folder}", f"--trial={name}"] for name in trials_of(benchmarks))
    storage.write_text(folder / "commands.txt", "".join(f"{shlex.join(words)}\n" for words in commands))


def read(folder: Path) -> list[Benchmark]:
    if not (folder / NAME).exists():
        raise UserError(f"{folder} holds no sweep. Make one with `sweep --plan`.")
    return [
        Benchmark(one["name"], one["config"], [Rule(**r) for r in one["rules"]], [Trial(**t) for t in one["trials"]])
        for one in storage.read_record(folder / NAME)["benchmarks"]
    ]


def trials_of(benchmarks: list[Benchmark]) -> dict[str, tuple[Benchmark, Trial]]:
    return {trial.folder: (benchmark, trial) for benchmark in benchmarks for trial in benchmark.trials}


def state(folder: Path) -> str:
    """Of one run. One that was killed is waiting."""
    if (folder / run.RESULTS).exists():
        return "done"
    return "running" if locks.is_held(folder) else "failed" if (folder / run.FAILURE).exists() else "waiting"


def states(folder: Path) -> dict[str, str]:
    return {name: state(folder / name) for name in trials_of(read(folder))}


def failure(folder: Path) -> str:
    """Of a failed run."""
    return f"{storage.read_record(folder / run.FAILURE)['message']} Its log is {folder / run.FAILURE_LOG}."
