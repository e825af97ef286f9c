"""The tracker, the pictures, the bounded records and the street scene."""

import numpy as np
import pytest
from scipy import ndimage

from ranksplit import InputError
from ranksplit.datasets.street import street_scene
from ranksplit.jobs.video_activity import Peaks
from ranksplit.video import Frame, render
from ranksplit.video.objects import Tracker


def boxes_of(mask):
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    found = enumerate(ndimage.find_objects(labels), 1)
    rows = [(x.start, y.start, x.stop, y.stop, (labels[y, x] == n).sum()) for n, (y, x) in found]
    return np.array(rows, np.int64).reshape(-1, 5)


def follow(frames):
    """For each frame of (x, y, width, height) rectangles: {left edge: (track, seconds still)}."""
    tracker, seen = Tracker(), []
    for number, rectangles in enumerate(frames):
        mask = np.zeros((100, 500), bool)
        for x, y, width, height in rectangles:
            mask[y : y + height, x : x + width] = True
        boxes = boxes_of(mask)
        tracks = tracker.update(number / 25, boxes)
        seen.append({b[0]: (t.number, t.still) for b, t in zip(boxes, tracks, strict=True)})
    return seen


def test_objects_that_cross_keep_their_numbers():
    seen = follow([[(3 * n, 10, 14, 40), (240 - 3 * n, 14, 14, 40)] for n in range(70)])
    assert (seen[0][0][0], seen[0][240][0]) == (seen[-1][207][0], seen[-1][33][0])


def test_someone_keeps_standing_while_a_bus_hides_them():
    seen = follow([[(200, 30, 12, 40), (3 * n, 20, 120, 60)] for n in range(100)])
    assert seen[-1][200] == (seen[0][200][0], pytest.approx(99 / 25))
    assert seen[-1][297] == (seen[0][0][0], 0)


def test_a_small_fast_object_is_one_track():
    seen = follow([[(9 * n, 10, 6, 6)] for n in range(40)])
    assert {entry for frame in seen for entry in frame.values()} == {(1, 0)}


@pytest.mark.parametrize(("gap", "number"), [(10, 1), (60, 2)])
def test_a_track_outlives_a_short_gap_only(gap, number):
    present = [[(50, 10, 20, 20)]] * 10
    assert follow(present + [[]] * gap + present)[-1][50][0] == number


def test_a_flickering_mask_does_not_restart_the_clock():
    rng = np.random.default_rng(0)
    frames = [[(50 + rng.integers(3), 10, 20, 25 if n % 17 == 9 else 60)] for n in range(101)]
    assert list(follow(frames)[-1].values()) == [(1, pytest.approx(4))]


def test_a_cut_ends_all_tracks():
    tracker, box = Tracker(), np.array([[0, 0, 9, 9, 81]])
    tracker.update(0, box)
    tracker.end_all()
    assert tracker.update(0.04, box)[0].number == 2


@pytest.mark.parametrize("seed", range(6))
def test_pictures_agree_with_a_plain_reference(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(5, 40, 2)
    half = ((height + 1) // 2, (width + 1) // 2)
    frame = Frame(*(rng.integers(16, 236, s, np.uint8) for s in ((height, width), half, half)))
    mask = (rng.random((height, width)) < 0.2).astype(np.uint8) * 255
    boxes = boxes_of(mask)
    picture = render.foreground(frame, mask, boxes)
    assert np.array_equal(picture.y, np.where(mask, frame.y, 16))
    assert np.array_equal(picture.v, np.where(mask[::2, ::2], frame.v, 128))
    before = frame.y.copy()
    drawn = render.overlay(frame, mask, boxes[:1], [1])
    assert np.array_equal(frame.y, before) and not np.array_equal(drawn.y, before)
    assert np.array_equal(drawn.y[boxes[0, 3] :], before[boxes[0, 3] :])


@pytest.mark.parametrize("length", [1, 8, 9, 1000, 4097])
def test_peaks_stay_few_and_keep_every_stretchs_best(length):
    scores, peaks = np.random.default_rng(length).random(length), Peaks(8)
    for position, score in enumerate(scores):
        peaks.add(score, position)
    stretch = 2 ** max(0, int(np.ceil(np.log2(length / 8))))
    starts = range(0, length, stretch)
    assert peaks.items == [start + scores[start : start + stretch].argmax() for start in starts]


def test_the_streets_masks_cover_what_differs_from_its_background():
    scene = street_scene(60, 90, 160, noise=0)
    assert scene.frames.shape == (60, 90, 160, 3) and scene.masks.any(axis=(1, 2)).all()
    for number in (0, 59):
        change = np.abs(scene.frames[number] - scene.background(number).astype(int)).max(axis=2)
        assert np.median(change[scene.masks[number]]) > 40
        assert not change[~ndimage.binary_dilation(scene.masks[number], iterations=4)].any()
    assert np.abs(scene.background(0) - scene.background(40).astype(int)).mean() > 3


def test_the_street_repeats_and_has_the_noise_asked_for():
    first, again = (street_scene(2, 45, 80, noise=3).frames for _ in range(2))
    assert np.array_equal(first, again)
    clean = street_scene(2, 45, 80, noise=0).frames
    assert np.std(first - clean.astype(float)) == pytest.approx(3, rel=0.05)
    with pytest.raises(InputError):
        street_scene(0)
