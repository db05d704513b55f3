"""The paired multi-bootstrap (Sellam et al. 2022), with its part for seeds corrected for there being few of them."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from robust_jax.tasks.metrics import DRAWS

_COUNTS_PER_PIECE = 2**22
_LEAST_P = 1e-12
# The rows' part and the seeds' part both hold the noise of single predictions. These shares of it are taken off them.
# Taking all of it off would be too bold with so few seeds, and taking none makes the interval needlessly wide.
_OFF_ROWS, _OFF_SEEDS = 0.55, 1 / 3
_FEWEST_DIFFERING = 2  # rows: where fewer tell two methods apart, another sample may well have as many


class Scores(NamedTuple):
    """Holds some runs' scores: on the test rows, and on the same draws of them."""

    observed: Float[np.ndarray, " run"]
    resampled: Float[np.ndarray, "draw run"]
    units: float  # how many the score rests on
    limits: tuple[float, float]

    def difference(self, own: Sequence[int], other: Sequence[int]) -> "Difference":
        """Returns the runs at the places `own` less those at `other`, paired in order."""
        (least, most), both, step, span = self.limits, [*own, *other], 0.0, math.inf
        if math.isfinite(most - least) and least <= self.observed.min() and self.observed.max() <= most:
            of_a_coin = ((self.observed - least) * (most - self.observed))[both].mean()
            variance = self.resampled[:, both].var(axis=0).mean()
            span = most - least
            step = span * min(variance / of_a_coin if of_a_coin else 1, 1 / self.units)
        observed, resampled = (x[..., own] - x[..., other] for x in (self.observed, self.resampled))
        return Difference(observed, resampled, self.units, step, span)


@dataclasses.dataclass(frozen=True)
class Difference:
    """Holds a method's score less the baseline's, seed by seed: on the test rows, and on each draw of them.

    Drawing S seeds with replacement understates their variance, and the rows' and the seeds' draws both count the noise
    of single predictions. With three seeds, that plain interval covers the truth in between 74% and over 99% of
    simulations. So the seeds' part is taken in closed form, with Student's quantile.
    """

    observed: Float[np.ndarray, " seed"]
    resampled: Float[np.ndarray, "draw seed"]
    units: float = 1e9  # with few, the draws understate the rows' part too
    step: float = 0.0  # how far one independent row can move a score
    span: float = math.inf  # of the score's possible values, which no difference can pass

    @property
    def mean(self) -> float:
        return float(self.observed.mean())

    def interval(self, alpha: float = 0.05) -> tuple[float, float]:
        return max(self.mean - self._margin(alpha), -self.span), min(self.mean + self._margin(alpha), self.span)

    def two_sided_p(self) -> float:
        """Returns the least alpha whose interval leaves out 0."""
        if abs(self.mean) < 1e-12:
            return 1.0
        if self._margin(_LEAST_P) <= abs(self.mean):
            return _LEAST_P
        root = scipy.optimize.brentq(lambda x: self._margin(math.exp(x)) - abs(self.mean), math.log(_LEAST_P), 0)
        return math.exp(root)

    def one_sided_p(self, sign: int) -> float:
        """Returns the p-value of the method being no better. `sign` is 1 if higher scores are better, and else -1."""
        if not self.resampled.any():
            return 1.0
        return self.two_sided_p() / 2 if sign * self.mean > 0 else 1 - self.two_sided_p() / 2

    def _margin(self, alpha: float) -> float:
        seeds, by_draw = len(self.observed), self.resampled.mean(axis=1)
        freedom, square = max(self.units - 1, 1), 0.0
        of_rows = by_draw.var() * self.units / freedom
        if seeds > 1:
            noise = (self.resampled - by_draw[:, None]).var(axis=0).sum() / (seeds - 1) / seeds * self.units / freedom
            of_seeds = max(0.0, self.observed.var(ddof=1) / seeds - _OFF_SEEDS * noise * (seeds > 2))
            square = scipy.special.stdtrit(seeds - 1, alpha / 2) ** 2 * of_seeds
            of_rows -= _OFF_ROWS * min(noise, of_rows)
        square += scipy.special.stdtrit(freedom, alpha / 2) ** 2 * of_rows
        return math.sqrt(max(square, scipy.special.ndtri(alpha / 2) ** 2 * _FEWEST_DIFFERING * self.step**2 / seeds))


def average(differences: Sequence[Difference]) -> Difference:
    """Averages differences over test sets that share their seeds, and whose rows were drawn independently."""
    observed, resampled, units, steps, spans = zip(*(vars(one).values() for one in differences), strict=True)
    variances = np.array([one.mean(axis=1).var() for one in resampled]) + 1e-30
    freedom = variances.sum() ** 2 / (variances**2 / np.maximum(np.array(units) - 1, 1)).sum()  # Satterthwaite's
    means = np.mean(observed, axis=0), np.mean(resampled, axis=0)
    return Difference(*means, freedom + 1, max(steps) / len(steps), max(spans))


def draw_rows(
    sizes: Int[np.ndarray, " kind"], generator: np.random.Generator
) -> Iterator[Float[np.ndarray, "draw kind"]]:
    """Yields how often each draw holds each kind of row, a few draws at a time. `sizes` counts each kind's rows."""
    step = max(1, _COUNTS_PER_PIECE // len(sizes))
    for first in range(0, DRAWS, step):
        yield generator.multinomial(sizes.sum(), sizes / sizes.sum(), min(step, DRAWS - first)).astype(float)


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns the p-values after Holm's correction for making all of these tests."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return list(np.minimum(corrected, 1)[np.argsort(order)].tolist())


def holm_level(corrected: Sequence[float], alpha: float) -> float:
    """Returns the level at which Holm's procedure stops. At it, just the tests that hold have intervals without 0."""
    return alpha / max(sum(p >= alpha for p in corrected), 1)
