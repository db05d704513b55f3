"""New rows from a language model (Kumar et al. 2020), kept where a classifier agrees with their label.

The model is tuned with LoRA on texts that follow their label and group. It then continues the first words of a row.
"""

import contextlib
import hashlib
import json
import logging
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.sparse

from robust_jax.core import hosts, rng, storage
from robust_jax.core.capabilities import Capability
from robust_jax.core.errors import DamagedError, UserError, unknown
from robust_jax.datasets.dataset import input_hashes
from robust_jax.datasets.grouping import Grouping, without_label
from robust_jax.input_pipeline.encoded import Encoded, Ragged
from robust_jax.methods.shared.augmentation import Added, Augmentation, AugmentSettings, Request
from robust_jax.methods.shared.optimizer import Optimizer
from robust_jax.models.pretrained import families, hub
from robust_jax.models.settings import DecodeSettings, ModelSettings, training_dtype
from robust_jax.readers.labels import spelling_key
from robust_jax.shortcuts import linear, views
from robust_jax.tasks.base import Inference
from robust_jax.tasks.continuation import Continuation
from robust_jax.tasks.registry import fit_task

_LAYOUT = 1  # raise it when the same request gives other rows
_FIRST_WORDS, _SAMPLE_FROM = 3, 40
_LONGEST = 256  # tokens of a source, and of a text, in the rows that are learned from and continued
_BATCH_SIZE, _LEARNING_RATE = 16, 2e-3
_ROUNDS, _SURPLUS = 3, 1.5  # each round writes so many times the rows that are still wanted
_MOST_ROWS = 50_000  # training rows that the generator and the filter learn from


class Generated(Augmentation):
    """Adds rows that `augment.model` writes, for the rarest labels and groups or for `augment.targets`.

    The model is first tuned for `augment.steps` steps, and then writes up to `augment.rows` rows.

    References:
      Kumar et al. 2020, Data Augmentation using Pre-trained Transformer Models
    """

    name, requires, uses = "generated", Capability.LABEL_SET, "a language model"

    def models(self, settings: AugmentSettings) -> list[str]:
        return [settings.model]

    def added_rows(self, request: Request) -> Added:
        name, record = _found_or_written(request)
        rows = _with_texts(request.train, record["origins"], record["texts"])
        learned = {key: record[key] for key in ("wanted", "written")}
        return Added(rows.assign(generated=True), learned, {name: record}, request.train.assign(generated=False))


def _found_or_written(request: Request) -> tuple[str, dict[str, Any]]:
    """Returns a file name, and a record of the new `texts` with their `origins` among the training rows.

    The run's folder precedes the cache, so that a run resumes on its rows.
    """
    train, settings, model = request.train, request.settings, request.settings.model
    published = hub.load(model)
    if not families.is_decoder(published.config):
        raise UserError(f"augment.model must be a decoder, such as distilbert/distilgpt2, and {model} is none.")
    cells, count = _cells(train, request.dataset.groups, train), min(request.most, settings.rows)
    wanted = _wanted(train["label"], cells, count, settings.targets)
    asked = settings.steps, count, settings.targets, request.seed
    digest = hashlib.sha256(json.dumps([_LAYOUT, asked, published.hashes]).encode())
    digest.update(input_hashes(train).tobytes() + pd.util.hash_pandas_object(cells, index=False).to_numpy().tobytes())
    name = f"generated-{digest.hexdigest()[:16]}.json"

    def found_or_made() -> dict[str, Any]:
        cached = storage.cache_folder() / "generated" / name
        for path in filter(None, (request.folder and request.folder / name, cached)):
            with contextlib.suppress(DamagedError):
                if path.exists():
                    storage.mark_used(cached)
                    return storage.read_record(path)
        record = _Writer(request, cells).written(wanted)
        with contextlib.suppress(OSError):  # a full cache costs only time
            storage.write_record(cached, record)
        return record

    return name, {key: value for key, value in hosts.on_lead(found_or_made).items() if key != "format"}


def _cells(table: pd.DataFrame, rule: str, train: pd.DataFrame) -> pd.Series:
    """Returns each row's cell, which names its label and its group."""
    has_label = rule != without_label(rule)
    return pd.Series(Grouping(rule if has_label else "*".join(filter(None, ("label", rule))), train).names(table))


def _wanted(labels: pd.Series, cells: pd.Series, count: int, targets: tuple[str, ...]) -> pd.Series:
    """Returns how many rows to write for each cell that `targets` allows. The smallest cells are filled first."""
    sizes = cells.value_counts().sort_index()
    names = {cell: {*map(spelling_key, (cell, *cell.split(" / ")))} for cell in sizes.index}
    if absent := [one for one in targets if not any(spelling_key(one) in own for own in names.values())]:
        raise unknown("label or group in augment.targets:", absent[0], {*labels, *sizes.index})
    if targets:
        sizes = sizes[[bool(own & {*map(spelling_key, targets)}) for own in names.values()]]
    ascending = np.sort(sizes.to_numpy())
    level = ((np.cumsum(ascending) + count) / np.arange(1, len(sizes) + 1)).min()
    return np.floor(np.maximum(level - sizes, 0)).astype(int).loc[lambda counts: counts > 0]


def _with_texts(train: pd.DataFrame, origins: list[int], texts: list[str]) -> pd.DataFrame:
    blanks = {name: "" for name in ("pair_id", "rationale") if name in train and train[name].dtype == "str"}
    return train.iloc[origins].assign(**{_written_field(train): pd.array(texts, "str")}, **blanks)


def _written_field(train: pd.DataFrame) -> str:
    return "text_pair" if "text_pair" in train else "text"


