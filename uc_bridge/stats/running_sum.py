"""GSEA's enrichment score, and its distribution among random gene sets of the same size.

Small p-values come from multilevel splitting, as in fgsea (Korotkevich et al. 2021). gseapy's
version takes over five times as long: it splits afresh for each set, where here all sets of one
size share a run.
"""

from typing import NamedTuple

import numba
import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from uc_bridge.cohort import Floats

Places = NDArray[np.int64]
"""A set's places in the ranking, in ascending order."""

SMALLEST_P = 1e-50
_RANDOM_SETS = 2000
# A p-value that rests on fewer random sets than this is refined by splitting.
_FEWEST_BEYOND = 16
_FEWEST_OF_A_SIGN = 10
_PARTICLES = 160
_MOVES = 24
"""Tried in each particle at each level."""
# Sums in another order differ in their last digits, and an equal score must count as reached.
_ROUNDING = 1e-12

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


class Enrichment(NamedTuple):
    """A value for each set."""

    es: Floats
    nes: Floats
    p_value: Floats
    """NaN where too few random sets have the score's sign."""
    peak: Places
    """How many of its members, counted from the enriched end, are the leading edge."""


def enrichment(weights: Floats, sets: list[Places], seed: int, threads: int) -> Enrichment:
    """`weights` are the absolute statistics of the ranked genes."""
    es, peak = map(np.array, zip(*(_score(weights, places) for places in sets), strict=True))
    sizes, size_of = np.unique([len(places) for places in sets], return_inverse=True)
    null = _null_scores(weights, sizes, _RANDOM_SETS, np.random.default_rng(seed))
    mean, alike, beyond = np.zeros((3, len(sets)))
    for at, (score, random) in enumerate(zip(es, null[size_of], strict=True)):
        same_sign = np.abs(random[(random >= 0) == (score >= 0)])
        mean[at], alike[at] = same_sign.sum() / max(len(same_sign), 1), len(same_sign)
        beyond[at] = (same_sign >= abs(score) - _ROUNDING).sum()
    p_value = (beyond + 1) / (alike + 1)
    is_judged = alike >= _FEWEST_OF_A_SIGN

    def refine(size: int, is_up: bool) -> None:
        own = is_rare & (sizes[size_of] == size) & ((es >= 0) == is_up)
        # Enrichment at the bottom is enrichment at the top of the reversed ranking.
        turned = weights if is_up else weights[::-1].copy()
        rng = np.random.default_rng([seed, size, is_up])
        tail = _tail(turned, size, np.abs(es[own]) - _ROUNDING, rng)
        p_value[own] = np.clip(tail * _RANDOM_SETS / alike[own], SMALLEST_P, 1)

    is_rare = is_judged & (beyond < _FEWEST_BEYOND)
    groups = set(zip(sizes[size_of][is_rare].tolist(), (es[is_rare] >= 0).tolist(), strict=True))
    Parallel(threads, require="sharedmem")(delayed(refine)(*group) for group in sorted(groups))
    unjudged = np.where(is_judged, 0, np.nan)
    return Enrichment(es, es / (mean + unjudged), p_value + unjudged, peak)


def _score(weights: Floats, places: Places) -> tuple[float, int]:
    high, low, to_high, from_low = _walk(weights, places)
    return (high, to_high) if high > -low else (low, from_low)


@_compiled
def _walk(weights: Floats, places: Places) -> tuple[float, float, int, int]:
    """The running sum's highest and lowest points, and the members before and after them."""
    total = 0.0
    for place in places:
        total += weights[place]
    if total == 0:
        return 0.0, 0.0, 0, 0
    step, share = 1 / (len(weights) - len(places)), 1 / total
    high, low, rise, to_high, from_low = 0.0, 0.0, 0.0, 0, 0
    for hits, place in enumerate(places):
        fall = (place - hits) * step
        if rise - fall < low:
            low, from_low = rise - fall, len(places) - hits
        rise += weights[place] * share
        if rise - fall > high:
            high, to_high = rise - fall, hits + 1
    return high, low, to_high, from_low


@_compiled
def _null_scores(weights: Floats, sizes: Places, draws: int, rng: np.random.Generator) -> Floats:
    """Sizes by draws. Each draw grows one random set through all the sizes, which ascend."""
    scores, places = np.empty((len(sizes), draws)), np.empty(sizes[-1], np.int64)
    genes = np.arange(len(weights))
    for draw in range(draws):
        held = 0
        for row, size in enumerate(sizes):
            _grow(places[:size], held, genes, rng)
            high, low, _, _ = _walk(weights, places[:size])
            scores[row, draw], held = high if high > -low else low, size
    return scores


