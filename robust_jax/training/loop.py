"""Trains to the last step, from wherever an earlier attempt stopped."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from robust_jax.core import stopping
from robust_jax.core.errors import DivergedError
from robust_jax.core.storage import Path
from robust_jax.core.types import PyTree
from robust_jax.training.checkpoints import Checkpoints
from robust_jax.training.logs import Listener, RunLog
from robust_jax.training.settings import LoopSettings
from robust_jax.training.throughput import Throughput
from robust_jax.training.trainer import Trainer

_STATE = "learner"  # the train state's key in checkpoints of every format


class Selected(NamedTuple):
    step: int
    params: PyTree
    last_step: int  # before `steps`, if patience ran out
    log: list[dict[str, Any]]


class Goal(NamedTuple):
    """The score that `select` and `patience` go by."""

    score: str  # `split/metric`
    sign: int = 1  # it is maximised, times this


def train(
    trainer: Trainer,
    evaluate: Callable[[int, PyTree], dict[str, float]],
    folder: Path,
    title: str,
    goal: Goal | None = None,
    listener: Listener | None = None,
) -> Selected:
    """`evaluate` returns scores named `split/metric`."""
    loop = trainer.loop
    train_state = trainer.initial_state()
    best = None if loop.select == "last" else _copy(train_state.params)
    step = 0
    progress: dict[str, Any] = {"rows": [], "best_step": loop.steps, "best_score": None}
    with stopping.deferred(), contextlib.closing(Checkpoints(folder / "checkpoints")) as checkpoints:
        if restored := checkpoints.restore({_STATE: train_state, "best": best}):
            step, arrays, progress = restored
            train_state, best = arrays[_STATE], arrays["best"]
        speed = Throughput(trainer, trainer.flops_per_step(train_state.params), folder)
        log = RunLog(folder, loop, title, step, progress["rows"], listener)
        with contextlib.closing(log), contextlib.closing(speed):
            for stop in () if _is_out_of_patience(loop, progress) else _stops(loop, step):
                speed.resume()
                for chunk in trainer.advance(train_state, step, stop):
                    train_state = chunk.train_state
                    log.add_chunk(chunk.first, chunk.steps, chunk.logs)
                    speed.add(chunk)
                    step = chunk.first + chunk.steps
                    if leaving := stopping.is_asked():
                        break
                log.drain()
                log.add_timings(step, speed.pause())
                if not _all_finite(train_state.params):
                    raise DivergedError(f"The weights are not finite at step {step}. Lower optimizer.learning_rate.")
                if _due(step, loop.eval_every, loop):
                    scores = evaluate(step, trainer.network_params(train_state.params))
                    log.add_scores(scores)
                    progress["waited"] = progress.get("waited", 0) + 1
                    if goal and goal.score in scores and _is_gain(goal, scores, progress["best_score"]):
                        best = None if best is None else _copy(train_state.params)
                        progress |= {"best_step": step, "best_score": scores[goal.score], "waited": 0}
                    leaving = leaving or _is_out_of_patience(loop, progress)
                if leaving or _due(step, loop.checkpoint_every, loop):
                    checkpoints.save(step, {_STATE: train_state, "best": best}, {**progress, "rows": list(log.rows)})
                if leaving:
                    break
    params = trainer.network_params(train_state.params if best is None else best)
    return Selected(step if best is None else progress["best_step"], trainer.devices.whole(params), step, log.rows)


def _is_gain(goal: Goal, scores: dict[str, float], best_score: float | None) -> bool:
    return best_score is None or goal.sign * scores[goal.score] > goal.sign * best_score


def _is_out_of_patience(loop: LoopSettings, progress: dict[str, Any]) -> bool:
    return bool(0 < loop.patience <= progress.get("waited", 0))


def _stops(loop: LoopSettings, step: int) -> Iterator[int]:
    while step < loop.steps:
        periods = [period for period in (loop.eval_every, loop.checkpoint_every) if period]
        step = min([loop.steps, *((step // period + 1) * period for period in periods)])
        yield step


def _due(step: int, period: int, loop: LoopSettings) -> bool:
    return step == loop.steps or (period > 0 and step % period == 0)


@jax.jit
def _copy(tree: PyTree) -> PyTree:
    return jax.tree.map(jnp.copy, tree)


@jax.jit
def _all_finite(tree: PyTree) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