class _Writer:
    def __init__(self, request: Request, cells: pd.Series) -> None:
        self._request, self._cells = request, cells
        self._train = train = request.train
        shuffled = pd.Series(request.generator.permutation(len(train)))
        ranks = shuffled.groupby(cells.to_numpy()[shuffled]).cumcount()  # a sample keeps the rare cells whole
        self._sample = np.sort(shuffled.to_numpy()[np.argsort(ranks.to_numpy(), kind="stable")[:_MOST_ROWS]])
        rows, sources = train.iloc[self._sample], cells.iloc[self._sample]
        sources = sources + ": " + rows["text"] if "text_pair" in rows else sources
        pairs = pd.DataFrame({"source": sources.array, "target": rows[_written_field(rows)].array}, self._sample)
        dtype = training_dtype(jax.default_backend(), tunes_pretrained=True)
        model = ModelSettings(request.settings.model, "lora", dtype=dtype)
        task: Any = fit_task(Continuation.schema.name, pairs[:1], model, DecodeSettings())
        self._task: Continuation = task
        longest = min(_LONGEST, self._task.text.context // 2 - 2)
        self._lengths = np.array([[*map(len, task.text.ids(pairs[side].tolist()))] for side in pairs]).T
        fits = (self._lengths <= longest).all(axis=1)
        self._pairs, self._room = pairs[fits], int(self._lengths[fits, 1].max(initial=0)) + 1
        if self._pairs.empty:
            raise UserError(f"To generate rows, it needs training rows of up to {longest} tokens, and there are none.")
        if not fits.all():
            message = "The generator does not learn from %d rows of over %d tokens."
            logging.getLogger(__name__).info(message, (~fits).sum(), longest)

    def written(self, wanted: pd.Series) -> dict[str, Any]:
        run, cells, seen = self._tuned(), self._cells.to_numpy(), {*input_hashes(self._train).tolist()}
        by_cell = self._pairs.groupby(cells[self._pairs.index]).groups
        origins, texts, written, left = list[int](), list[str](), 0, wanted[wanted.index.isin(by_cell)].to_dict()
        permutation = self._request.generator.permutation
        for _ in range(_ROUNDS):
            each = (np.resize(permutation(by_cell[cell]), round(_SURPLUS * n)) for cell, n in left.items())
            if not (starts := [int(origin) for own in each for origin in own]):
                break
            new = self._continued(run, starts, written)
            rows, written = _with_texts(self._train, starts, new), written + len(starts)
            digests, suited = input_hashes(rows).tolist(), self._suit(rows, starts)
            for origin, text, digest, is_fit in zip(starts, new, digests, suited, strict=True):
                if text and is_fit and digest not in seen and left[cells[origin]]:
                    origins.append(origin)
                    texts.append(text)
                    seen.add(digest)
                    left[cells[origin]] -= 1
        return {"origins": origins, "texts": texts, "written": written, "wanted": int(wanted.sum())}

    def _tuned(self) -> Callable[[Inference], dict[str, np.ndarray]]:
        request, steps = self._request, self._request.settings.steps
        optimizer = Optimizer(learning_rate=_LEARNING_RATE, clip_norm=1.0, warmup_steps=steps // 10, schedule="linear")
        return request.tune(self._task, self._task.encode(self._pairs), optimizer, request.seed, steps, _BATCH_SIZE)

    def _continued(self, run: Callable[[Inference], dict[str, np.ndarray]], origins: list[int], done: int) -> list[str]:
        """Returns a text sampled from each origin's first words, or "" where the model did not come to an end."""
        pairs, text = self._pairs.loc[origins], self._task.text
        words = [target.split() for target in pairs["target"]]
        openings = [" ".join(own[: min(_FIRST_WORDS, len(own) // 2)]) for own in words]
        ids = list(map(list.__add__, self._task.prompts(pairs["source"].tolist()), text.ids(openings, special=False)))
        keys = (rng.fold(self._request.seed, done + np.arange(len(ids))) >> 1).tolist()
        by_token = [[key] * len(row) for key, row in zip(keys, ids, strict=True)]
        inputs = Encoded(Ragged.of(ids=ids, key=by_token), np.arange(len(ids)))
        inference = Inference(text.decoder(self._room, sample_from=_SAMPLE_FROM), inputs, "padded")
        endings, lengths = text.outputs(run(inference)["tokens"])
        return [
            " ".join((a + b).split()) * bool(0 < n < self._room)
            for a, b, n in zip(openings, endings, lengths, strict=True)
        ]

    def _suit(self, rows: pd.DataFrame, origins: list[int]) -> np.ndarray:
        """Returns which new rows stay in their origin's cell, and get their own label from a linear classifier.

        All cells weigh the same in the classifier, or it would learn the shortcut and turn down the rare rows.
        """
        known, cells = self._train.iloc[self._sample], self._cells.iloc[self._sample]
        both = pd.concat([known, rows], ignore_index=True)
        parts = ["weak", *["overlap"] * ("text_pair" in both)]
        features = scipy.sparse.hstack([views.features(view, both) for view in parts], "csr")
        weights = np.pad(len(cells) / cells.nunique() / cells.map(cells.value_counts()).to_numpy(float), (0, len(rows)))
        classes, folds = pd.factorize(both["label"])[0], np.where(both.index < len(known), 0, -1)
        agrees = (linear.out_of_fold(features, classes, folds, weights).argmax(axis=1) == classes)[len(known) :]
        new_cells = _cells(rows, self._request.dataset.groups, self._train).to_numpy()
        return np.asarray(agrees & (new_cells == self._cells.to_numpy()[origins]))
