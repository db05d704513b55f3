"""Runs a method's stages, and keeps what they train in folders named by what decides it."""

import contextlib
import dataclasses
import hashlib
import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from robust_jax.algorithms.criterion import Criterion
from robust_jax.algorithms.erm import Erm
from robust_jax.config import schema
from robust_jax.core import hosts, locks, storage
from robust_jax.core.errors import UserError
from robust_jax.core.storage import Path
from robust_jax.core.types import PyTree
from robust_jax.datasets.grouping import Grouping, number_groups
from robust_jax.experiment.preparation import Prepared
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.stages.last_layer import ProbeFirst
from robust_jax.training import inspection, loop
from robust_jax.training.devices import Devices
from robust_jax.training.plan import Plan
from robust_jax.training.trainer import Trainer

_OF_THE_MAIN_RUN = ("steps", "select", "eval_every", "track_test", "log_every", "sampling", "groups_per_batch")
_GENERATOR_STREAM = 4


class StageRunner:
    """The `StageContext` that stages get."""

    def __init__(self, values: schema.Values, prepared: Prepared, folder: Path) -> None:
        self._values, self._prepared, self._folder = values, prepared, folder
        self._settings = settings = schema.settings_of(values)
        self.task, self.table, self.bias = prepared.task, prepared.train, settings.bias
        self.steps, self.batch_size, self.rate = settings.steps, settings.batch_size, settings.optimizer.learning_rate
        self._stages = schema.assembly_of(values).stages
        if settings.model.tuning == "lp_ft":
            self._stages.insert(0, ("lp_ft", ProbeFirst()))
        self.findings: dict[str, dict[str, Any]] = {}
        self._current = ""

    def check(self) -> None:
        for name, stage in self._stages:
            self._current = name
            stage.check(self)

    def before(self, plan: Plan) -> Plan:
        for name, stage in self._stages:
            self._current = name
            plan = stage.before(plan, self)
        return plan

    def after(self, params: PyTree, plan: Plan) -> PyTree:
        for name, stage in self._stages:
            self._current = name
            params = stage.after(params, plan, self)
        return params

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, _GENERATOR_STREAM])

    def fit(self, plan: Plan, steps: int, rate: float = 0) -> PyTree:
        return self._train(plan, steps, rate or self.rate, 0, lambda folder, step, params: None)[1]

    def track(self, plan: Plan, steps: int, looks: int) -> dict[str, np.ndarray]:
        def look(folder: Path, step: int, params: PyTree) -> None:
            found = self.inspect(params, plan.examples, "confidence", "correct")
            both = np.stack([found["confidence"], found["correct"]])
            hosts.on_lead(lambda: _save(folder / f"look_{step:010}.npy", both))

        folder, _ = self._train(plan, steps, self.rate, -(-steps // looks), look)
        confidence, correct = np.stack([_load(path) for path in sorted(folder.glob("look_*.npy"))], axis=1)
        return {"confidence": confidence, "correct": correct > 0}

    def inspect(self, params: PyTree, examples: Encoded, *names: str) -> dict[str, np.ndarray]:
        return inspection.inspect(self.task, params, examples, Devices(self._settings.parallel), *names)

    def validation(self) -> tuple[Encoded, np.ndarray]:
        dataset = self._prepared.dataset
        table = dataset.splits.get("balanced_validation", dataset.splits.get("validation"))
        names = None if table is None or not dataset.groups else Grouping(dataset.groups, self.table).names(table)
        if table is None or names is None:
            raise UserError(
                f"{self._current} needs validation rows with groups. Set data.validation_fraction and data.groups."
            )
        examples = self.task.encode(table)
        return examples, number_groups(names)[0][examples.rows]

    def remember(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        identity = {
            key: value for key, value in self._identity().items() if key.startswith(("data.", "model.", "decode."))
        }
        rows = [self._identity()] if self._prepared.augmented else []
        path = self._folder / f"{_digest(identity, name, *rows)}.npy"
        hosts.on_lead(lambda: None if path.exists() else _save(path, compute()))
        return _load(path)

    def report(self, **findings: Any) -> None:
        self.findings.setdefault(self._current, {}).update(findings)

    def _identity(self) -> dict[str, Any]:
        """Of an ERM run on the same rows."""
        found = schema.identity({**self._values, "method": "erm"})
        kept = {
            key: value for key, value in found.items() if key not in _OF_THE_MAIN_RUN and not key.startswith("bias.")
        }
        augmented = self._prepared.augmented
        return {**kept, "data.hashes": self._prepared.dataset.hashes, "added": augmented and augmented.counts["name"]}

    def _train(
        self, plan: Plan, steps: int, rate: float, every: int, look: Callable[[Path, int, PyTree], None]
    ) -> tuple[Path, PyTree]:
        settings = dataclasses.replace(self._settings, steps=steps, select="last", eval_every=every, sampling="uniform")
        warmup = min(settings.optimizer.warmup_steps, steps * settings.optimizer.warmup_steps // self.steps)
        optimizer = settings.optimizer.replace(learning_rate=rate, warmup_steps=warmup)
        start = [array for _, array in sorted((plan.start or {}).items())]
        folder = self._folder / _digest(self._identity(), steps, rate, warmup, every, plan.tuning, plan.counts, *start)
        plain = Plan(
            self._prepared.examples.with_columns(group=0 * plan.groups), plan.counts, None, plan.start, plan.tuning
        )
        trainer = Trainer(
            self.task, plain, Erm(), Criterion(), optimizer, settings.model.dropout, settings, settings.parallel
        )

        def evaluate(step: int, params: PyTree) -> dict[str, float]:
            look(folder, step, params)
            return {}

        with contextlib.ExitStack() as held:  # another worker may need the same model: wait for it
            hosts.on_lead(lambda: held.enter_context(locks.hold(folder, wait=True)))
            return folder, loop.train(trainer, evaluate, folder, f"{self._current}, a stage").params


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            np.asarray(part).tobytes() if hasattr(part, "shape") else json.dumps(part, sort_keys=True).encode()
        )
    return digest.hexdigest()[:16]


def _save(path: Path, array: np.ndarray) -> None:
    with storage.atomic(path) as stream:
        np.save(stream, array, allow_pickle=False)


def _load(path: Path) -> np.ndarray:
    return np.asarray(np.load(io.BytesIO(path.read_bytes()), allow_pickle=False))
