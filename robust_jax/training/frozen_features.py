"""Caches each sequence's features under `model.tuning=head`, for all methods, seeds, splits and commands."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import pathlib
import weakref

import jax
import numpy as np

from robust_jax.core import platforms, storage
from robust_jax.core.rng import DropoutRng
from robust_jax.core.types import Array, Batch, PyTree, nested
from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.input_pipeline.packing import Layout
from robust_jax.input_pipeline.token_cache import UNREADABLE
from robust_jax.models.pretrained.trunk import Trunk
from robust_jax.tasks.base import Inference, Task
from robust_jax.training.devices import Devices
from robust_jax.training.predict import Predictor
from robust_jax.training.settings import ParallelSettings

_LAYOUT = 1  # raise it when the features change
_SEQUENCES_PER_FILE = 16_384  # a killed command loses at most one file's
_KEY = np.dtype("V16")
_REMEMBERED = 8  # splits

_stores: weakref.WeakKeyDictionary[Task, "_Store"] = weakref.WeakKeyDictionary()


def instead_of_tokens(task: Task, examples: Encoded) -> tuple[Encoded, Layout]:
    """Returns the examples and their layout. Under a frozen encoder, each sequence is one token with its features."""
    if not isinstance(encoder := getattr(task, "encoder", None), Trunk) or not encoder.is_frozen:
        return examples, task.layout
    if task not in _stores:
        _stores[task] = _Store(encoder, task.frozen_weights)
    return examples.replace(inputs=_stores[task].features(examples.inputs)), "flat"


def on_features(task: Task, inference: Inference) -> Inference:
    inputs, layout = instead_of_tokens(task, inference.inputs)
    return inference if inputs is inference.inputs else Inference(inference.function, inputs, layout)


@dataclasses.dataclass(frozen=True)
class _Means:
    encoder: Trunk

    def __call__(self, params: PyTree, batch: Batch) -> dict[str, Array]:
        means = self.encoder.apply({"params": params["encoder"]}, batch.inputs, DropoutRng(), only_means=True)
        return {"features": jax.numpy.asarray(means)}


class _Store:
    """Caches features in files under the encoder's digest. Each file has some sequences' digests and features."""

    def __init__(self, encoder: Trunk, weights: dict[str, np.ndarray]) -> None:
        self._encoder, self._weights = encoder, weights
        self._recent: dict[int, tuple[Ragged, Ragged]] = {}

    def features(self, tokens: Ragged) -> Ragged:
        if (name := id(tokens.values["ids"])) not in self._recent:  # the entry keeps the array, and so its id
            present = tokens.lengths > 0
            values = {"ids": np.zeros(present.sum(), np.int32), "features": self._of(tokens, np.flatnonzero(present))}
            self._recent[name] = tokens, Ragged.from_flat(values, present.astype(np.int32))
            self._recent = dict([*self._recent.items()][-_REMEMBERED:])
        return self._recent[name][1]

    def _of(self, tokens: Ragged, sequences: np.ndarray) -> np.ndarray:
        tokens = dataclasses.replace(tokens, values={n: x for n, x in tokens.values.items() if n in ("ids", "types")})
        digests = np.frombuffer(b"".join(_digest(tokens, index) for index in sequences.tolist()), _KEY)
        keys, firsts, places = np.unique(digests, return_index=True, return_inverse=True)
        features = np.zeros((len(keys), len(tokens.values) * self._encoder.text_width), np.float32)
        missing = np.ones(len(keys), bool)
        for path in sorted(self._folder.glob("*.npz")):
            with contextlib.suppress(*UNREADABLE), np.load(path) as stored:
                held = stored["keys"]
                wanted = np.minimum(np.searchsorted(keys, held), len(keys) - 1)
                if (hits := (keys[wanted] == held) & missing[wanted]).any():
                    features[wanted[hits]], missing[wanted[hits]] = stored["features"][hits], False
                    storage.mark_used(path)
        pending = np.flatnonzero(missing)
        for start in range(0, len(pending), _SEQUENCES_PER_FILE):
            piece = pending[start : start + _SEQUENCES_PER_FILE]
            features[piece] = self._computed(tokens.take(sequences[firsts[piece]]))
            path = self._folder / f"{hashlib.sha256(keys[piece].tobytes()).hexdigest()[:32]}.npz"
            with contextlib.suppress(OSError), storage.atomic(path) as stream:  # a full cache costs only time
                np.savez(stream, keys=keys[piece], features=features[piece])
        return features[places]

    def _computed(self, tokens: Ragged) -> np.ndarray:
        """Runs the encoder on this host's devices alone, since each host has a cache of its own."""
        devices = Devices(ParallelSettings(), jax.local_devices())
        inference = Inference(_Means(self._encoder), Encoded(tokens, np.arange(len(tokens.lengths))), "packed")
        predictor = Predictor(inference, devices, self._encoder.settings.matmul_precision)
        return predictor(devices.replicate(nested(self._weights)))["features"]

    @functools.cached_property
    def _folder(self) -> pathlib.Path:
        encoder = self._encoder
        form = dataclasses.replace(encoder.config, remat=False, fused=False, attention_dropout=False)
        made_by = [_LAYOUT, repr(form), encoder.context, encoder.settings.matmul_precision, platforms.target()]
        made_by += [encoder.sentence] if encoder.sentence else []
        digest = hashlib.sha256(json.dumps(made_by).encode())
        for _, array in sorted(self._weights.items()):
            digest.update(array.ravel("K").view(np.uint8).data)
        return storage.cache_folder() / "features" / digest.hexdigest()[:32]


def _digest(tokens: Ragged, index: int) -> bytes:
    content = b"|".join(tokens.sequence(index, name).astype(np.int32).tobytes() for name in sorted(tokens.values))
    return hashlib.blake2b(content, digest_size=_KEY.itemsize, salt=bytes([len(tokens.values)])).digest()
