"""Finds rare failures in a cube of parameters, and estimates their probability.

It is adaptive importance sampling. As in the cross-entropy method (de Boer and others, 2005), each
round draws around the cases that came nearest to failing. A last, larger round then draws from one
fixed proposal, so its weighted share of failures has no bias. Proposals are mixtures of Gaussians
over normal scores, in which a corner of the cube is a tail.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

ROUND, MOST_ROUNDS = 128, 40  # cases in a round, unless the budget would then last longer
ELITE = 0.12  # the share of a round that sets the next one's threshold
ENOUGH = 48  # failures, after which the search has seen the region's shape
COMMON = 0.15  # a share of failures above which plain sampling does as well
EVEN = 0.15  # the share of each proposal that is drawn evenly; it bounds every weight
SCALES = (0.5, 1.0, 2.0)  # of the kernels, against the spread of their centres
MOST_CENTRES = 64
MATTERS = 7.0  # a chi-squared value, of two degrees of freedom, that a side must pass
TAIL = 0.025  # the probability beyond each end of the interval

Points = Float[np.ndarray, "cases sides"]
Each = Float[np.ndarray, " cases"]
# From points of the unit cube to their margins: 0 or less for a failure, and inf for no valid case.
Measure = Callable[[Points], Each]


class Tally(NamedTuple):
    """A probability as a sum of weighted failures, and what its interval needs."""

    total: float
    variance: float
    heaviest: float  # what one more failure might have added

    def scale(self, factor: float) -> "Tally":
        """Returns the tally of a probability that is `factor` times as large."""
        return Tally(self.total * factor, self.variance * factor**2, self.heaviest * factor)


@dataclass(frozen=True)
class _Kernels:
    """Gaussians round some centres, on the sides that they `steer`. The others are drawn evenly."""

    steer: Bool[np.ndarray, " sides"]
    centres: Float[np.ndarray, "centres steered"]
    root: Float[np.ndarray, "steered steered"]  # of the covariance of a kernel of scale 1

    def draw(self, random: np.random.Generator, count: int) -> Points:
        points = random.standard_normal((count, len(self.steer)))
        centres = self.centres[random.integers(len(self.centres), size=count)]
        noise = random.choice(SCALES, (count, 1)) * points[:, self.steer] @ self.root.T
        points[:, self.steer] = centres + noise
        return points

    def compare(self, points: Points) -> Each:
        """Returns how many times as likely they draw each point as an even draw does."""
        own, inverse = points[:, self.steer], np.linalg.inv(self.root).T
        a, b = own @ inverse, self.centres @ inverse
        squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
        gain = (own**2).sum(axis=1, keepdims=True) / 2 - np.log(np.diag(self.root)).sum()
        logs = (gain - squares / (2 * x**2) - len(self.root) * np.log(x) for x in SCALES)
        return np.mean([np.exp(np.minimum(x, 300)).mean(axis=1) for x in logs], axis=0)


@dataclass(frozen=True)
class _Proposal:
    """A mixture of kernels, each with its share of the draws."""

    parts: tuple[_Kernels, ...]
    shares: tuple[float, ...]

    def draw(self, random: np.random.Generator, count: int) -> Points:
        each = np.array([x.draw(random, count) for x in self.parts])
        return each[random.choice(len(self.parts), count, p=self.shares), np.arange(count)]

    def compare(self, points: Points) -> Each:
        return np.array(self.shares) @ np.array([x.compare(points) for x in self.parts])


def count_round(budget: int) -> int:
    """Returns the cases in each round of a search."""
    return max(min(ROUND, budget // 10), -(-budget // MOST_ROUNDS))


def search(measure: Measure, sides: int, budget: int, random: np.random.Generator) -> Tally:
    """Measures `budget` points of a cube, and returns the tally of its failing share."""
    from scipy.special import ndtr

    size = count_round(budget)
    even = _Proposal((_Kernels(np.zeros(sides, bool), np.empty((1, 0)), np.eye(0)),), (1.0,))
    proposals, points, margins = [even], np.empty((0, sides)), np.empty(0)
    while True:
        new = proposals[-1].draw(random, size)
        points, margins = np.vstack([points, new]), np.append(margins, measure(ndtr(new)))
        failures, left = int((margins <= 0).sum()), budget - len(margins)
        if not sides or (len(proposals) == 1 and failures >= COMMON * size) or not left:
            rest = measure(ndtr(even.draw(random, left)))
            return _tally(np.append(margins, rest) <= 0, np.ones(budget), 1.0)
        is_last = failures >= ENOUGH or left < budget * (0.5 if failures else 0.25) + size
        threshold = max(np.quantile(margins[-size:], ELITE, method="lower"), 0.0)
        elite = points[(margins <= (0 if is_last and failures else threshold)) & (margins < np.inf)]
        elite = random.permutation(elite)[: 8 * MOST_CENTRES]
        weights = 1 / np.mean([x.compare(elite) for x in proposals], axis=0)
        proposals.append(_fit(elite, weights, even.parts[0], random) if len(elite) else even)
        if is_last:
            break
    last = proposals[-1].draw(random, left)
    failed, weights = measure(ndtr(last)) <= 0, np.ones(left)
    for rows in np.array_split(np.flatnonzero(failed), 1 + left // 10_000):
        weights[rows] = 1 / proposals[-1].compare(last[rows])
    # With no failure to go by, only the even draws bound what may have been missed.
    return _tally(failed, weights, weights[failed].max() if failed.any() else 1 / EVEN)


def _fit(elite: Points, weights: Each, even: _Kernels, random: np.random.Generator) -> _Proposal:
    """Returns kernels round the elite: some on every side, and more on those that matter."""
    weights = np.sqrt(weights) / np.sqrt(weights).sum()  # softened, to keep a rarer region alive
    trust, mean = 1 / (weights**2).sum(), weights @ elite
    spread = (weights[:, None] * (elite - mean)).T @ (elite - mean)
    # On a side that does not matter, the elite would be standard normal.
    surprise = trust * (mean**2 + np.log(np.diag(spread) + 1e-12) ** 2 / 2)
    centres = elite[random.choice(len(elite), MOST_CENTRES, p=weights)]

    def make_kernels(steer: Bool[np.ndarray, " sides"]) -> _Kernels:
        own = spread[np.ix_(steer, steer)]
        # Few points say little of a shape, so it is drawn towards one with no slant.
        share, floor = len(own) / (len(own) + trust), 0.25 / trust**3
        covariance = (1 - share) * own + share * np.diag(np.diag(own) + floor)
        return _Kernels(steer, centres[:, steer], np.linalg.cholesky(covariance))

    matters = surprise > max(MATTERS, surprise.max() / 8)
    every = make_kernels(np.ones_like(matters))
    parts = (even, every, make_kernels(matters) if matters.any() else every)
    return _Proposal(parts, (EVEN, 0.35, 0.65 - EVEN))


def _tally(failed: np.ndarray, weights: Each, heaviest: float) -> Tally:
    values, count = failed * weights, len(failed)
    return Tally(float(values.mean()), float(values.var()) / count, float(heaviest) / count)


def find_interval(tallies: list[Tally]) -> tuple[float, float, float]:
    """Returns the sum of some probabilities, and the ends of its 95% confidence interval.

    It is the gamma interval of Fay and Feuer (1997), which allows for a few heavy weights.
    """
    from scipy.special import gammaincinv

    def find_quantile(mean: float, variance: float, share: float) -> float:
        if not (mean and variance):
            return mean
        return float(gammaincinv(mean**2 / variance, share)) * variance / mean

    total, variance = (sum(x[n] for x in tallies) for n in range(2))
    heaviest = max(x.heaviest for x in tallies)
    low = find_quantile(total, variance + heaviest**2 * (not variance), TAIL)
    high = find_quantile(total + heaviest, variance + heaviest**2, 1 - TAIL)
    return min(total, 1.0), min(low, 1.0), min(high, 1.0)
