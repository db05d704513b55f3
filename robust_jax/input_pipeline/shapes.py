"""Chooses the few array shapes that a run compiles for."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from robust_jax.input_pipeline.packing import Packer, Shape

_RARE_DEVIATIONS = 4.0  # about one batch in 10,000 outgrows the last planned shape, and costs a compilation
_GROWTH = 1.5


def round_up(value: float, multiple: int) -> int:
    return max(1, math.ceil(value / multiple)) * multiple


def plan_shapes(packer: Packer, sample: np.ndarray, count: int = 1) -> list[Shape]:
    """Up to `count` shapes, from tight to roomy, for batches like `sample` [step, ..., example]."""
    needed = _per_step(packer.needed_widths(sample), keep=1)
    longest = [stream.lengths.max() for stream in packer.encoded.streams]
    shapes = []
    for rung in range(1, count + 1):
        share = 1 - 0.25**rung if rung < count else None
        if packer.layout == "flat":
            shapes.append(Shape(1, tuple(round_up(_covering(column, share), 32) for column in needed.T)))
            continue
        widths = row_widths(packer, longest if share is None else np.quantile(needed, share, axis=0))
        fitting = sample[(needed <= widths).all(axis=1)]
        if len(fitting):
            rows = _covering(_per_step(packer.needed_rows(fitting, widths)), share)
            most = sample.shape[-1] * packer.encoded.sequences_per_example
            shapes.append(Shape(min(math.ceil(rows), most), widths))
    return list(dict.fromkeys(shapes))


def row_widths(packer: Packer, longest: list[int] | np.ndarray) -> tuple[int, ...]:
    """Widths that hold the longest sequences, in the ratio of the streams' mean lengths, so that rows fill evenly."""
    if packer.layout == "packed":
        means = np.array([stream.lengths.mean() for stream in packer.encoded.streams])
        longest = means * (np.array(longest) / means).max()
    return tuple(round_up(round(width, 6), 4) for width in longest)


def assign_shapes(packer: Packer, planned: list[Shape], examples: np.ndarray) -> list[Shape]:
    """For each step of `examples`, the first shape that holds it. That depends on no other step."""
    needed = _per_step(packer.needed_widths(examples), keep=1)
    assigned: dict[int, Shape] = {}
    pending = np.arange(len(examples))
    for shape in itertools.chain(planned, _overflow(packer, planned[-1])):
        fits = np.asarray((needed[pending] <= shape.widths).all(axis=1))
        if fits.any():
            fits[fits] = _per_step(packer.needed_rows(examples[pending[fits]], shape.widths)) <= shape.rows
        assigned |= dict.fromkeys(pending[fits].tolist(), shape)
        pending = pending[~fits]
        if not pending.size:
            break
    return [assigned[step] for step in range(len(examples))]


def _overflow(packer: Packer, shape: Shape) -> Iterator[Shape]:
    while True:
        if packer.layout == "flat":
            shape = Shape(1, tuple(round_up(width * _GROWTH, 32) for width in shape.widths))
        else:
            shape = Shape(math.ceil(shape.rows * _GROWTH), shape.widths)
        yield shape


def _per_step(values: np.ndarray, keep: int = 0) -> np.ndarray:
    return values.max(axis=tuple(range(1, values.ndim - keep)))


def _covering(values: np.ndarray, share: float | None) -> float:
    if share is not None:
        return float(np.quantile(values, share))
    return float(max(values.max(), values.mean() + _RARE_DEVIATIONS * values.std()))
