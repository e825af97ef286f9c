"""The options and outputs of `ranksplit video`, and the demo."""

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

from ranksplit.cli import run
from ranksplit.jobs.video import run_video
from ranksplit.metrics import f_measure

ALWAYS = {"report.html", "summary.json"}


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_default_outputs(clip):
    output = separate(clip)
    assert names(output) == ALWAYS | {"background.mp4", "foreground.mp4", "objects.csv"}
    report = (output / "report.html").read_text()
    assert "<svg" in report and report.count("data:image/jpeg") >= 7
    summary = summary_in(output)
    assert (summary["frames"], summary["seconds"], summary["tracks"]) == (24, 0.96, 1)


def test_masks_alone(clip):
    output = separate(clip, "--write", "masks")
    assert names(output) == ALWAYS | {"masks"}
    assert names(output / "masks") == {f"{number:06d}.png" for number in range(24)}
    masks = masks_in(output)
    assert masks.dtype == np.uint8 and set(np.unique(masks)) == {0, 255}


def test_outputs_may_be_listed_or_repeated(clip):
    output = separate(clip, "--write", "Still, overlay", "--write", "objects")
    assert names(output) == ALWAYS | {"background.png", "overlay.mp4", "objects.csv"}


def test_objects_describe_the_masks(clip):
    output = separate(clip, "--write", "masks,objects")
    masks, rows = masks_in(output), objects_in(output)
    assert [row["frame"] for row in rows] == list(range(24))
    for row, mask in zip(rows, masks, strict=True):
        down, across = np.nonzero(mask)
        box = (across.min(), down.min(), np.ptp(across) + 1, np.ptp(down) + 1, len(down))
        assert tuple(row[key] for key in ("x", "y", "width", "height", "area")) == box
        assert (row["track"], row["still_seconds"]) == (1, 0)


def test_loitering_can_be_read_off(tmp_path):
    frames = moving_square(50, 48, 128)[0]
    frames = np.concatenate([frames[:25], frames[[25] * 40], frames[25:]])
    rows = objects_in(separate(write_clip(tmp_path / "wait.mp4", frames)))
    assert {row["track"] for row in rows} == {1}
    assert max(row["still_seconds"] for row in rows) == pytest.approx(1.6, abs=0.4)
    assert rows[-1]["still_seconds"] == 0


def test_start_and_frames_keep_the_sources_numbers(clip):
    output = separate(clip, "--write", "all", "--start", 3, "--frames", 20)
    assert names(output / "masks") == {f"{number:06d}.png" for number in range(3, 23)}
    assert f_measure(masks_in(output), moving_square()[1][3:23]) > 0.8
    assert (objects_in(output)[0]["frame"], objects_in(output)[0]["time"]) == (3, 0.12)
    assert decoded(output / "background.mp4")[0].time == 0


@pytest.mark.parametrize(("size", "shape"), [("32", (24, 32)), ("40X20", (20, 40))])
def test_size(clip, size, shape):
    output = separate(clip, "--write", "all", "--size", size)
    assert masks_in(output).shape[1:] == rgb(output / "overlay.mp4").shape[1:3] == shape


def test_grey_option(clip):
    assert np.ptp(rgb(separate(clip, "--grey") / "foreground.mp4"), axis=3).max() <= 1


def test_preview_is_short_and_small(tmp_path):
    source = write_clip(tmp_path / "wide.mp4", moving_square(305, 20, 960)[0])
    written = decoded(separate(source, "--preview") / "overlay.mp4")
    assert (len(written), written[0].width, written[0].height) == (300, 480, 10)


