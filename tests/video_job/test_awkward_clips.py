"""Whatever the source is like, the outputs have its size, orientation, colours and timing."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image
from video_job.clip_tools import (
    decoded,
    masks_in,
    moving_square,
    objects_in,
    rgb,
    separate,
    summary_in,
    write_clip,
    write_folder,
)

from ranksplit.io.video_reader import VideoFile
from ranksplit.jobs.video_input import Clip
from ranksplit.metrics import f_measure

MOTION_JPEG = {"codec": "mjpeg", "layout": "yuvj420p", "options": {"qmin": "1", "qmax": "1"}}


def check(output, frames, masks):
    """The masks are right, and both videos show what they should, the right way up."""
    assert f_measure(masks_in(output), masks) > 0.8
    background, foreground = rgb(output / "background.mp4"), rgb(output / "foreground.mp4")
    assert background.shape == foreground.shape == frames.shape
    assert np.abs(background - np.median(frames, axis=0)).mean() < 3.5
    assert np.abs(foreground - frames * masks[..., None]).mean() < 4
    assert np.median(foreground[~masks]) == 0
    # So small a square loses some colour in encoding, but no brightness.
    error = np.median(foreground[masks], axis=0) - frames[masks][0]
    assert np.abs(error).max() < 30 and abs(error @ (0.3, 0.59, 0.11)) < 5
    assert summary_in(output)["warnings"] == []


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("plain.mp4", {}),
        ("no frame count.mkv", {}),
        ("no timestamps.h264", {}),
        ("late start.ts", {}),
        ("b frames.avi", {}),
        ("10-bit.mkv", {"layout": "yuv420p10le"}),
        ("422.mov", {"layout": "yuv422p"}),
        ("rgb.mkv", {"codec": "ffv1", "layout": "bgr0"}),
        ("planar rgb.mp4", {"codec": "libx264rgb", "layout": "rgb24"}),
        ("full range.mp4", {"full_range": True}),
        ("motion jpeg.avi", {**MOTION_JPEG, "full_range": True}),
        ("709.mp4", {"matrix": "ITU709"}),
        ("longer sound.mkv", {"sound_seconds": 3}),
        ("longer sound.mp4", {"sound_seconds": 3}),
        ("街道 é %d 100%.mp4", {}),
    ],
)
def test_formats(tmp_path, name, how):
    frames, masks = moving_square()
    output = separate(write_clip(tmp_path / name, frames, **how), "--write", "all")
    check(output, frames, masks)
    written = decoded(output / "background.mp4")
    assert [frame.time for frame in written] == pytest.approx(np.arange(24) / 25)
    assert written[0].format.name in ("yuv420p", "yuvj420p")
    assert (written[0].color_range == 2) == how.get("full_range", False)
    if "matrix" in how:
        assert (written[0].colorspace, written[0].color_primaries) == (1, 1)
    still = np.asarray(Image.open(output / "background.png"))
    assert np.abs(still - np.median(frames, axis=0)).mean() < 2.5


@pytest.mark.parametrize("size", [(47, 63), (48, 61), (33, 64)])
def test_odd_sizes(tmp_path, size):
    frames, masks = moving_square(24, *size)
    source = write_clip(tmp_path / "odd.mkv", frames, codec="ffv1")
    check(separate(source, "--write", "all"), frames, masks)


@pytest.mark.parametrize("layout", ["gray", "gray16le"])
def test_grey(tmp_path, layout):
    frames, masks = moving_square()
    frames = frames[..., :1].repeat(3, axis=3)
    source = write_clip(tmp_path / "grey.mkv", frames, codec="ffv1", layout=layout)
    check(separate(source, "--write", "all"), frames, masks)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_rotation_metadata_is_applied(tmp_path, degrees, mirrored):
    frames, masks = moving_square()
    source = write_clip(tmp_path / "phone.mp4", frames, turn=(degrees, mirrored))
    shown = [np.rot90(stack, degrees // 90, (1, 2)) for stack in (frames, masks)]
    output = separate(source, "--write", "all")
    check(output, *(stack[:, :, ::-1] if mirrored else stack for stack in shown))
    assert decoded(output / "background.mp4")[0].rotation == 0


def test_pixels_that_are_not_square_keep_their_shape(tmp_path):
    source = write_clip(tmp_path / "dv.mp4", moving_square()[0], aspect=Fraction(4, 3), turn=(90,))
    with av.open(separate(source) / "foreground.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(3, 4)


@pytest.mark.parametrize("name", ["vfr.mkv", "vfr.mp4"])
def test_variable_frame_rate(tmp_path, name):
    times = np.cumsum(np.random.default_rng(1).choice([20, 33, 100, 700], 24))
    source = write_clip(tmp_path / name, moving_square()[0], milliseconds=times.tolist())
    output, seconds = separate(source), (times - times[0]) / 1000
    for video in ("background.mp4", "foreground.mp4"):
        assert [frame.time for frame in decoded(output / video)] == pytest.approx(seconds)
    assert all(row["time"] == seconds[int(row["frame"])] for row in objects_in(output))
    assert summary_in(output)["warnings"] == []


def test_joined_recordings_whose_clock_starts_again(tmp_path):
    part = write_clip(tmp_path / "part.ts", moving_square()[0]).read_bytes()
    (tmp_path / "both.ts").write_bytes(part + part)
    written = decoded(separate(tmp_path / "both.ts") / "background.mp4")
    assert [frame.time for frame in written] == pytest.approx(np.arange(48) / 25)


def test_a_size_that_changes_is_scaled_to_the_first(tmp_path):
    parts = [write_clip(tmp_path / f"{h}.ts", moving_square(8, h, 64)[0]) for h in (48, 32)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert masks_in(separate(tmp_path / "both.ts", "--write", "masks")).shape == (16, 48, 64)


@pytest.mark.parametrize("options", [[], ["--live"]])
def test_two_frames(tmp_path, options):
    source = write_clip(tmp_path / "two.mp4", moving_square(2)[0])
    output = separate(source, "--write", "all", *options)
    assert len(masks_in(output)) == len(decoded(output / "foreground.mp4")) == 2
    with av.open(output / "background.mp4") as container:
        assert container.duration == 80_000


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (3, 40)])
def test_tiny_frames(tmp_path, size):
    folder = write_folder(tmp_path / "frames", np.full((5, *size, 3), 90, np.uint8))
    output = separate(folder, "--write", "all")
    assert masks_in(output).shape == (5, *size)
    assert np.abs(rgb(output / "background.mp4") - 90).max() <= 3
    assert objects_in(output) == []


@pytest.mark.filterwarnings("default::UserWarning")
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("cut.mp4", {"muxer": {"movflags": "+faststart"}}),
        ("cut.mkv", {}),
        ("cut.ts", {}),
        ("cut.avi", MOTION_JPEG),
    ],
)
def test_a_file_cut_short_keeps_what_decodes_and_says_so(tmp_path, capsys, name, how):
    source = write_clip(tmp_path / name, moving_square(60, 96, 128)[0], **how)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 2 // 3 | 1])
    output = separate(source, "--write", "masks,background")
    summary = summary_in(output)
    assert 25 < summary["frames"] < 50
    assert summary["frames"] == len(masks_in(output)) == len(decoded(output / "background.mp4"))
    said = (capsys.readouterr().err, summary["warnings"][0], (output / "report.html").read_text())
    assert all("cut short" in text for text in said)


@pytest.mark.filterwarnings("default::UserWarning")
def test_damage_in_the_middle_is_passed_over(tmp_path):
    source = write_clip(tmp_path / "hole.mp4", moving_square(60)[0], options={"g": "10"})
    stored = bytearray(source.read_bytes())
    middle = len(stored) // 2
    stored[middle : middle + 600] = bytes(600)
    source.write_bytes(stored)
    summary = summary_in(separate(source))
    assert summary["frames"] > 45 and summary["seconds"] == pytest.approx(2.4)
    assert "damaged" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("closed.mp4", {"g": "12"}),
        ("open.mkv", {"g": "12", "x264-params": "open-gop=1:b-adapt=0:bframes=4"}),
        ("stream.ts", {"g": "12"}),
    ],
)
def test_starting_late_and_glimpsing_give_the_same_frames_as_reading_on(tmp_path, name, options):
    video = VideoFile(write_clip(tmp_path / name, moving_square(90)[0], options=options))
    whole = list(video.read(video.form, 0, None))
    for start in (1, 17, 28, 40, 41, 63, 88):
        part = list(video.read(video.form, start, start + 5))
        assert [stamp for stamp, _ in part] == [stamp for stamp, _ in whole[start : start + 5]]
        assert np.array_equal(part[0][1][0], whole[start][1][0])
    glimpses = list(video.glimpse(video.form, 10, None))
    assert len(glimpses) >= 2
    for number, planes in glimpses:
        nearby = whole[10 + number : 15 + number]
        assert any(np.array_equal(planes[0], other[0]) for _, other in nearby)
    assert video.notes == []


def test_a_folder_is_read_in_natural_order(tmp_path):
    frames, masks = moving_square()
    folder = write_folder(tmp_path / "frames", frames, "Frame {}.PNG")
    (folder / "Thumbs.db").write_bytes(b"?")
    output = separate(folder, "--write", "all", "--fps", "10")
    check(output, frames, masks)
    assert decoded(output / "background.mp4")[-1].time == pytest.approx(2.3)


@pytest.mark.parametrize(
    "name", [lambda k: f"t{k / 4}s", lambda k: f"{k / 8:g}", "take1.{}".format]
)
def test_frames_named_by_seconds_or_by_a_count_after_a_dot_keep_their_order(tmp_path, name):
    for k in range(13):
        Image.new("L", (8, 8), 20 * k).save(tmp_path / f"{name(k)}.png")
    levels = [int(frame.y[0, 0]) for _, frame in Clip(tmp_path).read()]
    assert levels == sorted(set(levels))


@pytest.mark.parametrize("scale", [np.uint16(16), np.uint16(256), np.float32(1 / 256)])
def test_deep_frames_use_the_whole_range(tmp_path, scale):
    frames, masks = moving_square()
    folder = write_folder(tmp_path / "frames", frames[..., 0] * scale, "{}.tif")
    check(separate(folder, "--write", "all"), frames[..., :1].repeat(3, axis=3), masks)
