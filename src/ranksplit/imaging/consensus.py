"""The fine detail that most pictures agree on, and each picture's distance from it.

All arrays are one tile's, with channels interleaved along the last axis. `levels`, `gains` and
`weights` have full width but only the few rows of the small fit; `places` says where each of the
tile's rows lies among those.
"""

import functools

import numpy as np

from ranksplit.support.jit import jit


def median_detail(
    pixels: np.ndarray,
    levels: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    voters: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The median and the quartile range of (pixels - levels) / gains over the pictures `voters`.

    A picture that is NaN at a pixel, or weighs much less than the rest, votes for their mean.
    """
    detail, spread = np.empty((2, *pixels.shape[1:]), np.float32)
    votes = np.empty((len(voters) + 1, pixels.shape[2]), np.float32)
    network = _sorting_network(len(voters))
    _vote(pixels, levels, gains, weights, places, voters, network, votes, detail, spread)
    return detail, spread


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
def _vote(
    pixels: np.ndarray,
    levels: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
    places: np.ndarray,
    voters: np.ndarray,
    network: np.ndarray,
    votes: np.ndarray,
    detail: np.ndarray,
    spread: np.ndarray,
) -> None:
    """A whole row is sorted at once by a network, which vectorises where a selection would not."""
    count, height, width = len(voters), pixels.shape[1], pixels.shape[2]
    zero, half, heard = np.float32(0), np.float32(0.5), np.float32(0.5 / count)
    for y in range(height):
        above, near = int(places[y]), int(places[y] + half)
        below, share = int(np.ceil(places[y])), places[y] - np.float32(above)
        for x in range(width):
            votes[count, x], detail[y, x] = zero, zero
        for k in range(count):
            i = voters[k]
            for x in range(width):
                level = levels[i, above, x] + share * (levels[i, below, x] - levels[i, above, x])
                vote = (pixels[i, y, x] - level) / gains[i, near, x]
                weight = weights[i, near, x]
                votes[k, x] = vote
                detail[y, x] += weight * vote if vote == vote else zero
                votes[count, x] += weight if vote == vote else zero
        for k in range(count):
            i = voters[k]
            for x in range(width):
                vote, mean = votes[k, x], detail[y, x] / votes[count, x]
                counts = (weights[i, near, x] >= votes[count, x] * heard) & (vote == vote)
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
def square_errors(
    pixels: np.ndarray,
    levels: np.ndarray,
    gains: np.ndarray,
    places: np.ndarray,
    detail: np.ndarray,
    limits: tuple[np.float32, np.float32],
    allowance: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Replace `pixels` by their squared errors against levels + gains * detail, within `limits`.

    `peaks` is raised to each column's largest error beyond `allowance`.
    """
    for i in range(pixels.shape[0]):
        for y in range(pixels.shape[1]):
            above, near = int(places[y]), int(places[y] + np.float32(0.5))
            below, share = int(np.ceil(places[y])), places[y] - np.float32(above)
            for x in range(pixels.shape[2]):
                level = levels[i, above, x] + share * (levels[i, below, x] - levels[i, above, x])
                level += gains[i, near, x] * detail[y, x]
                level = level if level > limits[0] else limits[0]
                error = pixels[i, y, x] - (level if level < limits[1] else limits[1])
                pixels[i, y, x] = error * error
                excess, peak = error * error - allowance[y, x], peaks[i, x]
                peaks[i, x] = excess if excess > peak else peak
