"""Images and scanned PDFs, as pictures that every provider takes: upright, small, PNG or JPEG, and without metadata.

Call it through `isolation.call`: decoders are native code, and a few bytes can ask for gigabytes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any, cast

from PIL import ExifTags, Image, ImageCms, ImageOps, ImageStat, UnidentifiedImageError

from .extract import Unreadable

FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP")
"""Pillow has many more decoders, and the one for EPS runs Ghostscript."""
MAX_DECODED_PIXELS = 64_000_000
MAX_JPEG_PIXELS = 256_000_000
"""Higher, since a JPEG can be decoded at a fraction of its size."""
MAX_SIDE = 1_568
MIN_SIDE = 32
"""Some servers refuse an image that is thinner than one patch of their encoder."""
MAX_BYTES = 500_000
TALL_RATIO = 2.5
"""An image that is taller than this many widths would be illegible whole, so it is shown in parts."""
PART_HEIGHT, PART_OVERLAP = 1_400, 60

_PDF_SIDE = 2_000
_QUALITIES = (85, 70, 50, 30, 10)
_SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

Size = tuple[int, int]
Picture = tuple[str, bytes, int, int]
"""A media type, the bytes, the width and the height."""
Fit = Callable[[Size], Size]


def render(data: bytes, first: int, count: int, pixels: int) -> tuple[int, list[Picture]]:
    """The number of pages, and up to `count` of them from page `first`, each of at most `pixels`. Raises Unreadable."""
    return _render(data, first, count, partial(_box_for, pixels))


def render_again(data: bytes, page: int, width: int, height: int) -> Picture:
    """The same bytes that `render` gave for this page at this size."""
    return _render(data, page, 1, lambda _: (width, height))[1][0]


def _render(data: bytes, first: int, count: int, fit: Fit) -> tuple[int, list[Picture]]:
    Image.MAX_IMAGE_PIXELS = MAX_JPEG_PIXELS // 2  # Pillow raises at twice this
    try:
        pages, draw = _pages_of(data, fit)
        if not 1 <= first <= pages:
            raise Unreadable(f"has no page {first}: its pages are 1 to {pages}.")
        return pages, [draw(number) for number in range(first, min(first + count, pages + 1))]
    except Image.DecompressionBombError:
        raise _too_large() from None
    except (OSError, SyntaxError, ValueError, EOFError):
        raise Unreadable("is corrupt or truncated.") from None


def _open(data: bytes) -> Image.Image:
    if data[4:8] != b"ftyp" or data[8:12] not in _HEIC_BRANDS or b"avif" in data[12:64]:
        return Image.open(BytesIO(data), formats=FORMATS)
    try:
        from pillow_heif import register_heif_opener  # pyright: ignore[reportUnknownVariableType]
    except ImportError:
        raise Unreadable("is a HEIC photo, which needs Airwing's `heic` extra. Install it, or send a JPEG.") from None
    register_heif_opener()
    return Image.open(BytesIO(data), formats=["HEIF"])


def _pages_of(data: bytes, fit: Fit) -> tuple[int, Callable[[int], Picture]]:
    try:
        image = _open(data)
    except UnidentifiedImageError:
        if b"%PDF-" not in data[:1024]:
            raise Unreadable("is corrupt, or not a JPEG, PNG, GIF, WebP, AVIF, HEIC, TIFF or BMP image.") from None
        from . import pdf

        def pdf_page(number: int) -> Picture:
            return _whole(Image.open(BytesIO(pdf.render_page(data, number, _PDF_SIDE)), formats=["JPEG"]), fit)

        return pdf.page_count(data), pdf_page

    def frame(number: int) -> Picture:
        image.seek(number - 1)
        return _whole(image, fit)

    if image.format == "TIFF" and (frames := getattr(image, "n_frames", 1)) > 1:  # as a fax or a scanner saves pages
        return frames, frame
    width, height = _upright_size(image)
    part = max(width, PART_HEIGHT)
    if height <= max(TALL_RATIO * width, 1.5 * part):
        return 1, lambda _: _whole(image, fit)
    step, lossy, upright = part - PART_OVERLAP, _is_lossy(image), _decoded(image)
    parts = math.ceil((height - PART_OVERLAP) / step)

    def tall_part(number: int) -> Picture:
        top = (number - 1) * (height - part) // (parts - 1)
        return _picture(upright.crop((0, top, width, top + part)), fit((width, part)), lossy)

    return parts, tall_part


def _whole(image: Image.Image, fit: Fit) -> Picture:
    box = fit(_upright_size(image))
    image.draft(None, (max(box), max(box)))  # only a JPEG can do this
    return _picture(_decoded(image), box, _is_lossy(image))


def _is_lossy(image: Image.Image) -> bool:
    return image.format in ("JPEG", "MPO", "AVIF", "HEIF")


def _upright_size(image: Image.Image) -> Size:
    if not _is_lossy(image):
        _check_size(image)  # reading a PNG's EXIF decodes it
    # Pillow turns a TIFF itself, and gives its upright size.
    with suppress(Exception):  # cameras and editors write every kind of broken EXIF
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
            return image.height, image.width
    return image.size


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_DECODED_PIXELS:
        raise _too_large()


def _too_large() -> Unreadable:
    return Unreadable(f"has too many pixels: the limit is {MAX_DECODED_PIXELS // 10**6} million. Scale it down.")


def _decoded(image: Image.Image) -> Image.Image:
    _check_size(image)
    image.load()
    with suppress(Exception):  # as above
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _box_for(pixels: int, size: Size) -> Size:
    width, height = size
    scale = min(1, MAX_SIDE / max(size), math.sqrt(pixels / (width * height)))
    return max(int(width * scale), MIN_SIDE), max(int(height * scale), MIN_SIDE)


def _picture(image: Image.Image, box: Size, lossy: bool) -> Picture:
    image = _in_plain_colours(image)
    size = min(image.width, box[0]), min(image.height, box[1])
    image = image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)  # pyright: ignore[reportUnknownMemberType]
    canvas = Image.new("L" if image.mode == "L" else "RGB", box, _background(image))  # a new image has no metadata
    canvas.paste(image, mask=image if image.mode == "RGBA" else None)
    if not lossy and len(data := _saved(canvas, "PNG")) <= MAX_BYTES:  # text and lines stay sharp
        return "image/png", data, *box
    data = b""
    for quality in _QUALITIES:
        if len(data := _saved(canvas, "JPEG", quality=quality)) <= MAX_BYTES:
            break
    return "image/jpeg", data, *box


def _in_plain_colours(image: Image.Image) -> Image.Image:
    """The image in 8-bit grey, RGB or RGBA."""
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow's own conversion would clip these to white
        numbers = image.convert("F")
        highest = cast("tuple[float, float]", numbers.getextrema())[1]
        scale = 255 / (65_535 if 4_095 < highest <= 65_535 else highest or 1)  # many sensors fill only 12 bits
        return numbers.point(lambda value: value * scale).convert("L")  # pyright: ignore[reportUnknownMemberType]
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):
            srgb = cast("Any", ImageCms).createProfile("sRGB")
            return ImageCms.profileToProfile(image, BytesIO(profile), srgb, outputMode="RGB") or image
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _background(image: Image.Image) -> str:
    """White, or grey behind a light drawing, which would vanish on white."""
    if image.mode != "RGBA":
        return "white"
    drawn = ImageStat.Stat(image.convert("L"), image.getchannel("A"))
    return "grey" if drawn.count[0] and drawn.mean[0] > 200 else "white"


def _saved(image: Image.Image, kind: str, **options: int) -> bytes:
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()
