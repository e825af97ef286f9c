"""`BackgroundSubtractor` in the place of OpenCV's."""

import numpy as np
import pytest
from video_model.planted_clips import clip, found, scenery, walking

import ranksplit as rs
from ranksplit.metrics import f_measure


@pytest.fixture(scope="module")
def walk():
    return clip(36, walking)


def masks_of(frames, **options):
    subtractor = rs.BackgroundSubtractor(**options)
    return np.array([subtractor.apply(frame) for frame in frames])


def test_it_is_the_live_separator(walk):
    masks = masks_of(walk[0])
    assert masks.dtype == np.uint8
    assert np.array_equal(masks, 255 * found(walk[0], live=True))


def test_a_reused_buffer_and_altered_masks_do_no_harm(walk):
    subtractor, buffer = rs.BackgroundSubtractor(), np.empty_like(walk[0][0])
    for frame, expected in zip(walk[0], masks_of(walk[0]), strict=True):
        buffer[:] = frame
        mask = subtractor.apply(buffer)
        assert np.array_equal(mask, expected)
        assert np.array_equal(buffer, frame)
        mask[:] = 7


@pytest.mark.parametrize(
    "view",
    [lambda f: f[..., 1], lambda f: f[..., 1:2], lambda f: np.dstack([f, f[..., 0]])],
    ids=["grey", "one channel", "alpha"],
)
def test_other_layouts(walk, view):
    assert f_measure(masks_of(map(view, walk[0])), walk[1]) > 0.97


@pytest.mark.parametrize("zoom", [4, 7])
def test_outlines_are_found_at_full_size(zoom):
    scene = scenery().astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)[1:, 2:]
    subtractor = rs.BackgroundSubtractor()
    for _ in range(4):
        subtractor.apply(scene)
    rows, columns = np.indices(scene.shape[:2])
    disc = np.hypot(rows - 201, columns - 303) < 70
    mask = subtractor.apply(np.where(disc[..., None], np.uint8(15), scene))
    assert f_measure(mask, disc) > 0.992


@pytest.mark.parametrize("channels", [np.s_[:], 1])
def test_the_background_image_is_like_the_frames(walk, channels):
    subtractor = rs.BackgroundSubtractor()
    assert subtractor.getBackgroundImage() is None
    for frame in walk[0]:
        subtractor.apply(frame[..., channels])
    assert np.abs(subtractor.getBackgroundImage() - scenery()[..., channels]).mean() < 2


def test_opencvs_optional_arguments(walk):
    subtractor, out = rs.BackgroundSubtractor(), np.empty(walk[1][0].shape, np.uint8)
    for frame in walk[0][:25]:
        assert subtractor.apply(frame, out, -1) is out
    assert out.any()
    assert not subtractor.apply(walk[0][25], None, 1).any()
    # The frame that it restarted from held the object, and a rate of 0 keeps that ghost.
    for _ in range(10):
        mask = subtractor.apply(walk[0][0], learningRate=0)
    assert f_measure(mask, walk[1][25]) > 0.9


def test_a_new_size_starts_afresh(walk):
    subtractor = rs.BackgroundSubtractor()
    subtractor.apply(walk[0][0])
    assert subtractor.apply(walk[0][20][:51, :77]).shape == (51, 77)


@pytest.mark.parametrize(
    "frame",
    [None, np.zeros((4, 4)), np.zeros(4, "u1"), np.zeros((4, 4, 2), "u1"), np.zeros((0, 4), "u1")],
)
def test_bad_frames_are_refused(frame):
    with pytest.raises(rs.InputError, match="frame"):
        rs.BackgroundSubtractor().apply(frame)
