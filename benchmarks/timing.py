"""Times the product and PyTorch in turns, on the same weights and batches."""

import dataclasses
import pathlib
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import baselines
import jax
import numpy as np
import torch
from workloads import Workload

from robust_jax.config.given import Config
from robust_jax.core.types import flat
from robust_jax.experiment.cache import RunCache
from robust_jax.experiment.resolved import Experiment
from robust_jax.input_pipeline.encoded import Encoded
from robust_jax.models.pretrained.heads import PublishedHead
from robust_jax.tasks.base import Inference
from robust_jax.training.logs import RunLog
from robust_jax.training.predict import Predictor

Figures = dict[str, Any]
DECODED_ROWS = 1024
_GROUPED_BATCHES = 50  # that are sorted by length together


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    if baselines.DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def compared(times: dict[str, list[float]], units: int) -> Figures:
    """A ratio is the median over rounds of the baseline's time over ours."""
    figures: Figures = {
        "ms": {
            name: [round(1000 * f(seconds) / units, 3) for f in (min, statistics.median, max)]
            for name, seconds in times.items()
        }
    }
    for name in times.keys() - {"ours"}:
        ratios, key = np.array(times[name]) / times["ours"], "ratio" if name == "eager" else f"ratio_{name}"
        figures |= {
            key: round(float(np.median(ratios)), 2),
            f"{key}_range": [round(float(f(ratios)), 2) for f in (min, max)],
        }
    return figures


def matmul_rates() -> dict[str, float]:
    """Each library's FLOP/s on large square matrices."""
    size, dtype = (2048, "float32") if baselines.DEVICE == "cpu" else (8192, "bfloat16")
    x, y = (
        jax.numpy.ones((size, size), dtype),
        torch.ones(size, size, dtype=getattr(torch, dtype), device=baselines.DEVICE),
    )
    works = {"ours": lambda: x @ x, "eager": lambda: [y @ y][1:]}
    return {name: 2 * size**3 / min(seconds(work) for _ in range(8)) for name, work in works.items()}


class Ours:
    """The product's loop: sampling, packing, steps and the log."""

    def __init__(self, changes: dict[str, Any], cache: RunCache) -> None:
        steps = Experiment(Config.of(changes), cache).config["steps"]  # the default, which decides the shapes
        config = Config.of({"defaults": "fixed", **changes, "steps": steps})
        self.experiment = experiment = Experiment(config, cache)
        self.config, self.examples = experiment.config, experiment.prepared.examples
        self.trainer = experiment.trainer(experiment.plan())
        self.train_state = self.trainer.initial_state()
        self._folder = tempfile.TemporaryDirectory()
        endless = dataclasses.replace(self.trainer.loop, steps=0)  # which reports no progress
        self.log = RunLog(pathlib.Path(self._folder.name), endless, "", 0, [])

    def weights(self) -> baselines.Weights:
        return {path: np.array(value) for path, value in flat(self.train_state.params["model"]).items()}

    def run(self, start: int, stop: int) -> float:
        for chunk in self.trainer.advance(self.train_state, start, stop):
            self.train_state = chunk.train_state
            self.log.add_chunk(chunk.first, chunk.steps, chunk.logs)
        self.log.drain()
        return float(chunk.logs.values[chunk.steps - 1, chunk.logs.names.index("loss")])

    def drawn(self, start: int, stop: int) -> np.ndarray:
        return self.trainer.batches.sampler.draw(0, np.arange(start, stop))


class Collator:
    def __init__(self, examples: Encoded) -> None:
        self._labels = torch.tensor(examples.labels).long() if examples.labels is not None else None
        self.lengths = np.sum([stream.lengths for stream in examples.streams], axis=0)
        names = ("source", "target") if examples.labels is None else ("text",)
        self._rows = {
            (name, key): torch.tensor(array).long().split(stream.lengths.tolist())
            for name, stream in zip(names, examples.streams, strict=False)
            for key, array in stream.values.items()
            if key != "translations"
        }

    def __call__(self, chosen: np.ndarray) -> baselines.Inputs:
        batch, indices = {} if self._labels is None else {"label": self._labels[chosen]}, chosen.tolist()
        for (name, key), rows in self._rows.items():
            batch[f"{name}_{key}"], batch[f"{name}_mask"] = baselines.padded([rows[index] for index in indices])
        return {name: x.to(baselines.DEVICE, non_blocking=True) for name, x in batch.items()}


