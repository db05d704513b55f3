"""The two-layer network of the reference files, and the means to put it through the product's step."""

import json
import pathlib

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

import robust_jax
from robust_jax.core.types import Batch, Outputs
from robust_jax.input_pipeline.sampling import deal_slots
from robust_jax.methods.erm import Erm
from robust_jax.methods.shared.algorithm import TrainState
from robust_jax.methods.shared.criterion import Criterion
from robust_jax.methods.shared.optimizer import Optimizer
from robust_jax.training import devices
from robust_jax.training.settings import ParallelSettings
from robust_jax.training.train_step import Hyperparameters


def load(name):
    return json.loads((pathlib.Path(__file__).parents[1] / "methods/reference" / f"{name}.json").read_text())


class Network(nn.Module):
    shapes: tuple

    @nn.compact
    def __call__(self, batch, dropout_rng):
        weights = {name: self.param(name, nn.initializers.zeros, shape) for name, shape in self.shapes}
        features = jnp.tanh(batch.columns["x"] @ weights["W1"] + weights["b1"])
        count = len(features)
        logits = features @ weights["W2"] + weights["b2"]
        return Outputs(logits, batch.labels, jnp.arange(count), jnp.ones(count), features)


def columns_of(step):
    labels = np.array(step["y"])
    groups = np.array(step["group"]) if "group" in step else np.indices(labels.shape)[0] * (labels.ndim > 1)
    columns = {"x": np.array(step["x"]).reshape(labels.size, -1), "label": labels.ravel(), "group": groups.ravel()}
    if "bias_log_probs" in step:
        columns["bias"] = np.array(step["bias_log_probs"])[:, None]
    if "teacher_probs" in step:
        columns["teacher"] = np.log(step["teacher_probs"])[:, None]
    return columns


def batch_of(columns, slots):
    chosen = {name: values[slots] for name, values in columns.items()}
    return Batch(None, slots, labels=chosen.pop("label"), groups=chosen.pop("group"), columns=chosen)


def arrays(tree):
    return {name: np.array(value) for name, value in tree.items()}


def layer(weights, name):
    return [{"kernel": weights.pop(f"W{name}").reshape(5, -1), "bias": weights.pop(f"b{name}").reshape(-1)}]


def updates(part, params, batches, optimizer="sgd", learning_rate=0.1, sizes=None, shards=1, backend="jit", extra=None):
    """Yields the train state and the logs after each batch of columns. `part` is an algorithm or a criterion."""
    algorithm, criterion = (Erm(), part) if isinstance(part, Criterion) else (part, Criterion())
    hardware, weights = devices.Devices(ParallelSettings(backend, shards)), arrays(params)
    sizes = np.array(sizes or np.bincount(batches[0]["group"]), float)
    optimizer = Optimizer({"adam": "adamw"}.get(optimizer, optimizer), learning_rate)
    hyperparameters = Hyperparameters(
        algorithm, criterion, optimizer, np.uint32(0), 3, None, sizes, {}, (type(algorithm), type(criterion))
    )
    gate, discriminator = (f"W{name}" in weights and layer(weights, name) for name in "gd")
    network = Network(tuple((name, array.shape) for name, array in weights.items()))
    train_state = devices.initial_state(network, weights, hyperparameters, batch_of(batches[0], np.arange(2)))
    train_state.params.update(extra or {})
    if gate:
        train_state.params["gate"] = gate
    if discriminator:
        train_state = train_state.replace(algorithm_state=(discriminator, optimizer.init(discriminator)))
    train_state = hardware.replicate(train_state)
    for step, columns in enumerate(batches):
        slots = deal_slots(columns["group"] * algorithm.separate_environments, shards)[:, None]
        batch = batch_of(columns, slots)
        run = hardware.train_function(network)
        train_state, logs = run(
            train_state, hardware.shard(batch), hardware.replicate(hyperparameters), np.int32(step), np.int32(1)
        )
        yield jax.device_get(train_state), dict(zip(logs.names, np.asarray(logs.values)[0], strict=False))


def on_devices(step, backend):
    """`make_step`'s step, as a function of whole batches. `copies` is `shard_map` with a state for each device."""
    if backend == "jit":
        return jax.jit(step)
    if backend == "explicit":
        by_row = NamedSharding(jax.make_mesh((4,), ("rows",), (AxisType.Explicit,)), PartitionSpec("rows"))
        return lambda state, *batch: jax.jit(step)(state, *jax.device_put(batch, by_row))
    mesh, whole, rows = Mesh(jax.devices(), ("rows",)), PartitionSpec(), PartitionSpec("rows")
    if backend == "shard_map":
        return jax.jit(jax.shard_map(step, mesh=mesh, in_specs=(whole, rows, rows, rows), out_specs=whole))
    if backend == "copies":

        def varying(state, *batch):
            return step(jax.lax.pcast(state, "rows", to="varying"), *batch)

        return on_devices(varying, "shard_map")
    mapped = jax.pmap(step, "rows", in_axes=(None, 0, 0, 0), out_axes=None)
    return lambda state, *batch: mapped(state, *jax.tree.map(lambda x: x.reshape(4, -1, *x.shape[1:]), batch))


def own_updates(method, settings, params, batches, optimizer, learning_rate, sizes, backend):
    """Yields what `updates` does, from `make_step`."""

    def logits(weights, x):
        return jnp.tanh(x @ weights["W1"] + weights["b1"]) @ weights["W2"] + weights["b2"]

    options = {"group_sizes": sizes or np.bincount(batches[0]["group"]), "axis": None if backend == "jit" else "rows"}
    init, step = robust_jax.make_step(method, logits, getattr(optax, optimizer)(learning_rate), **options, **settings)
    state, step = init(arrays(params)), on_devices(step, backend)
    for columns in batches:
        state, logs = jax.device_get(step(state, columns["x"], columns["label"], columns["group"]))
        yield TrainState({"model": state.params}, state.optimizer_state, state.algorithm_state), logs


def weights_of(train_state):
    """By the reference files' names."""
    state = train_state.algorithm_state
    extras = {"g": train_state.params.get("gate"), "d": state[0] if isinstance(state, tuple) else None}
    others = {
        f"{letter}{name}": extras[name][0][key]
        for name in extras
        if extras[name]
        for letter, key in (("W", "kernel"), ("b", "bias"))
    }
    return {**train_state.params["model"], **others}
