"""Still images in and out: upright, at full depth, and saved the way they came."""

import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from ranksplit.support.errors import InputError
from ranksplit.support.files import PathLike

FORMATS = {
    **dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif"], "JPEG"),
    **dict.fromkeys([".tif", ".tiff"], "TIFF"),
    **dict.fromkeys([".pgm", ".ppm", ".pnm"], "PPM"),
    ".png": "PNG",
    ".bmp": "BMP",
    ".webp": "WEBP",
}
_ORIENTATION = ExifTags.Base.Orientation
_JPEG_QUALITY = 95  # For pixels that have no quantisation tables of their own to go back to.
_STRIP = 2**17  # Pixels; they stay in the processor's cache.
_AS_STORED = {"L", "LA", "RGB", "RGBA", "I;16", "I;16B", "I;16L", "I", "F"}


class BrokenImageError(InputError):
    """A file that no decoder can read."""


@dataclass(frozen=True)
class Still:
    """One picture: upright pixels, and the settings that save them like the original.

    `pixels` is (h, w) for grey, or (h, w, c) with c = 2 for grey and alpha, 3 for RGB and 4 for
    RGBA. `turned` says that the file held it in another orientation.
    """

    pixels: np.ndarray
    settings: dict[str, Any] = field(default_factory=dict)
    turned: bool = False


def list_images(folder: PathLike) -> tuple[list[Path], list[str]]:
    """A folder's images in natural order (2 before 10), and the names of everything else in it."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}.")
    images, skipped = [], []
    for path in sorted(folder.iterdir(), key=_natural):
        # Hidden files include the "._name.jpg" companions that macOS leaves beside pictures.
        if path.suffix.lower() in FORMATS and not path.name.startswith(".") and path.is_file():
            images.append(path)
        else:
            skipped.append(path.name)
    return images, skipped


def read_image(path: PathLike) -> np.ndarray:
    """The pixels of a file's first picture, laid out as in `Still`."""
    with _reading(path):
        return next(_stills(Path(path))).pixels


def read_stills(path: PathLike) -> list[Still]:
    """Every picture of a file: one, or the pages of a TIFF."""
    with _reading(path):
        return list(_stills(Path(path)))


def write_image(path: PathLike, pixels: np.ndarray) -> None:
    """Write one picture in the format that the suffix names."""
    write_stills(path, [Still(pixels)])


def write_stills(path: PathLike, stills: Sequence[Still]) -> None:
    """Write pictures in the format that the suffix names. Only TIFF holds more than one."""
    path = Path(path)
    kind, pixels = FORMATS.get(path.suffix.lower()), stills[0].pixels
    deep_colour = pixels.ndim == 3 and pixels.dtype == np.uint16
    if kind is None:
        raise InputError(f"The suffix of {path} names no image format; use .png or .tif.")
    if kind == "TIFF" or len(stills) > 1:
        _write_tiff(path, stills)
    elif kind == "PNG" and (deep_colour or not stills[0].settings):
        path.write_bytes(_png(pixels))
    elif kind == "PPM" and deep_colour:
        header = b"P6\n%d %d\n65535\n" % pixels.shape[1::-1]
        path.write_bytes(header + pixels.astype(">u2").tobytes())
    else:
        usual = {"quality": _JPEG_QUALITY, "compress_level": 3, "lossless": True}
        if "qtables" in stills[0].settings:
            del usual["quality"]
        Image.fromarray(pixels).save(path, kind, **usual | stills[0].settings)


def write_mask(path: PathLike, *masks: np.ndarray) -> None:
    """Write an (h, w) mask, or several as TIFF pages, in 8 bits: 255 where non-zero, else 0."""
    pages = [mask.astype(bool, copy=False).view(np.uint8) * np.uint8(255) for mask in masks]
    kind = FORMATS.get(Path(path).suffix.lower(), "PNG")
    if kind == "PNG":
        Path(path).write_bytes(_png(pages[0], sparse=True))
    else:
        settings: dict[str, Any] = {"TIFF": {"compression": "zlib"}, "JPEG": {"quality": 100}}
        write_stills(path, [Still(page, settings.get(kind, {})) for page in pages])