def _twin(ours: Ours, dropout: float) -> torch.nn.Module:
    weights, config = ours.weights(), ours.config
    if config["model.name"] == "bag":
        return baselines.Bag.of(weights, dropout)
    if config["model.name"] == "transformer":
        return baselines.Transformer(weights, config["model.layers"], config["model.heads"], dropout)
    import transformers

    from robust_jax.models.pretrained.weights import exported

    rates = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    published = transformers.AutoConfig.from_pretrained(
        config["model.name"], num_labels=len(weights["head/bias"]), **rates
    )
    model = transformers.AutoModelForSequenceClassification.from_config(published)
    model.load_state_dict(
        {
            name: torch.tensor(x)
            for name, x in exported(weights, ours.trainer.task.spec.learned["config"], PublishedHead.SEQUENCE).items()
        }
    )
    return baselines.Classifier(model)


def training(workload: Workload, rounds: int, stronger: list[str]) -> Figures:
    cache, steps, figures = RunCache(), workload.steps, Figures()
    # A rate this small drops nothing, and shares the timed program.
    exact = Ours({**workload.changes, "model.dropout": 1e-9}, cache)
    method, rate, collate = exact.config["method"], exact.config["optimizer.learning_rate"], Collator(exact.examples)
    twin = baselines.Trainer(_twin(exact, 0.0), method, rate)
    start = time.perf_counter()
    final = {"ours": exact.run(0, steps)}
    figures["first_steps_seconds"] = {"ours": round(time.perf_counter() - start, 1)}
    final["eager"] = [float(twin.step(collate(chosen))) for chosen in exact.drawn(0, steps)][-1]
    np.testing.assert_allclose(final["ours"], final["eager"], rtol=1e-3 if baselines.DEVICE == "cpu" else 5e-2)
    figures["final_loss"] = final
    if method == "irm":
        forms, batch = (baselines.irm_loss, baselines.irm_loss_in_closed_form), collate(exact.drawn(0, 1)[0])
        usual, closed = (form(twin.model, batch).item() for form in forms)
        np.testing.assert_allclose(closed, usual, rtol=1e-4)

    ours = Ours(workload.changes, cache)
    drawn = ours.drawn(0, max(rounds * steps, _GROUPED_BATCHES))
    batches = dict.fromkeys(("eager", *stronger), drawn)
    if "grouped" in batches and method == "erm":
        pools = [drawn[i : i + _GROUPED_BATCHES].ravel() for i in range(0, len(drawn), _GROUPED_BATCHES)]
        grouped = np.concatenate([pool[np.argsort(collate.lengths[pool])] for pool in pools]).reshape(drawn.shape)
        batches["grouped"] = grouped[
            np.linspace(0, len(grouped) - 1, rounds * steps).astype(int).reshape(steps, rounds).T.ravel()
        ]
        if "compiled" in batches:
            batches["compiled"] = batches["grouped"]
    else:
        batches.pop("grouped", None)  # it would mix the environments
    torch_trainers = {name: baselines.Trainer(_twin(ours, 0.1), method, rate, name == "compiled") for name in batches}

    def theirs(name: str, first: int, stop: int) -> None:
        for chosen in batches[name][first:stop]:
            torch_trainers[name].step(collate(chosen))

    for name in torch_trainers:
        figures["first_steps_seconds"][name] = round(seconds(lambda name=name: theirs(name, 0, 3)), 1)  # type: ignore[misc]
    if "compiled" in batches:
        theirs("compiled", 0, rounds * steps)  # another shape may compile again
    ours.run(0, 1)
    figures["other_shapes_seconds"] = round(seconds(lambda: _compile_shapes(ours, rounds * steps)), 1)
    times: dict[str, list[float]] = {name: [] for name in ("ours", *torch_trainers)}
    for first in range(0, rounds * steps, steps):
        times["ours"].append(seconds(lambda first=first: ours.run(first, first + steps)))  # type: ignore[misc]
        for name in torch_trainers:
            times[name].append(seconds(lambda name=name, first=first: theirs(name, first, first + steps)))  # type: ignore[misc]
    step_seconds, tokens = (
        sum(times["ours"]) / rounds / steps,
        collate.lengths[drawn[: rounds * steps]].sum(axis=1).mean(),
    )
    flops = ours.trainer.flops_per_step(ours.train_state.params) * tokens / ours.trainer.batches.tokens_per_step
    host = seconds(lambda: len(list(ours.trainer.batches.chunks(0, 0, 256, 64)))) / 256
    figures["host_share"] = round(host / step_seconds, 3)
    if ours.config["model.name"] != "bag":  # a bag of embeddings has next to no matrix products
        rates = matmul_rates()
        figures["matmul_gflops"] = {name: round(rate / 1e9) for name, rate in rates.items()}
        figures["share_of_matmul_rate"] = round(flops / step_seconds / max(rates.values()), 3)
    return {**compared(times, steps), **figures}


