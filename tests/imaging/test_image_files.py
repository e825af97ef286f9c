import av
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage

from ranksplit import InputError
from ranksplit.io.images import (
    Still,
    list_images,
    read_image,
    read_stills,
    write_image,
    write_mask,
    write_stills,
)


def noise(channels, dtype=np.uint8, seed=0):
    shape = (21, 33) if channels == 1 else (21, 33, channels)
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize(
    ("suffix", "channels", "dtype"),
    [(s, c, d) for s in (".png", ".TIF") for c in (1, 2, 3, 4) for d in (np.uint8, np.uint16)]
    + [(s, c, d) for s, c in ((".pgm", 1), (".ppm", 3)) for d in (np.uint8, np.uint16)]
    + [(".Bmp", 1, np.uint8), (".bmp", 3, np.uint8), (".webp", 3, np.uint8)],
)
def test_round_trip_is_exact(tmp_path, suffix, channels, dtype):
    pixels, path = noise(channels, dtype), tmp_path / f"a{suffix}"
    write_image(path, pixels)
    write_stills(path, read_stills(path))
    back = read_image(path)
    assert back.dtype == dtype
    assert np.array_equal(back, pixels)


def test_deep_png_is_what_pillow_sees(tmp_path):
    write_image(tmp_path / "a.png", noise(3, np.uint16))
    assert np.array_equal(Image.open(tmp_path / "a.png"), noise(3, np.uint16) >> 8)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.jpg", {}), ("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"})],
)
def test_orientation_is_applied_once(tmp_path, orientation, name, options):
    image, path = Image.fromarray(noise(3)), tmp_path / name
    image.getexif()[274] = orientation
    image.save(path, exif=image.getexif(), **options)
    upright = ImageOps.exif_transpose(Image.open(path) if name == "a.jpg" else image)
    assert np.array_equal(read_image(path), upright)
    write_stills(path, read_stills(path))
    assert Image.open(path).getexif().get(274, 1) == 1
    assert read_image(path).shape == np.shape(upright)


def test_palette_and_bilevel_become_plain_pixels(tmp_path):
    colour = Image.fromarray(noise(3)).quantize(16)
    colour.save(tmp_path / "p.png")
    assert np.array_equal(read_image(tmp_path / "p.png"), colour.convert("RGB"))
    Image.fromarray(noise(1)).convert("P").save(tmp_path / "g.png")
    assert np.array_equal(read_image(tmp_path / "g.png"), noise(1))
    Image.fromarray(noise(1) > 99).save(tmp_path / "b.tif", compression="group4")
    assert np.array_equal(read_image(tmp_path / "b.tif"), (noise(1) > 99) * 255)


def test_tiff_pages_planes_and_lzw(tmp_path):
    pages, path = [noise(3, np.uint16, seed) for seed in range(3)], tmp_path / "a.tiff"
    write_stills(path, [Still(page) for page in pages])
    assert np.array_equal([still.pixels for still in read_stills(path)], pages)
    tifffile.imwrite(path, np.moveaxis(pages[0], 2, 0), photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_image(path), pages[0])
    coder = av.CodecContext.create("tiff", "w")
    coder.height, coder.width, coder.pix_fmt = 21, 33, "rgb48le"
    coder.options = {"compression_algo": "lzw"}
    path.write_bytes(bytes(coder.encode(av.VideoFrame.from_ndarray(pages[0], "rgb48le"))[0]))
    assert np.array_equal(read_image(path), pages[0])


def test_a_jpeg_saved_again_barely_changes(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(ndimage.zoom(noise(1), 6, order=1)).convert("RGB").save(path, quality=70)
    before = read_image(path)
    write_stills(path, read_stills(path))
    assert np.abs(read_image(path) - before.astype(int)).mean() < 0.1


def test_mask_is_an_eight_bit_png(tmp_path):
    write_mask(tmp_path / "m.png", noise(1) // 200)
    assert np.array_equal(Image.open(tmp_path / "m.png"), (noise(1) >= 200) * 255)


def test_listing_is_natural_and_names_strays(tmp_path):
    for name in ("s10.PNG", "S2.png", "s1.jpeg", "Thumbs.db", "._s1.jpeg"):
        (tmp_path / name).touch()
    images, skipped = list_images(tmp_path)
    assert [path.name for path in images] == ["s1.jpeg", "S2.png", "s10.PNG"]
    assert skipped == ["._s1.jpeg", "Thumbs.db"]


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.pgm"])
@pytest.mark.parametrize("kept", [0, 10, 400])
def test_a_cut_file_is_named(tmp_path, name, kept):
    write_image(tmp_path / name, noise(1))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    with pytest.raises(InputError, match=name):
        read_stills(tmp_path / name)
