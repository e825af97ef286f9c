import numpy as np
import pytest
from imaging.planted_stacks import lit_relief, rms, shots, spoil, texture
from scipy import ndimage

import ranksplit as rs
from ranksplit.imaging import consensus, detail, group, restoration
from ranksplit.imaging.geometry import Motion
from ranksplit.imaging.pixels import box_mean, reduce
from ranksplit.imaging.warping import resample, warp


@pytest.fixture(params=["whole", "tiled"])
def route(request, monkeypatch):
    """Both routes: fitted at full size, and fitted small and enlarged tile by tile."""
    if request.param == "tiled":
        monkeypatch.setattr(group, "_reductions", lambda *_: (1, 2))
        monkeypatch.setattr(detail, "_TILE", (37, 45))


@pytest.mark.parametrize("shape", [(64, 80), (65, 83, 3)])
@pytest.mark.parametrize("count", [5, 14])
def test_finds_and_repairs_planted_damage(route, count, shape):
    clean, _ = shots(count, shape, seed=count)
    damaged, mask = spoil(clean)
    given = damaged.copy()
    r = rs.restore(given)
    assert np.array_equal(given, damaged)
    assert (r.images.shape, r.images.dtype) == (damaged.shape, damaged.dtype)
    assert np.array_equal(r.images[~r.damage], damaged[~r.damage])
    assert rs.metrics.f_measure(r.damage, mask) > 0.97
    outvoted = ndimage.maximum_filter(mask, (1, 3, 3)).sum(axis=0) < count / 2
    assert rms(r.images[mask & outvoted], clean[mask & outvoted]) < 4
    assert rms(r.composite[outvoted], clean.mean(axis=0)[outvoted]) < 1.5
    assert r.scores == pytest.approx(mask.mean(axis=(1, 2)), abs=0.005)
    assert not r.motions.any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("noise", "shake"), [(0, 0), (2, 0), (10, 0), (2, 3)])
def test_a_clean_stack_comes_back_unchanged(route, seed, noise, shake):
    clean, _ = shots(5 + 2 * seed, seed=seed, noise=noise, shake=shake)
    r = rs.restore(clean)
    assert not r.damage.any()
    assert np.array_equal(r.images, clean)


def test_a_picture_of_something_else_ranks_worst(route):
    stack, _ = shots(8)
    stack[5] = shots(1, seed=9)[0][0]
    scores = rs.restore(stack).scores
    assert scores[5] > 0.5
    assert not np.delete(scores, 5).any()


def test_one_wild_value_hides_no_other_damage(route):
    damaged, mask = spoil(shots(7)[0])
    damaged = damaged.astype(np.float32)
    damaged[0, 1, 1], damaged[0, 9, 9], mask[0, [1, 9], [1, 9]] = 1e12, -np.inf, True
    r = rs.restore(damaged)
    assert rs.metrics.f_measure(r.damage, mask) > 0.97
    assert np.abs(r.images).max() < 300


def test_saturation_is_not_damage():
    scene, rng = texture(0, (64, 80)), np.random.default_rng(0)
    bracket = [scene * gain + rng.normal(0, 2, scene.shape) for gain in (0.6, 0.9, 1.2, 1.6, 1.9)]
    assert not rs.restore(np.clip(bracket, 0, 255).astype(np.uint8)).damage.any()


@pytest.mark.parametrize("seed", range(2))
def test_a_moving_lamp_is_neither_damage_nor_motion(seed):
    clean = lit_relief(24, seed)
    damaged, mask = spoil(clean, seed)
    r = rs.restore(damaged)
    assert not r.motions.any()
    assert rms(r.images[mask], clean[mask]) < 8
    assert r.damage[~mask].mean() < 0.003
    assert rs.restore(clean).damage.mean() < 0.001


