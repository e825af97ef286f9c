"""The separator's options, results and limits."""

import json
import weakref

import numpy as np
import pytest
from scipy import ndimage
from video_model.planted_clips import SIZE, clip, found, scenery, score, separate, walking

from ranksplit import InputError
from ranksplit.metrics import f_measure
from ranksplit.video import Separator, Settings, lookahead
from ranksplit.video.frames import from_image, to_image


@pytest.fixture(scope="module")
def two_objects():
    frames, masks = clip(40, walking)
    for t, frame in enumerate(frames):
        frame[95:107, 4 * t : 4 * t + 12] = (250, 30, 30)
    return frames, masks


def flicker(t, picture):
    """Two lamps with sharp-edged pools: rank three, and too faint to be flagged."""
    picture[:, :60] *= 1 + 0.06 * np.sin(t)
    picture[70:] *= 1 + 0.06 * np.cos(0.6 * t)
    return picture


@pytest.mark.parametrize(
    "options",
    [
        {"method": "pcp"},
        {"method": "pcp", "rank": 3},
        {"method": "godec"},
        {"method": "godec", "rank": 3, "sparsity": 0.05},
        {"rank": 1},
        {"rank": 40},
        {"tiles": 3},
        {"window": 12, "step": 12},
        {"window": 2},
        {"step": 20},
        {"grey": True},
    ],
    ids=str,
)
def test_every_option_finds_the_object(options):
    assert score(*clip(36, walking), **options) > 0.96


@pytest.mark.parametrize("method", ["auto", "pcp", "godec"])
def test_the_solvers_components_explain_what_the_plate_cannot(method):
    frames, _ = clip(40, light=flicker)
    truth = np.array([flicker(t, scenery()) for t in range(40)])

    def error(rank):
        results = separate(frames, method=method, rank=rank)
        return (np.array([to_image(r.background()) for r in results]) - truth).std(axis=0).mean()

    assert error(3) < 0.8 * error(1)


def test_windows_meet_without_seams():
    results = separate(clip(60, walking)[0], window=16, step=8)
    lumas = np.array([result.background().y for result in results], float)
    jumps = np.abs(np.diff(lumas, axis=0)).mean(axis=(1, 2))
    assert jumps.max() < 1


@pytest.mark.parametrize("live", [False, True])
def test_a_given_background_shows_an_object_that_never_moves(live):
    frames, masks = clip(12, lambda t: (40, 60))
    empty = from_image(scenery().astype(np.uint8))
    assert score(frames, masks, background=empty, live=live) > 0.98


def test_boxes_describe_the_mask(two_objects):
    for result in separate(two_objects[0]):
        labels, _ = ndimage.label(result.mask, np.ones((3, 3)))
        expected = [
            [x.start, y.start, x.stop, y.stop, (labels == label).sum()]
            for label, (y, x) in enumerate(ndimage.find_objects(labels), 1)
        ]
        assert result.boxes.tolist() == expected
        assert set(np.unique(result.mask)) <= {0, 255}


@pytest.mark.parametrize(
    "options", [{"min_area": 300}, {"keep_largest": 1}, {"region": np.indices(SIZE)[0] < 85}]
)
def test_filters_leave_the_large_object(two_objects, options):
    frames, masks = two_objects
    assert found(frames)[20, 100, 85]
    assert score(frames, masks, start=15, **options) > 0.98


def test_a_high_threshold_flags_nothing(two_objects):
    assert not found(two_objects[0], threshold=500).any()


def test_grey_ignores_colour():
    frames = [from_image(frame) for frame in clip(20, light=lambda t, p: 0 * p + 120)[0]]
    for t, frame in enumerate(frames):
        frame.v[20:35, 4 * t : 4 * t + 10] = 200
    for grey in (False, True):
        masks = [result.mask for result in Separator(Settings(grey=grey)).run(frames)]
        assert np.any(masks) != grey


def test_frames_from_beyond_the_buffer_reveal_the_background(monkeypatch):
    monkeypatch.setattr(lookahead, "_BUFFER_BYTES", 1e6)
    frames, masks = clip(260, lambda t: (40, 60) if t < 100 else None)
    frames = [from_image(frame) for frame in frames]
    run = Separator().run(frames[:30], list(enumerate(frames))[::30])
    assert f_measure([result.mask for result in run], masks[:30]) > 0.97


def test_memory_does_not_grow_with_length(monkeypatch):
    monkeypatch.setattr(lookahead, "_BUFFER_BYTES", 1e6)
    picture, alive = clip(1)[0][0], []

    def frames():
        for _ in range(120):
            frame = from_image(picture)
            alive.append(weakref.ref(frame.y))
            yield frame

    held = [sum(ref() is not None for ref in alive) for _ in Separator().run(frames())]
    assert max(held[30:]) <= 25


def test_choices_and_still(two_objects):
    separator = Separator()
    with pytest.raises(InputError, match="at least one frame"):
        separator.choices()
    list(separator.run(map(from_image, two_objects[0])))
    choices = json.loads(json.dumps(separator.choices()))
    assert (choices["rank"], choices["reduction"], choices["scene_cuts"]) == (1, 2, [])
    assert np.abs(to_image(separator.still()) - scenery()).mean() < 2


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 40), (37, 3), (151, 203), (9, 3001)])
@pytest.mark.parametrize("count", [1, 2, 9])
def test_any_size_and_length(size, count):
    frames = np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8)
    for live in (False, True):
        results = separate(frames, live=live)
        assert [result.mask.shape for result in results] == [size] * count
        assert to_image(results[-1].background()).shape == (*size, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "svd"},
        {"rank": 0},
        {"tiles": 100},
        {"threshold": float("nan")},
        {"sparsity": 0.1},
        {"window": 5, "step": 6},
        {"live": True, "method": "pcp"},
        {"region": np.zeros(SIZE, bool)},
        {"region": np.ones((3, 3), bool)},
        {"background": from_image(np.zeros((8, 8), np.uint8))},
    ],
    ids=lambda options: "-".join(options),
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        separate(clip(2)[0], **options)
