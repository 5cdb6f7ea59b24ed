"""Measures how like the recorded drivers a driver is."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxsim.envs import Env
from jaxsim.errors import InputError
from jaxsim.ops import check_int
from jaxsim.reading.polyline import wrap
from jaxsim.training.evaluation.drivers import Driver
from jaxsim.training.evaluation.hazards import HORIZON
from jaxsim.training.evaluation.rounds import Round
from jaxsim.training.evaluation.scoring import ENDS, estimate_mean, estimate_rate
from jaxsim.training.evaluation.shadowing import FURTHEST, Notes, Pose, Shadower

ROLLOUTS, EPISODES = 6, 100
SPAN = 0.5  # seconds over which a rate is measured; over one frame, a log's noise would swamp it
BINS = 4000


class Scale(NamedTuple):
    """The range of a feature's histogram, and the difference that counts as 1 in the mean."""

    low: float
    high: float
    unit: float


FEATURES = {
    "speed": Scale(0, 80, 2.0),
    "acceleration": Scale(-20, 20, 0.5),
    "yaw_rate": Scale(-4, 4, 0.05),
    "gap": Scale(0, FURTHEST, 5.0),
    "time_to_collision": Scale(0, HORIZON, 1.0),
}

Samples = Float[np.ndarray, "ticks worlds agents"]


def measure_realism(
    env: Env,
    driver: Driver,
    *,
    rollouts: int = ROLLOUTS,
    episodes: int | None = None,
    seed: int = 0,
    num_envs: int | None = None,
    as_trained: bool = True,
) -> dict[str, float]:
    """Returns how far a driver is from the tracks that its agents take over. Lower is closer.

    Each agent drives for as long as its track lasts, whatever it hits. If it arrives sooner, it
    counts as standing at its goal. The scores are:

    - `ade`, `fde`: the mean and the last distance from the track, in metres.
    - `min_ade`: each track's least `ade` among the rollouts.
    - `at_fault_collision_rate`: the share of rollouts of a track with a collision that it caused.
    - `NAME_distance`, for each of `FEATURES`: the Wasserstein-1 distance between the driver's and
      the log's distributions, in SI units. `mean_distance` is their mean, each over its `unit`.

    Args:
        rollouts: How often each world is played. With more than one, a policy draws its actions.
        episodes: As in `evaluate`, but 100 by default. So are the other arguments.
    """
    check_int("rollouts", rollouts, 1, 1024)
    if episodes is None and not (env.num_scenes and env.model.layout.has_cast):
        episodes = EPISODES
    shadower = Shadower(env, driver, rollouts, episodes, seed, num_envs, as_trained)
    counts, rows = np.zeros((2, len(FEATURES), BINS)), []
    for own, notes in shadower.play():
        is_real = own.numbers < shadower.rounds.visits if own.scenes is None else own.scenes >= 0
        track: Any = np.where(is_real[:, None], notes.track, -1)
        notes = notes._replace(track=track)
        counts += [_count_features(x, notes, env.dt) for x in (notes.driven, notes.logged)]
        rows.append(_compare_tracks(own, notes, rollouts))
    found = _summarise(*map(np.concatenate, zip(*rows, strict=True)))
    distances = dict(zip(FEATURES, compare_histograms(*counts), strict=True))
    found |= {f"{name}_distance": x for name, x in distances.items()}
    return found | {
        "mean_distance": float(np.mean([x / FEATURES[k].unit for k, x in distances.items()]))
    }


def compare_histograms(*counts: Float[np.ndarray, "features bins"]) -> list[float]:
    """Returns the Wasserstein-1 distance for each feature: the area between the two CDFs."""
    with np.errstate(invalid="ignore"):
        ours, theirs = (x.cumsum(axis=1) / x.sum(axis=1, keepdims=True) for x in counts)
    widths = np.array([scale.high - scale.low for scale in FEATURES.values()]) / BINS
    return (np.abs(ours - theirs).sum(axis=1) * widths).tolist()


def _count_features(pose: Pose, notes: Notes, dt: float) -> Float[np.ndarray, "features bins"]:
    """Returns the histograms over the ticks on which an agent drove and its track was seen."""
    ticks = max(1, round(SPAN / dt))
    track = np.where(notes.acted, notes.track, -1)

    def change(values: Any) -> Samples:
        return values[ticks:] - values[:-ticks]

    here: Bool[np.ndarray, "ticks worlds agents"] = track >= 0
    spans = here[ticks:] & (change(track) == 0)
    speed = np.hypot(change(pose.x), change(pose.y)) / (ticks * dt)
    samples = (
        speed[spans],
        change(speed)[spans[ticks:] & spans[:-ticks]] / (ticks * dt),
        wrap(change(pose.heading))[spans] / (ticks * dt),
        np.asarray(pose.gap)[here],
        np.asarray(pose.time_to_collision)[here],
    )
    return np.array(
        [
            np.histogram(np.clip(x, low, high), BINS, (low, high))[0]
            for x, (low, high, _) in zip(samples, FEATURES.values(), strict=True)
        ]
    )


def _compare_tracks(own: Round, notes: Notes, rollouts: int) -> tuple[np.ndarray, ...]:
    """Returns for each rollout of a track: its world, the track, its ADE and FDE, and any fault."""
    driven, logged, track = notes.driven, notes.logged, np.asarray(notes.track)
    error = np.hypot(driven.x - logged.x, driven.y - logged.y)[seen := track >= 0]
    pairs, which = np.unique(np.nonzero(seen)[1] << 32 | track[seen], return_inverse=True)
    final = np.zeros(len(pairs), int)
    np.maximum.at(final, which, np.arange(len(which)))  # the samples are in order of time
    ade = np.bincount(which, error) / np.bincount(which)
    # Boxes pass through one another here, so that the one who was hit would soon seem to blame.
    begins = np.diff(np.asarray(notes.collides, np.int8), axis=0, prepend=0) > 0
    at_fault = np.bincount(which, (begins & notes.at_fault)[seen]) > 0
    return own.numbers[pairs >> 32] // rollouts, pairs & 0xFFFFFFFF, ade, error[final], at_fault


def _summarise(world: np.ndarray, track: np.ndarray, *scores: np.ndarray) -> dict[str, float]:
    if not len(world):
        raise InputError("no agent took over a track, so there is nothing to compare")
    (ade, fde, at_fault), world = scores, np.unique(world, return_inverse=True)[1]
    tracks, which = np.unique(world << 32 | track, return_inverse=True)
    least = np.full(len(tracks), np.inf)
    np.minimum.at(least, which, ade)
    counts = np.bincount(world).astype(float)
    found = {
        "ade": estimate_mean(np.bincount(world, ade), counts, 0),
        "fde": estimate_mean(np.bincount(world, fde), counts, 0),
        "min_ade": estimate_mean(np.bincount(tracks >> 32, least), np.bincount(tracks >> 32), 0),
    }
    # The rollouts of one track are not independent trials.
    trials = np.bincount(tracks >> 32).astype(float)
    faults = np.bincount(tracks >> 32, np.bincount(which, at_fault) / np.bincount(which))
    found["at_fault_collision_rate"] = estimate_rate(faults, trials)
    return {"tracks": len(tracks)} | {
        name + end: float(value)
        for name, x in found.items()
        for end, value in zip(ENDS, x, strict=True)
    }