@pytest.mark.parametrize("shape", [(96, 120), (97, 121, 3)])
def test_moved_pictures_are_repaired_where_they_lie(route, shape):
    clean, poses = shots(7, shape, shake=4)
    damaged, mask = spoil(clean)
    r = rs.restore(damaged)
    assert np.ptp(r.motions - poses, axis=0).max() < 0.35
    assert np.array_equal(r.images[~r.damage], damaged[~r.damage])
    assert rs.metrics.f_measure(r.damage, mask) > 0.9
    assert rms(r.images[mask], clean[mask]) < 8
    assert not rs.restore(damaged, align=False).motions.any()


def test_one_moved_picture_leaves_the_rest_exactly_still():
    stack, _ = shots(6, (96, 120))
    stack[2] = np.roll(stack[2], 2, axis=1)
    motions = rs.restore(stack).motions
    assert motions[2] == pytest.approx([0, 2, 0], abs=0.1)
    assert not np.delete(motions, 2, axis=0).any()


@pytest.mark.parametrize("shake", [0, 3])
def test_known_damage_is_repaired_even_where_most_pictures_have_it(route, shake):
    clean, _ = shots(5, shake=shake)
    known = np.zeros(clean.shape, bool)
    known[:3, 20:40, 20:50] = known[4, :3, :10] = True
    damaged = np.where(known, 128, clean)
    r = rs.restore(damaged, mask=known)
    assert np.array_equal(r.damage, known)
    assert rms(r.images[:3][known[:3]], clean[:3][known[:3]]) < 4
    assert np.array_equal(rs.restore(np.ma.array(damaged, mask=known)).damage, known)
    from_nan = rs.restore(np.where(known, np.nan, clean)).images
    assert rms(from_nan[:3][known[:3]], clean[:3][known[:3]]) < 4


def test_damage_that_every_picture_has_is_interpolated(route):
    clean, _ = shots(5)
    line = np.zeros(clean.shape[1:], bool)
    line[:, 33] = True
    r = rs.restore(np.where(line, 255, clean), mask=line)
    assert rms(r.images[:, line], clean[:, line]) < 7


def test_alpha_is_kept_and_what_it_hides_is_ignored(route):
    clean, _ = shots(6, (64, 80, 3))
    damaged, mask = spoil(clean)
    stack = np.concatenate([damaged, np.full((6, 64, 80, 1), 200, np.uint8)], axis=3)
    stack[:4, :20, :30], mask[:4, :20, :30] = 0, False
    r = rs.restore(stack)
    assert np.array_equal(r.images[..., 3], stack[..., 3])
    assert not r.images[:4, :20, :30].any()
    assert rs.metrics.f_measure(r.damage, mask) > 0.93


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("u2", 257, 0),
        (">u2", 4, 900),
        ("i2", 9, -999),
        ("f4", 1 / 255, 0),
        ("f8", 1e6, 0),
        ("i8", 1, 0),
    ],
)
def test_any_depth_and_scale_finds_the_same_damage(route, dtype, scale, offset):
    clean, _ = shots(6)
    damaged, mask = spoil(clean)
    r = rs.restore((damaged.astype(float) * scale + offset).astype(dtype))
    assert r.images.dtype == dtype
    assert rs.metrics.f_measure(r.damage, mask) > 0.97
    assert rms((r.images[mask].astype(float) - offset) / scale, clean[mask]) < 4


def test_low_rank_removes_noise_as_well(route):
    clean, _ = shots(12, noise=0)
    noisy = (clean + np.random.default_rng(1).normal(0, 6, clean.shape)).clip(0, 255).astype("u1")
    assert rms(rs.restore(spoil(noisy)[0], low_rank=True).images, clean) < 4


def test_the_result_is_the_same_for_any_threads_and_in_place(route, monkeypatch):
    monkeypatch.setattr(restoration, "_THREADED", 0)
    damaged, _ = spoil(shots(6, (64, 80, 3), shake=2)[0])
    steps = []
    one = rs.restore(damaged, n_jobs=1, callback=lambda *step: steps.append(step))
    assert rs.restore(damaged, n_jobs=3, copy=False).images is damaged
    assert np.array_equal(one.images, damaged)
    assert steps[-1] == ("restoring", 100, 100)


