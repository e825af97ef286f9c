"""The fine detail that most pictures agree on, and each picture's distance from it."""

import functools
from typing import NamedTuple

import numpy as np

from ranksplit.imaging.pixels import aligned
from ranksplit.support.jit import jit

_DOUBTFUL = np.float32(1e-3)  # The weight of a picture where the small fit found damage.


class Tile(NamedTuple):
    """One tile of every picture, with channels interleaved along the last axis.

    `levels` and `gains` have full width but only the few rows of the small fit; `places` says
    where each of the tile's rows lies among those. Masks have one entry a pixel.
    """

    pixels: np.ndarray
    hidden: np.ndarray  # Where a picture says nothing.
    gapped: np.ndarray  # Which of its rows have such a pixel.
    levels: np.ndarray
    gains: np.ndarray
    places: np.ndarray


def median_detail(
    tile: Tile, damage: np.ndarray, voters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The median and the quartile range of (pixels - levels) / gains over the pictures `voters`.

    A picture that is hidden at a pixel votes for the others' mean, and so does one that has
    `damage` (in the small fit's rows) where others have none.
    """
    detail, spread = aligned(2, *tile.pixels.shape[1:])
    votes, network = aligned(len(voters) + 1, detail.shape[1]), _sorting_network(len(voters))
    damage = damage[voters]
    doubts = damage.repeat(detail.shape[1] // damage.shape[2], axis=2), damage.any(axis=(0, 2))
    _vote(*tile, *doubts, voters, network, votes, detail, spread)
    return detail, spread


def square_errors(
    tile: Tile,
    detail: np.ndarray,
    limits: np.ndarray,
    allowance: np.ndarray,
    chosen: np.ndarray,
    rows: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `chosen` pictures' squared errors against levels + gains * detail, within `limits`.

    Only so many `rows` are kept, evenly spread, with NaN where hidden. The second result is each
    picture's largest error beyond `allowance`, over all rows.
    """
    errors = aligned(len(chosen), rows, detail.shape[1])
    peaks = np.zeros(errors.shape[::2], np.float32)
    _square_errors(*tile, detail, limits, allowance, chosen, errors, peaks)
    return errors, peaks.max(axis=1)


@functools.cache
def _sorting_network(count: int) -> np.ndarray:
    """The pairs that Batcher's merge exchange compares to sort `count` values."""
    pairs: list[tuple[int, int]] = []
    p = top = 1 << (count - 1).bit_length() - 1
    while p:
        q, r, distance = top, 0, p
        while distance:
            pairs += [(i, i + distance) for i in range(count - distance) if i & p == r]
            q, r, distance = q // 2, p, q - p
        p //= 2
    return np.array(pairs, np.int64)


@jit
def _hide(hidden: np.ndarray, line: np.ndarray) -> None:
    channels = len(line) // len(hidden)
    for x in range(len(hidden)):
        if hidden[x]:
            for k in range(x * channels, (x + 1) * channels):
                line[k] = np.nan


@jit
def _vote(
    pixels: np.ndarray,
    hidden: np.ndarray,
    gapped: np.ndarray,
    levels: np.ndarray,
    gains: np.ndarray,
    places: np.ndarray,
    damage: np.ndarray,
    damaged: np.ndarray,
    voters: np.ndarray,
    network: np.ndarray,
    votes: np.ndarray,
    detail: np.ndarray,
    spread: np.ndarray,
) -> None:
    """A whole row is sorted at once by a network, which vectorises where a selection would not."""
    count, height, width = len(voters), pixels.shape[1], pixels.shape[2]
    zero, half, one, heard = np.float32(0), np.float32(0.5), np.float32(1), np.float32(0.5 / count)
    for y in range(height):
        above, near = int(places[y]), int(places[y] + half)
        below, share = int(np.ceil(places[y])), places[y] - np.float32(above)
        doubts = damaged[near]
        for k in range(count):
            i = voters[k]
            for x in range(width):
                level = levels[i, above, x] + share * (levels[i, below, x] - levels[i, above, x])
                votes[k, x] = (pixels[i, y, x] - level) / gains[i, near, x]
            if gapped[i, y]:
                doubts = True
                _hide(hidden[i, y], votes[k])
        if doubts:
            for x in range(width):
                votes[count, x], detail[y, x] = zero, zero
            for k in range(count):
                for x in range(width):
                    vote, weight = votes[k, x], _DOUBTFUL if damage[k, near, x] else one
                    detail[y, x] += weight * vote if vote == vote else zero
                    votes[count, x] += weight if vote == vote else zero
            for k in range(count):
                for x in range(width):
                    vote, weight = votes[k, x], _DOUBTFUL if damage[k, near, x] else one
                    mean = detail[y, x] / votes[count, x]
                    counts = (weight >= votes[count, x] * heard) & (vote == vote)
                    votes[k, x] = vote if counts else mean
        for pair in range(len(network)):
            first, second = network[pair, 0], network[pair, 1]
            for x in range(width):
                a, b = votes[first, x], votes[second, x]
                votes[first, x], votes[second, x] = (a if a < b else b), (b if a < b else a)
        quartile = (count + 1) // 4
        for x in range(width):
            detail[y, x] = half * (votes[(count - 1) // 2, x] + votes[count // 2, x])
            spread[y, x] = votes[count - 1 - quartile, x] - votes[quartile, x]


@jit
def _square_errors(
    pixels: np.ndarray,
    hidden: np.ndarray,
    gapped: np.ndarray,
    levels: np.ndarray,
    gains: np.ndarray,
    places: np.ndarray,
    detail: np.ndarray,
    limits: np.ndarray,
    allowance: np.ndarray,
    chosen: np.ndarray,
    errors: np.ndarray,
    peaks: np.ndarray,
) -> None:
    low, high = limits[0], limits[1]
    for y in range(pixels.shape[1]):
        above, near = int(places[y]), int(places[y] + np.float32(0.5))
        below, share = int(np.ceil(places[y])), places[y] - np.float32(above)
        kept = y * errors.shape[1] // pixels.shape[1]  # Rows that share it overwrite each other.
        for k in range(len(chosen)):
            i = chosen[k]
            for x in range(pixels.shape[2]):
                level = levels[i, above, x] + share * (levels[i, below, x] - levels[i, above, x])
                level += gains[i, near, x] * detail[y, x]
                level = level if level > low else low
                error = pixels[i, y, x] - (level if level < high else high)
                errors[k, kept, x] = error * error
            if gapped[i, y]:
                _hide(hidden[i, y], errors[k, kept])
            for x in range(pixels.shape[2]):
                excess, peak = errors[k, kept, x] - allowance[y, x], peaks[k, x]
                peaks[k, x] = excess if excess > peak else peak