@_compiled
def _grow(places: Places, held: int, genes: Places, rng: np.random.Generator) -> None:
    """Fill a set that holds the first `held` of `genes`, by going on with their shuffle."""
    for at in range(held, len(places)):
        other = at + int(rng.random() * (len(genes) - at))
        genes[at], genes[other] = genes[other], genes[at]
        _move(places[: at + 1], at, genes[at])


@_compiled
def _move(places: Places, at: int, place: int) -> int:
    """Replace one member, and keep the order. Returns where the new one stands."""
    while at > 0 and places[at - 1] > place:
        places[at] = places[at - 1]
        at -= 1
    while at < len(places) - 1 and places[at + 1] < place:
        places[at] = places[at + 1]
        at += 1
    places[at] = place
    return at


def _tail(weights: Floats, size: int, scores: Floats, rng: np.random.Generator) -> Floats:
    """The chance that a random set has at least each of these positive scores.

    Each level keeps the particles whose running sum rises above the median, copies them, and
    shuffles them by moves that stay above it. The shares that were kept multiply to the chance of
    getting so far.
    """
    particles = np.empty((_PARTICLES, size), np.int64)
    _draw(particles, np.arange(len(weights)), rng)
    chance, found = 1.0, np.full(len(scores), np.nan)
    while True:
        high, low = _extremes(weights, particles)
        level = np.sort(high)[_PARTICLES // 2 - 1]
        kept = np.flatnonzero(high > level)
        is_last = not len(kept) or chance < SMALLEST_P / _RANDOM_SETS
        for at in np.flatnonzero(np.isnan(found) & ((scores <= level) | is_last)):
            found[at] = chance * max(((high >= scores[at]) & (high > -low)).sum(), 1) / _PARTICLES
        if not np.isnan(found).any():
            return found
        chance *= len(kept) / _PARTICLES
        particles = particles[np.resize(rng.permutation(kept), _PARTICLES)]
        _shuffle(weights, particles, level, rng)


@_compiled
def _draw(particles: Places, genes: Places, rng: np.random.Generator) -> None:
    for row in range(len(particles)):
        _grow(particles[row], 0, genes, rng)


@_compiled
def _extremes(weights: Floats, sets: Places) -> tuple[Floats, Floats]:
    high, low = np.empty(len(sets)), np.empty(len(sets))
    for row in range(len(sets)):
        high[row], low[row], _, _ = _walk(weights, sets[row])
    return high, low


@_compiled
def _shuffle(weights: Floats, particles: Places, level: float, rng: np.random.Generator) -> None:
    """Move members of each particle, where its running sum then still rises above `level`."""
    genes, size = len(weights), particles.shape[1]
    step, is_member = 1 / (genes - size), np.zeros(genes, np.bool_)
    for row in range(len(particles)):
        places, total = particles[row], 0.0
        for place in places:
            total, is_member[place] = total + weights[place], True
        peak, hits, rise = _peak_above(weights, places, total, level)
        for _ in range(_MOVES):
            at = int(rng.random() * size)
            old = places[at]
            new = int(rng.random() * genes)
            if is_member[new]:
                continue
            at = _move(places, at, new)
            new_total = total + weights[new] - weights[old]
            # Most moves leave the sum above the level at the same place, which saves a walk.
            new_hits = hits + int(new <= peak) - int(old <= peak)
            new_rise = rise + weights[new] * (new <= peak) - weights[old] * (old <= peak)
            if new_rise / new_total - (peak + 1 - new_hits) * step > level:
                hits, rise = new_hits, new_rise
            else:
                other = _peak_above(weights, places, new_total, level)
                if not other[1]:
                    _move(places, at, old)
                    continue
                peak, hits, rise = other
            total, is_member[old], is_member[new] = new_total, False, True
        for place in places:
            is_member[place] = False


@_compiled
def _peak_above(
    weights: Floats, places: Places, total: float, level: float
) -> tuple[int, int, float]:
    """The place of the running sum's peak, with the members and the weight up to there.

    All are zero if the peak is not above `level`.
    """
    step, rise = total / (len(weights) - len(places)), 0.0
    best, found = level * total, (0, 0, 0.0)
    for hits, place in enumerate(places):
        rise += weights[place]
        fall = (place - hits) * step
        if rise - fall > best:
            best, found = rise - fall, (place, hits + 1, rise)
        elif total - fall < best:
            break
    return found