def _compile_shapes(ours: Ours, steps: int) -> None:
    """Makes one step in each shape that the timed steps have."""
    shapes = {
        (batch.inputs.ids.shape, batch.extents): step
        for step in range(min(steps, 200))
        for _, batch in ours.trainer.batches.chunks(0, step, step + 1, 1)
    }
    for step in shapes.values():
        ours.run(step, step + 1)
    if steps > 200:
        ours.run(0, steps)


def predictor_of(ours: Ours) -> tuple[Predictor, Inference]:
    inference = ours.trainer.task.inference(ours.experiment.dataset.splits["test"].head(DECODED_ROWS))
    return Predictor(inference, ours.trainer.devices, ours.config["model.matmul_precision"]), inference


def decoding(workload: Workload, rounds: int) -> Figures:
    """The baseline's batches are sorted by length too."""
    cache = RunCache()
    ours = Ours(workload.changes, cache)
    ours.run(0, workload.steps)
    predictor, inference = predictor_of(ours)
    collate, params = Collator(inference.inputs), ours.train_state.params["model"]
    model: Any = _twin(ours, 0.0).to(baselines.DEVICE).eval()
    order, length = np.argsort(collate.lengths, kind="stable"), inference.function.length  # type: ignore[attr-defined]

    def theirs() -> np.ndarray:
        return torch.cat([model.decode(collate(chosen), length) for chosen in order.reshape(-1, 128)]).cpu().numpy()

    compiling, tokens = seconds(lambda: predictor(params)), predictor(params)["tokens"][order]
    same = float((tokens == theirs()).all(axis=1).mean())
    np.testing.assert_array_less(0.98 if baselines.DEVICE == "cpu" else 0.3, same)
    times = [(seconds(lambda: predictor(params)), seconds(theirs)) for _ in range(rounds)]
    figures = {
        "same_outputs": same,
        "mean_tokens": float((tokens != baselines.END).sum(axis=1).mean()),
        "first_steps_seconds": {"ours": round(compiling, 1)},
    }
    return {**compared({"ours": [a for a, _ in times], "eager": [b for _, b in times]}, len(order)), **figures}


def cost_over_erm(workload: Workload, rounds: int) -> Figures:
    cache, steps = RunCache(), workload.steps
    methods = ("erm", "group_dro", "irm", "vrex", "fish", "idgm")
    runs = {method: Ours({**workload.changes, "method": method}, cache) for method in methods}
    times = {method: [] for method in methods}  # type: dict[str, list[float]]
    for _ in range(rounds + 1):
        for method, ours in runs.items():
            times[method].append(seconds(lambda ours=ours: ours.run(0, steps)))  # type: ignore[misc]
    return {
        method: round(float(np.median(np.array(times[method][1:]) / times["erm"][1:])), 2) for method in methods[1:]
    }