def _natural(path: Path) -> tuple[list[Any], str]:
    parts = re.split(r"(\d+)", path.stem.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path.name


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{path} is too large; scale it down. {error}") from None
    except InputError, MemoryError, PermissionError:
        raise
    except Exception as error:  # Three decoders, each with its own ways to fail on a broken file.
        cause = "" if isinstance(error, Image.UnidentifiedImageError) else f" ({error})"
        raise BrokenImageError(
            f"{path} is damaged or is not an image{cause}; replace it or move it away."
        ) from error


def _stills(path: Path) -> Iterator[Still]:
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM")
    if is_tiff:
        yield from _tiff_pages(path)
        return
    with Image.open(path, formats=sorted(set(FORMATS.values()))) as image:
        pixels = _deep_pixels(path, image) if _is_deep_colour(image) else _pixels(image)
        exif = image.getexif()
        orientation = exif.pop(_ORIENTATION, 1)
        turned = orientation in range(2, 9)
        settings = {key: image.info[key] for key in ("dpi", "icc_profile") if image.info.get(key)}
        if image.mode == "CMYK":
            settings.pop("icc_profile", None)
        if exif:
            settings["exif"] = exif if turned else image.info.get("exif", b"")
        # The same tables on the same grid of blocks give back almost the same pixels.
        if isinstance(image, JpegImagePlugin.JpegImageFile) and image.mode != "CMYK" and not turned:
            settings["qtables"] = image.quantization
            settings["subsampling"] = JpegImagePlugin.get_sampling(image)
        yield Still(_upright(pixels, orientation), settings, turned)


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode not in _AS_STORED or ("transparency" in image.info and image.mode == "RGB"):
        palette = np.reshape(image.getpalette() or [0, 1, 2], (-1, 3))
        grey = image.mode == "1" or (palette == palette[:, :1]).all()
        image = image.convert(("L" if grey else "RGB") + "A" * image.has_transparency_data)
    image.load()
    deep_grey = image.mode.startswith("I;16") or (image.mode == "I" and image.format != "TIFF")
    (width, height), corner = image.size, np.asarray(image.crop((0, 0, 1, 1)))
    pixels = np.empty((height, width, *corner.shape[2:]), np.uint16 if deep_grey else corner.dtype)
    # In strips, because np.asarray(image) makes two whole copies and leaves them read-only.
    rows = max(1, _STRIP // width)
    for top in range(0, height, rows):
        pixels[top : top + rows] = image.crop((0, top, width, min(top + rows, height)))
    return pixels


def _is_deep_colour(image: Any) -> bool:
    """Whether Pillow would cut 16-bit channels down to 8 bits."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "PPM"):
        return False
    layout = image.tile[0].args
    return ";16" in layout if isinstance(layout, str) else layout[-1] > 255


def _deep_pixels(path: Path, image: Image.Image) -> np.ndarray:
    import av

    decoder: Any = av.CodecContext.create(str(image.format).lower(), "r")
    frame = (decoder.decode(av.Packet(path.read_bytes())) or decoder.decode(None))[0]
    channels = len(frame.format.components)
    plane = frame.planes[0]
    words = np.frombuffer(plane, ">u2" if frame.format.is_big_endian else "<u2")
    rows = words[: frame.height * plane.line_size // 2].reshape(frame.height, -1)
    return rows[:, : frame.width * channels].reshape(frame.height, -1, channels).astype(np.uint16)


def _tiff_pages(path: Path) -> Iterator[Still]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        pages: list[Any] = [page.aspage() for page in tiff.pages]
        for number, page in enumerate(pages):
            if page.is_reduced and not all(other.is_reduced for other in pages):
                continue  # A thumbnail.
            orientation = int(page.tags.valueof("Orientation", 1))
            settings = {
                "compression": None if page.compression == 1 else "zlib",
                "iccprofile": page.iccprofile if page.photometric in (1, 2) else None,
                "resolution": page.resolution if min(page.resolution) > 0 else None,
                "resolutionunit": page.resolutionunit,
            }
            pixels = _tiff_pixels(path, number, page, orientation)
            yield Still(pixels, settings, orientation != 1)


def _tiff_pixels(path: Path, number: int, page: Any, orientation: int) -> np.ndarray:
    """tifffile keeps every depth, but knows no LZW, JPEG or fax coding; Pillow knows those."""
    plain = page.photometric in (1, 2) and page.bitspersample in (8, 16, 32, 64)
    if plain and page.compression in (1, 8, 32946) and page.predictor in (1, 2):
        pixels = page.asarray()
        return _upright(np.moveaxis(pixels, 0, -1) if page.axes[0] == "S" else pixels, orientation)
    with Image.open(path) as image:
        if page.samplesperpixel == 1 or page.bitspersample == 8:
            image.seek(number)
            return _pixels(image)  # Pillow turns a TIFF upright as it loads.
        if number == 0 and plain:
            return _upright(_deep_pixels(path, image), orientation)
    raise InputError(
        f"Page {number + 1} of {path} is deep colour in a coding that cannot be read; "
        "save it uncompressed, with ZIP compression or as one file a page."
    )


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(pixels[::down, ::across])


def _write_tiff(path: Path, stills: Sequence[Still]) -> None:
    import tifffile

    big = sum(still.pixels.nbytes for still in stills) > 2**32 - 2**26
    with tifffile.TiffWriter(path, bigtiff=big) as tiff:
        for still in stills:
            channels = np.atleast_3d(still.pixels).shape[2]
            tiff.write(
                still.pixels,
                photometric="rgb" if channels > 2 else "minisblack",
                planarconfig="contig" if channels > 1 else None,
                extrasamples=["unassalpha"] if channels in (2, 4) else None,
                metadata=None,
                **still.settings,
            )


def _png(pixels: np.ndarray, *, sparse: bool = False) -> bytes:
    """Pillow cannot write 16-bit colour, and is slow because it tries each filter on each row.

    Photographs get the Up filter and `sparse` pictures none; only runs are matched.
    """
    height, width, channels = np.atleast_3d(pixels).shape
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1)
    lines = np.empty((height, rows[0].nbytes + 1), np.uint8)
    lines[:, 0], lines[:, 1:] = (0 if sparse else 2), rows.view(np.uint8)
    if not sparse:
        lines[1:, 1:] -= rows.view(np.uint8)[:-1]
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    colour_type = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = (
        b"IHDR" + struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type),
        b"IDAT" + packer.compress(lines.data) + packer.flush(),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