@pytest.mark.parametrize("as_image", [False, True])
@pytest.mark.parametrize("shrink", [1, 2])
def test_region_is_in_the_sources_pixels(tmp_path, as_image, shrink):
    frames, masks = moving_square(24, 96, 128, side=24)
    source, region = write_clip(tmp_path / "clip.mp4", frames), "64,0,64,60"
    masks[:, :, :64] = False
    if as_image:
        region = tmp_path / "region.png"
        Image.fromarray(np.tile(np.arange(128) >= 64, (96, 1)).astype(np.uint8)).save(region)
    output = separate(source, "--write", "masks", "--region", region, "--size", 128 // shrink)
    found = masks_in(output)
    assert not found[:, :, : 64 // shrink].any()
    assert f_measure(found, masks[:, ::shrink, ::shrink]) > 0.8


@pytest.mark.parametrize(
    ("options", "count"),
    [([], 2), (["--keep-largest", 1], 1), (["--min-area", 260], 1), (["--min-area", 900], 0)],
)
def test_objects_can_be_filtered(tmp_path, options, count):
    small, large = moving_square(24, 48, 128)[0], moving_square(24, 48, 128, side=20)[0]
    source = write_clip(tmp_path / "two.mp4", np.concatenate([small, large], axis=1))
    assert len(objects_in(separate(source, *options))) == 24 * count


def test_a_high_threshold_finds_nothing(clip):
    assert objects_in(separate(clip, "--threshold", 10_000)) == []


def test_a_given_background_shows_what_never_moves(tmp_path):
    frames, masks = moving_square()
    Image.fromarray(np.median(frames, axis=0).astype(np.uint8)).save(tmp_path / "empty.png")
    source = write_clip(tmp_path / "parked.mp4", frames[[9] * 12])
    output = separate(source, "--write", "masks", "--background", tmp_path / "empty.png")
    assert f_measure(masks_in(output), masks[[9] * 12]) > 0.8


@pytest.mark.parametrize(
    "options",
    [
        "--method pcp",
        "--method godec --rank 1 --sparsity 0.06",
        "--window 20 --step 10",
        "--tiles 2",
    ],
)
def test_model_options(tmp_path, options):
    frames, masks = moving_square(30, 48, 96)
    frames, masks = np.concatenate([frames[::2]] * 2), np.concatenate([masks[::2]] * 2)
    output = separate(write_clip(tmp_path / "a.mp4", frames), "--write", "masks", *options.split())
    assert f_measure(masks_in(output), masks) > 0.8


def test_live_never_looks_ahead(tmp_path):
    frames, masks = moving_square(40)
    empty = np.median(frames, axis=0).astype(np.uint8)
    folder = write_folder(tmp_path / "frames", [*[empty] * 10, *frames])
    for name, count in (("part", 25), ("whole", None)):
        run_video(folder, tmp_path / name, write="masks", live=True, frames=count)
    whole = masks_in(tmp_path / "whole")
    assert np.array_equal(masks_in(tmp_path / "part"), whole[:25])
    assert f_measure(whole[10:], masks) > 0.8


def test_threads_do_not_change_the_result(clip, tmp_path):
    for n_jobs in (1, 3):
        run_video(clip, tmp_path / str(n_jobs), write="all", n_jobs=n_jobs)
    assert np.array_equal(masks_in(tmp_path / "1"), masks_in(tmp_path / "3"))
    assert objects_in(tmp_path / "1") == objects_in(tmp_path / "3")
    assert np.array_equal(*(rgb(tmp_path / name / "background.mp4") for name in "13"))


def test_demo(tmp_path, capsys):
    assert run(["demo", "-o", str(tmp_path), "--quiet"]) == 0
    summary = summary_in(tmp_path)
    assert summary["f_measure"] > 0.85
    assert f"F-measure {summary['f_measure']:.3f}" in capsys.readouterr().out
    assert {"street.mp4", "demo.png", "background.mp4", "objects.csv"} <= names(tmp_path)


def test_progress_in_a_log_ends_its_line(clip, tmp_path, capsys):
    assert run(["video", str(clip), "-o", str(tmp_path / "out")]) == 0
    log = capsys.readouterr().err
    assert "100%" in log
    assert log.endswith("\n")
