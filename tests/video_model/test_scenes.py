"""What both models handle by default."""

import numpy as np
import pytest
from scipy import ndimage
from video_model.planted_clips import SIZE, clip, found, scenery, score, separate, walking

from ranksplit.metrics import f_measure
from ranksplit.video.frames import to_image

both = pytest.mark.parametrize("live", [False, True], ids=["ahead", "live"])
ROWS, COLUMNS = np.indices(SIZE)


@both
def test_a_moving_object_is_found_to_the_pixel(live):
    assert score(*clip(50, walking), live=live) > 0.98


@both
@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("gain", [0.5, 1.2])
def test_a_sudden_change_of_light_flags_nothing(live, plain, gain):
    def light(t, picture):
        return (picture * 0 + 140 if plain else picture) * (gain if t >= 15 else 1)

    results = separate(clip(30, light=light)[0], live=live)
    assert not any(result.mask.any() or result.cut for result in results)


@both
def test_an_object_is_found_while_the_light_fades(live):
    frames, masks = clip(50, walking, light=lambda t, picture: picture * (1 - t / 90))
    assert score(frames, masks, live=live) > 0.97


@both
@pytest.mark.parametrize("softness", [1, 12])
@pytest.mark.parametrize("gain", [0.5, 1.4])
def test_a_lamp_is_no_object(live, softness, gain):
    pool = ndimage.gaussian_filter((np.hypot(ROWS - 60, COLUMNS - 80) < 45) * 1.0, softness)
    frames, _ = clip(50, light=lambda t, p: p * (1 + (gain - 1) * pool[..., None] * (t >= 20)))
    flagged = found(frames, live=live).mean(axis=(1, 2))
    assert flagged.max() < 0.02
    assert flagged[35:].max() == 0


@both
def test_a_shadow_is_no_object(live):
    def shade(t, picture):
        left = walking(t)[1]
        picture[70:95, max(left, 0) : max(left + 45, 0)] *= 0.55
        return picture

    assert score(*clip(50, walking, light=shade), start=18, live=live) > 0.93


@both
def test_a_soft_shadow_on_plain_grey_ground_is_no_object(live):
    def shade(t, picture):
        distance = np.hypot(ROWS - 65, COLUMNS - walking(t)[1] - 10)
        return 0 * picture + 150 * (1 - 0.35 * np.exp(-((distance / 25) ** 2)))[..., None]

    assert score(*clip(50, walking, light=shade), start=15, live=live) > 0.9


def test_a_long_blackout_does_not_drain_the_background():
    frames, _ = clip(150, light=lambda t, picture: 0 * picture + 130 * (not 10 < t < 140))
    assert not found(frames, live=True).any()


@both
def test_camera_shake_is_undone(live):
    frames, masks = clip(50, walking, size=(140, 196))
    shifts = np.random.default_rng(1).integers(5, 15, (50, 2))
    views = [np.s_[y : y + SIZE[0], x : x + SIZE[1]] for y, x in shifts]
    frames = [frame[view] for frame, view in zip(frames, views, strict=True)]
    masks = np.array([mask[view] for mask, view in zip(masks, views, strict=True)])
    assert score(frames, masks, live=live) > 0.93


@both
@pytest.mark.parametrize("start", [0, 20])
def test_ripples_are_learned(live, start):
    random = np.random.default_rng(2)

    def ripple(t, picture):
        waves = ndimage.gaussian_filter(random.normal(size=(45, SIZE[1])), (0.7, 2))
        picture[75:] += 25 * (waves / waves.std())[..., None] * (t >= start)
        return picture

    frames, masks = clip(140, lambda t: (60, 4 * (t - 100)), light=ripple)
    assert score(frames, masks, start=90, live=live) > 0.9


@both
def test_an_object_that_stops_stays_and_leaves_no_ghost(live):
    frames, masks = clip(330, lambda t: (40, min(4 * t - 60, 60) + 4 * max(t - 290, 0)))
    seen = found(frames, live=live)
    assert f_measure(seen[280:290], masks[280:290]) > 0.98
    assert not seen[-3:].any()


@both
def test_an_object_present_from_the_start_leaves_no_ghost(live):
    frames, masks = clip(80, lambda t: (40, 30 + 4 * max(t - 55, 0)))
    results = separate(frames, live=live)
    seen = np.array([result.mask for result in results]) > 0
    assert f_measure(seen[68:], masks[68:]) > 0.97
    assert np.abs(to_image(results[-1].background()) - scenery()).max() < 25
    if not live:
        assert f_measure(seen[:55], masks[:55]) > 0.97
        assert np.abs(to_image(results[0].background()) - scenery()).max() < 25


@both
def test_a_cut_starts_a_new_scene(live):
    (first, _), (second, masks) = clip(20), clip(40, walking, seed=5)
    results = separate(first + second, live=live)
    assert [t for t, result in enumerate(results) if result.cut] == [20]
    assert f_measure([result.mask for result in results[20:]], masks) > 0.97


def test_a_dropout_does_not_lose_a_stopped_object():
    frames, masks = clip(50, lambda t: (40, min(4 * t - 40, 60)))
    frames[35] = np.zeros_like(frames[35])
    assert score(frames, masks, start=36, live=True) > 0.98


@both
def test_speckle_is_dropped(live):
    frames, _ = clip(20)
    for t, frame in enumerate(frames[5:]):
        frame[t::23, t::29] = 255
    assert not found(frames, live=live).any()


@both
def test_an_object_in_fog_is_found(live):
    frames, masks = clip(50, walking)
    frames = [(150 + 0.2 * frame[..., 1]).astype(np.uint8) for frame in frames]
    assert score(frames, masks, live=live) > 0.9


@both
def test_a_dissolve_does_not_leave_the_frame_flagged(live):
    other = scenery(7)[..., ::-1] * (1.3, 0.7, 1)
    frames, _ = clip(140, light=lambda t, p: p + np.clip(t / 6 - 2, 0, 1) * (other - p))
    assert not found(frames, live=live)[-5:].any()
