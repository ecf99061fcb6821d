"""Images as people have them become small, upright PNGs and JPEGs, or get a reason."""

import struct
import sys
import zlib

import pytest
from PIL import ExifTags, Image, ImageOps
from pillow_heif import register_heif_opener

from airwing.stores.knowledge.readers import images
from airwing.stores.knowledge.readers.extract import Unreadable
from support.pictures import noise, opened, page_of, saved, scan

register_heif_opener()  # to save one

PIXELS = 1_150_000
RED, BLUE = (255, 0, 0), (0, 0, 255)


def flag(size=(120, 80)):
    """Blue, with a red top left quarter."""
    image = Image.new("RGB", size, BLUE)
    image.paste(RED, (0, 0, size[0] // 2, size[1] // 2))
    return image


def shown(data, pixels=PIXELS):
    pages, [(media_type, picture, *size)] = images.render(data, 1, 5, pixels)
    image = opened(picture)
    assert (pages, Image.MIME[image.format], image.size) == (1, media_type, tuple(size))
    assert media_type in ("image/png", "image/jpeg") and len(picture) <= images.MAX_BYTES
    assert images.render_again(data, 1, *size)[1] == picture
    return image


def colour(image, x, y):
    return pytest.approx(image.convert("RGB").getpixel((int(x * image.width), int(y * image.height))), abs=30)


def is_flag(image):
    return [colour(image, *place) for place in ((0.2, 0.2), (0.8, 0.2), (0.2, 0.8))] == [RED, BLUE, BLUE]


@pytest.mark.parametrize(
    ("kind", "mode"),
    [*((kind, "RGB") for kind in images.FORMATS), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "P"), ("PNG", "RGBA")],
)
def test_each_format_and_colour_mode_looks_the_same(kind, mode):
    image = shown(saved(flag().convert(mode), kind))
    assert (image.size, image.mode, is_flag(image)) == ((120, 80), "RGB", True)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright(kind, orientation):
    (undo := flag()).getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    image = shown(saved(ImageOps.exif_transpose(undo), kind, exif=exif.tobytes()))
    assert (image.size, is_flag(image)) == ((120, 80), True)


def test_no_metadata_is_sent_on_and_broken_metadata_does_no_harm():
    (exif := Image.Exif())[ExifTags.Base.Make] = "SECRET"
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET"
    for kind in ("JPEG", "PNG", "WEBP"):
        assert b"SECRET" in (data := saved(flag(), kind, exif=exif, comment="SECRET", xmp=b"SECRET"))
        assert b"SECRET" not in images.render(data, 1, 1, PIXELS)[1][0][1] and not shown(data).getexif()
    assert is_flag(shown(saved(flag(), "JPEG", exif=b"Exif\0\0nonsense")))


@pytest.mark.parametrize(("mode", "kind", "top"), [("I;16", "PNG", 65_535), ("I;16B", "TIFF", 4_000), ("F", "TIFF", 1)])
def test_deep_greys_are_scaled_and_not_clipped(mode, kind, top):
    image = Image.new(mode, (40, 40))
    image.putdata([top] * 800 + [top / 2 if mode == "F" else top // 2] * 800)
    grey = shown(saved(image, kind))
    assert [colour(grey, 0.5, 0.1), colour(grey, 0.5, 0.9)] == [(255,) * 3, (128,) * 3]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_ground_stays_visible(mode, ink):
    image = Image.new("RGBA", (64, 64), (ink, ink, ink, 0))
    image.paste((ink, ink, ink, 255), (0, 0, 32, 64))
    grey = shown(saved(image.convert(mode))).convert("L")
    assert abs(grey.getpixel((5, 5)) - grey.getpixel((60, 5))) > 100


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_an_animation_shows_its_first_frame(kind):
    image = shown(saved(flag(), kind, save_all=True, append_images=[Image.new("RGB", (120, 80))]))
    assert is_flag(image) and not getattr(image, "is_animated", False)


def test_size_is_bounded_both_ways():
    large = shown(saved(flag((4000, 3000)), "JPEG"))
    assert PIXELS * 0.99 < large.width * large.height <= PIXELS and is_flag(large)
    assert shown(saved(flag((9000, 30)))).size == (images.MAX_SIDE, images.MIN_SIDE)
    assert shown(saved(Image.new("1", (1, 1)))).size == (images.MIN_SIDE, images.MIN_SIDE)
    assert shown(saved(noise((1100, 1000)), "BMP")).format == "JPEG"


def test_a_very_tall_screenshot_comes_in_legible_parts_that_cover_it():
    tall = Image.linear_gradient("L").resize((600, 6000))
    pages, pictures = images.render(saved(tall), 1, 99, PIXELS)
    parts = [opened(data) for _, data, *_ in pictures]
    assert (pages, {part.size for part in parts}) == (5, {(600, images.PART_HEIGHT)})
    tops, bottoms = ([part.getpixel((0, y)) for part in parts] for y in (0, -1))
    assert (tops[0], bottoms[-1]) == (0, 255) and all(map(int.__le__, tops[1:], bottoms))


def test_a_scan_has_pages():
    first, *rest = (Image.new("L", (50, 50), 10 * number) for number in range(1, 5))
    for data in (scan(4), saved(first, "TIFF", save_all=True, append_images=rest)):
        pages, pictures = images.render(data, 3, 5, 100_000)
        assert (pages, [page_of(picture[1]) for picture in pictures]) == (4, [3, 4])
        assert images.render_again(data, 4, *pictures[1][2:]) == pictures[1]
        with pytest.raises(Unreadable, match="has no page 5: its pages are 1 to 4"):
            images.render(data, 5, 1, PIXELS)


def test_without_its_extra_a_heic_photo_names_it(monkeypatch):
    photo = saved(flag(), "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(Unreadable, match="is a HEIC photo, which needs Airwing's `heic` extra"):
        images.render(photo, 1, 1, PIXELS)
    assert is_flag(shown(saved(flag(), "AVIF")))


def png_claiming(width, height):
    data = saved(flag())
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (png_claiming(9_000, 9_000), "too many pixels"),
        (png_claiming(100_000, 100_000), "too many pixels"),
        (saved(noise((99, 99)))[:9_000], "truncated"),
        (saved(noise((99, 99)), "JPEG")[:2_000], "truncated"),
        (b"", "not a JPEG"),
        (b"<html>404</html>", "not a JPEG"),
        (saved(flag(), "EPS"), "not a JPEG"),
        (b"%PDF-1.7 and no more", "corrupt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_shown_gets_a_reason(data, reason):
    with pytest.raises(Unreadable, match=reason):
        images.render(data, 1, 1, PIXELS)
