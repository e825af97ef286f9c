import csv
import json

import numpy as np
import pytest
from imaging.planted_stacks import rms, shots, spoil
from PIL import Image

import ranksplit as rs
from ranksplit.cli import run
from ranksplit.io.images import Still, read_image, read_stills, write_image, write_stills


@pytest.fixture
def stack():
    clean, _ = shots(6, (64, 80, 3))
    return clean, *spoil(clean)


def save(folder, pictures, suffix=".png"):
    folder.mkdir(exist_ok=True)
    names = [f"p{i}{suffix}" for i in range(len(pictures))]
    for name, picture in zip(names, pictures, strict=True):
        write_image(folder / name, picture)
    return names


def images(tmp_path, *options, source="in"):
    return run(["images", str(tmp_path / source), "-o", str(tmp_path / "out"), *map(str, options)])


def load(tmp_path, kind, names):
    return np.stack([read_image(tmp_path / "out" / kind / name) for name in names])


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".bmp", ".ppm"])
def test_writes_what_restore_gives_under_the_same_names(tmp_path, stack, suffix):
    names, expected = save(tmp_path / "in", stack[1], suffix), rs.restore(stack[1])
    assert images(tmp_path) == 0
    assert np.array_equal(load(tmp_path, "restored", names), expected.images)
    assert np.array_equal(load(tmp_path, "damage", names), expected.damage * 255)
    assert np.array_equal(read_image(tmp_path / "out/composite.png"), expected.composite)
    with (tmp_path / "out/scores.csv").open() as file:
        assert [row["picture"] for row in csv.DictReader(file)][-1] == names[0]
    assert images(tmp_path) == 2
    assert images(tmp_path, "--overwrite", "--low-rank") == 0
    assert not np.array_equal(load(tmp_path, "restored", names[:1])[0], stack[1][0])


def test_jpegs_with_an_orientation_and_an_undamaged_one(tmp_path, stack):
    names = save(tmp_path / "in", stack[1][..., 1], ".jpg")
    turned = Image.fromarray(np.rot90(stack[1][2, ..., 1]))
    turned.getexif()[274] = 6
    turned.save(tmp_path / "in" / names[2], exif=turned.getexif(), quality=95)
    assert images(tmp_path) == 0
    assert rms(load(tmp_path, "restored", names), stack[0][..., 1]) < 4
    assert rs.metrics.f_measure(load(tmp_path, "damage", names) > 127, stack[2]) > 0.95
    assert (tmp_path / "out/restored/p0.jpg").read_bytes() == (tmp_path / "in/p0.jpg").read_bytes()


def test_a_multi_page_tiff_of_sixteen_bits(tmp_path, stack):
    write_stills(tmp_path / "in.tif", [Still(page * np.uint16(257)) for page in stack[1]])
    assert images(tmp_path, source="in.tif") == 0
    pages = np.stack([still.pixels for still in read_stills(tmp_path / "out/restored/in.tif")])
    assert rms(pages / 257, stack[0]) < 1.5
    assert len(read_stills(tmp_path / "out/damage/in.tif")) == 6


def test_mixed_depths_and_channels_each_keep_their_own(tmp_path, stack):
    clean, grey = stack[0][..., 0], list(stack[1][..., 0])
    grey[1], grey[2] = grey[1] * np.uint16(257), np.dstack([grey[2]] * 3)
    grey[3] = np.dstack([grey[3], np.full_like(grey[3], 99)])
    names = save(tmp_path / "in", grey)
    assert images(tmp_path) == 0
    for name, before, truth in zip(names, grey, clean, strict=True):
        after, damage = (load(tmp_path, kind, [name])[0] for kind in ("restored", "damage"))
        assert (after.shape, after.dtype) == (before.shape, before.dtype)
        assert np.array_equal(after[damage == 0], before[damage == 0])
        assert rms(np.atleast_3d(after)[..., 0] / np.iinfo(after.dtype).max * 255, truth) < 1.5


def test_strays_are_skipped_and_named_as_text(tmp_path, stack, capsys):
    save(tmp_path / "in", stack[1])
    (tmp_path / "in/notes&.txt").write_text("notes")
    (tmp_path / "in/cut.png").write_bytes((tmp_path / "in/p0.png").read_bytes()[:300])
    assert images(tmp_path) == 0
    said, summary = capsys.readouterr().err, json.loads((tmp_path / "out/summary.json").read_text())
    assert all(name in said for name in ("notes&.txt", "cut.png"))
    assert set(summary["skipped"]) == {"notes&.txt", "cut.png"}
    assert "notes&amp;.txt" in (tmp_path / "out/report.html").read_text()


def test_known_damage_from_one_file_or_a_folder(tmp_path, stack):
    names, mark = save(tmp_path / "in", stack[0]), np.zeros((64, 80), np.uint8)
    mark[5:9, 10:30] = 1
    write_image(tmp_path / "in/mask.png", mark)
    assert images(tmp_path, "--mask", tmp_path / "in/mask.png") == 0
    assert np.array_equal(load(tmp_path, "damage", names), [mark * 255] * 6)
    (tmp_path / "masks").mkdir()
    (tmp_path / "in/mask.png").rename(tmp_path / "masks/P4.png")
    assert images(tmp_path, "--mask", tmp_path / "masks", "--overwrite") == 0
    assert np.count_nonzero(load(tmp_path, "damage", names), (1, 2)).tolist() == [0] * 4 + [80, 0]


@pytest.mark.parametrize(
    ("count", "odd", "options", "message"),
    [
        (6, True, [], "79x64: p5.png"),
        (2, False, [], "holds 2 readable pictures"),
        (0, False, [], "holds 0 readable pictures"),
        (6, False, ["--mask", "nowhere.png"], "nowhere.png does not exist"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(
    tmp_path, stack, capsys, count, odd, options, message
):
    pictures = list(stack[1][:count])
    save(tmp_path / "in", [*pictures[:-1], pictures[-1][:, 1:]] if odd else pictures)
    assert images(tmp_path, *options) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_overwriting_removes_the_earlier_composite_but_not_the_user_s(tmp_path, stack):
    save(tmp_path / "jpegs", stack[1], ".jpg")
    save(tmp_path / "in", stack[1])
    assert images(tmp_path, source="jpegs") == 0
    (tmp_path / "out/composite.tif").write_text("mine")
    assert images(tmp_path, "--overwrite") == 0
    assert sorted(path.suffix for path in tmp_path.glob("out/composite.*")) == [".png", ".tif"]