def test_long_stacks_are_fitted_in_groups(monkeypatch):
    monkeypatch.setattr(restoration, "_GROUP", 6)
    damaged, mask = spoil(shots(17)[0])
    assert rs.metrics.f_measure(rs.restore(list(damaged)).damage, mask) > 0.97


@pytest.mark.parametrize("level", [0, 7, 255])
@pytest.mark.parametrize("shape", [(5, 4, 4), (5, 30, 40, 1), (3, 9, 200, 3)])
def test_blank_pictures_with_one_mark(level, shape):
    clean = np.full(shape, level, np.uint8)
    assert np.array_equal(rs.restore(clean).images, clean)
    marked = clean.copy()
    marked[1, 2, 2] = 128
    assert np.array_equal(rs.restore(marked).images, clean)


@pytest.mark.parametrize(
    ("stack", "options", "message"),
    [
        (np.zeros((9, 9)), {}, "shaped"),
        (np.zeros((2, 9, 9)), {}, "at least 3"),
        ([], {}, "at least 3"),
        (np.zeros((5, 3, 9, 9)), {}, "channels go last"),
        (np.zeros((5, 9, 9), complex), {}, "complex"),
        ([np.zeros((9, 9))] * 3 + [np.zeros((9, 8))], {}, "Picture 3"),
        (np.zeros((5, 9, 9)), {"mask": np.zeros((4, 9, 9))}, "mask has shape"),
        (np.full((5, 9, 9), 1e200), {}, "single precision"),
        (np.full((5, 9, 9), np.nan), {}, "Every pixel"),
        (np.broadcast_to(0.0, (5, 9, 9)), {"copy": False}, "written to"),
    ],
)
def test_refusals_name_the_cause(stack, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.restore(stack, **options)


@pytest.mark.parametrize("count", [3, 4, 5, 9, 16, 21])
def test_the_consensus_is_the_median(count):
    pixels = np.random.default_rng(count).normal(size=(count, 3, 50)).astype(np.float32)
    ones = np.ones((count, 1, 50), np.float32)
    places, voters = np.zeros(3, np.float32), np.arange(count)
    hidden = np.zeros(pixels.shape, bool)
    tile = consensus.Tile(pixels, hidden, hidden.any(axis=2), ones, 2 * ones, places)
    median, _ = consensus.median_detail(tile, ones == 0, voters)
    assert median == pytest.approx(np.median((pixels - 1) / 2, axis=0), abs=1e-6)


@pytest.mark.parametrize("box", [np.s_[0:20, 0:30], np.s_[25:40, 30:55], np.s_[50:64, 70:80]])
@pytest.mark.parametrize("motion", [Motion(1.3, -2.6, 0.04), Motion(-30, 40, 0)])
def test_resampling_a_box_agrees_with_the_whole_warp(box, motion):
    picture = texture(0, (64, 80, 1)).astype(np.float32)
    part = resample(picture, motion, picture.shape, box)
    assert part == pytest.approx(warp(picture, motion, cubic=True)[box], abs=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (3, 17, 40)])
@pytest.mark.parametrize("side", [3, 7])
def test_box_means_agree_with_scipy(shape, side):
    values = np.random.default_rng(0).random(shape)
    expected = ndimage.uniform_filter(values, side, mode="nearest", axes=(-2, -1))
    assert box_mean(values, side) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "f8", "?"])
@pytest.mark.parametrize("factor", [2, 5])
def test_reducing_takes_the_means_of_blocks(dtype, factor, monkeypatch):
    monkeypatch.setattr("ranksplit.imaging.pixels._BAND", 300)
    picture = np.random.default_rng(0).integers(0, 9, (23, 31, 4)).astype(dtype)[..., :3]
    height, width = 23 // factor, 31 // factor
    blocks = picture[: height * factor, : width * factor].reshape(height, factor, width, factor, 3)
    assert reduce(picture, factor) == pytest.approx(np.moveaxis(blocks.mean(axis=(1, 3)), 2, 0))
